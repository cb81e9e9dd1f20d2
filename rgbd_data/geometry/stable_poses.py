"""The ways in which a part can rest on a table, and how often it lands in each.

A part dropped at random first touches down on the hull face that lies under its centre of mass, then
topples from face to face until that centre is above the face that it stands on.
"""

import math

import cv2
import numpy as np
from scipy.spatial import ConvexHull, QhullError

from rgbd_data.geometry.rotations import frame_about
from rgbd_data.geometry.surface import Surface
from rgbd_data.geometry.topology import cone_volumes, face_normals

MAX_POSES = 256
_AS_DRAWN_SHARE = 0.5
_AS_DRAWN_COSINE = math.cos(math.radians(10))
# A person stands a part up only on a base that is wide enough to handle, and that takes a push to tip over.
# A glue bottle passes; a bolt, a pin and a sheet on its edge do not.
_MIN_BASE_MARGIN_MM, _MIN_TIPPING_DEGREES = 9.5, 12
_BASE_SHARE = 0.02  # of the height: a scanned base is not quite flat


def stable_poses(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """The unit vector that points up in each stable pose, and its probability; the likeliest first."""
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


def set_down_probability(surface: Surface, rest_up: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """How often a part is set down in each pose: half of the time as it was drawn, if it stands firmly so.

    As drawn is with z up or, if it cannot rest so at all, with y up. `surface` is in millimetres.
    """
    for axis in (2, 1):
        as_drawn = dropped * (rest_up[:, axis] > _AS_DRAWN_COSINE)
        if as_drawn.any():
            share = _AS_DRAWN_SHARE * _stands_firmly(surface, rest_up[as_drawn.argmax()])
            return (1 - share) * dropped + share * as_drawn / as_drawn.sum()
    return dropped


def _stands_firmly(surface: Surface, up: np.ndarray) -> bool:
    points = (surface.points - centre_of_mass(surface)) @ frame_about(up)
    mass_height = -points[:, 2].min()
    base = points[points[:, 2] <= _BASE_SHARE * np.ptp(points[:, 2]) - mass_height, :2]
    outline = cv2.convexHull(base.astype(np.float32))
    margin_mm = cv2.pointPolygonTest(outline, (0, 0), measureDist=True)  # from under the centre of mass
    return margin_mm >= max(_MIN_BASE_MARGIN_MM, mass_height * math.tan(math.radians(_MIN_TIPPING_DEGREES)))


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
