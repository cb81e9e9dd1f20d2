"""The ways in which a part can rest on a table, and how often it lands in each.

A part dropped at random first touches down on the hull face that lies under its centre of mass, then
topples from face to face until that centre is above the face that it stands on.
"""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from rgbd_data.geometry.surface import Surface
from rgbd_data.geometry.topology import cone_volumes, face_normals

MAX_POSES = 256


def stable_poses(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """`Part.rest_up` and `Part.rest_probability`, likeliest first."""
    points = surface.points - centre_of_mass(surface)
    points /= np.abs(points).max()
    thinnest = np.linalg.eigh(points.T @ points)[1][:, 0]
    if np.ptp(points @ thinnest) < 1e-5:  # a sheet has no hull, and lies on either side
        return np.array([thinnest, -thinnest]), np.full(2, 0.5)
    try:
        hull = ConvexHull(points)
    except QhullError:  # nearly coincident faces; Qhull's own remedy is a seeded nudge of about 1e-11
        hull = ConvexHull(points, qhull_options="QJ")

    rests_on, stable = _topple(hull)
    chance = np.bincount(rests_on, _solid_angles(points[hull.simplices]), len(rests_on))
    faces = np.flatnonzero(stable)
    up = -hull.equations[faces, :3]
    _, first, pose = np.unique(np.round(up, 5) + 0.0, axis=0, return_index=True, return_inverse=True)
    return _thin_out(up[first] + 0.0, np.bincount(pose.ravel(), chance[faces]))


def centre_of_mass(surface: Surface) -> np.ndarray:
    """Of an even solid where the surface encloses one, else of an even shell."""
    centres = surface.points[surface.faces].mean(1)
    volumes, areas = (
        cone_volumes(surface.points, surface.faces),
        face_normals(surface.points, surface.faces)[1],
    )
    if surface.closed and volumes.sum() > 1e-6 * areas.sum() ** 1.5:
        return 0.75 * np.average(centres, axis=0, weights=volumes)
    return np.average(centres, axis=0, weights=areas)


def _topple(hull: ConvexHull) -> tuple[np.ndarray, np.ndarray]:
    """The face on which each face's fall ends, and which faces are stable. The mass is at the origin."""
    corners = hull.points[hull.simplices]
    start, end = corners[:, [1, 2, 0]], corners[:, [2, 0, 1]]  # edge k faces corner k, as in `neighbors`
    outward = np.cross(end - start, hull.equations[:, None, :3])
    outward /= np.maximum(np.linalg.norm(outward, axis=2, keepdims=True), 1e-300)
    inside = np.einsum("fki,fki->fk", outward, corners - start)
    overhang = np.einsum("fki,fki->fk", outward, start) * np.sign(inside)
    stable = (overhang.max(1) <= 1e-9) & (np.abs(inside).min(1) > 1e-12)
    own = np.arange(len(corners))
    if not stable.any():  # the plane nearest the centre always holds the part
        stable[hull.equations[:, 3].argmax()] = True
    rests_on = np.where(stable, own, hull.neighbors[own, overhang.argmax(1)])
    for _ in range(len(own).bit_length()):  # each round doubles the number of topples followed
        rests_on = rests_on[rests_on]
    return rests_on, stable


def _solid_angles(corners: np.ndarray) -> np.ndarray:
    """Of triangles seen from the origin (Van Oosterom and Strackee)."""
    a, b, c = (corners / np.maximum(np.linalg.norm(corners, axis=2, keepdims=True), 1e-300)).swapaxes(0, 1)
    return 2 * np.arctan2(np.abs((a * np.cross(b, c)).sum(1)), 1 + (a * b + b * c + c * a).sum(1))


def _thin_out(up: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A round part has thousands of poses. Keeping only the likeliest would stand every pipe on its end."""
    if len(up) > MAX_POSES:
        marks = (np.arange(MAX_POSES) + 0.5) / MAX_POSES * chance.sum()
        kept, hits = np.unique(np.searchsorted(np.cumsum(chance), marks), return_counts=True)
        up, chance = up[kept], hits.astype(float)
    order = np.argsort(-chance, kind="stable")
    return up[order], chance[order] / chance.sum()
