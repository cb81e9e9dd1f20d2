"""Finding the level surfaces in a depth picture.

A plane is linear in inverse depth, w = a u + b v + c, and a depth camera's noise is even in w. So planes
are fitted there. They stay planes under any crop, flip or focal length, and under the unknown scale and
shift of estimated depth, so no intrinsics are needed.
"""

import math

import cv2
import numba
import numpy as np

from rgbd_data.camera import Camera

_WORKING_PX = 160
_USUAL_FIELD_OF_VIEW = 60
_TOLERANCE = 0.011  # of the median inverse depth
_SMALLEST_SHARE = 0.015  # of the picture
_MAX_PLANES = 8
_GUESSES = 60
_PARALLEL = math.cos(math.radians(12))
_ALIKE = math.cos(math.radians(30))


def find_supports(inverse_depth: np.ndarray, from_above: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's plane index, or -1, and the (k, 3) planes (a, b, c), main one first. 0 means no depth.

    `from_above` says that the camera looks down. Otherwise a bin's wall passes for a level camera's floor.
    """
    height, width = inverse_depth.shape
    camera = Camera.from_field_of_view(_USUAL_FIELD_OF_VIEW, width, height)
    support = np.full((height, width), -1, np.int8)
    step = max(round(max(width, height) / _WORKING_PX), 1)
    coarse = inverse_depth[::step, ::step]
    if not coarse.any():
        return support, np.zeros((0, 3))
    tolerance = _TOLERANCE * float(np.median(coarse[coarse > 0]))
    found = _level(_planes(coarse, step, camera, tolerance), camera, from_above)

    v, u = (axis.astype(np.float32) for axis in np.ogrid[:height, :width])
    brush = np.ones((2 * step + 1,) * 2, np.uint8)
    for k, (plane, region) in enumerate(found):
        grown = cv2.dilate(region.astype(np.uint8), np.ones((5, 5), np.uint8))
        near = cv2.resize(grown, None, fx=step, fy=step, interpolation=cv2.INTER_NEAREST)[:height, :width] > 0
        a, b, c = plane.tolist()
        fitted = a * u + (b * v + c)
        on_plane = near & (cv2.absdiff(fitted, inverse_depth) < tolerance) & (inverse_depth > 0)
        whole = cv2.morphologyEx(on_plane.view(np.uint8), cv2.MORPH_CLOSE, brush)  # over specks and holes
        support[(cv2.morphologyEx(whole, cv2.MORPH_OPEN, brush) > 0) & (support < 0) & (fitted > 0)] = k
    return support, np.array([plane for plane, _ in found]).reshape(-1, 3)


def plane_normals(planes: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """For (..., 3) planes (a, b, c): the unit normal n that faces the camera, and d in n . p + d = 0."""
    away = planes @ camera.K
    distance = 1 / np.maximum(np.linalg.norm(away, axis=-1), 1e-30)
    return -away * distance[..., None], distance


def _planes(
    w: np.ndarray, step: int, camera: Camera, tolerance: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """RANSAC, guessing from each pixel's own slope. Gives each plane with its region."""
    v, u = np.mgrid[: w.shape[0], : w.shape[1]] * step
    known = (w > 0).astype(np.float32)
    smooth = cv2.blur(w, (3, 3)) / np.maximum(cv2.blur(known, (3, 3)), 1e-6)
    a, b = (cv2.Sobel(smooth, cv2.CV_64F, *axis, ksize=5) / (128 * step) for axis in ((1, 0), (0, 1)))
    local = np.dstack([a, b, smooth - a * u - b * v]).reshape(-1, 3)
    values = w.ravel()
    points = np.column_stack([u.ravel(), v.ravel(), np.ones(w.size), values, plane_normals(local, camera)[0]])

    def fits(planes: np.ndarray, among: np.ndarray) -> np.ndarray:
        return _fits(planes, plane_normals(planes, camera)[0], points, among, tolerance)

    rng, free = np.random.default_rng(0), np.flatnonzero(values > 0)
    found: list[tuple[np.ndarray, np.ndarray]] = []
    while len(found) < _MAX_PLANES and len(free) > max(_SMALLEST_SHARE * w.size, 3):
        guesses = local[rng.choice(free, _GUESSES)]
        plane = guesses[fits(guesses, free[::4].copy()).sum(axis=1).argmax()]
        for _ in range(4):
            (inside,) = fits(plane[None], free)
            rows = points.take(free[inside], axis=0)
            moments = rows.T @ rows
            plane = np.linalg.lstsq(moments[:3, :3], moments[:3, 3])[0]
        if len(rows) < _SMALLEST_SHARE * w.size:
            break
        found.append((plane, np.bincount(free[inside], minlength=w.size).reshape(w.shape) > 0))
        free = free[~inside]
    return found


@numba.njit(cache=True, nogil=True)
def _fits(
    planes: np.ndarray, normals: np.ndarray, points: np.ndarray, among: np.ndarray, tolerance: float
) -> np.ndarray:
    """Whether each plane holds each of the `points` at `among`. Their rows are u, v, 1, w and a normal."""
    result = np.empty((len(planes), len(among)), np.bool_)
    for k in range(len(planes)):
        (a, b, c), (x, y, z) = planes[k], normals[k]
        for i, at in enumerate(among):
            close = abs(a * points[at, 0] + b * points[at, 1] + c - points[at, 3]) < tolerance
            result[k, i] = close & (x * points[at, 4] + y * points[at, 5] + z * points[at, 6] > _ALIKE)
    return result


def _level(
    found: list[tuple[np.ndarray, np.ndarray]], camera: Camera, from_above: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The planes that face up. A large one that faces the camera counts as a table seen from above."""
    normals = [plane_normals(plane, camera)[0] for plane, _ in found]
    claims = []
    for (x, y, z), (_, region) in zip(normals, found, strict=True):
        faces_up, overhead = (
            y < -0.35 and abs(x) < 0.5 and z < 0.2,
            z < -0.9 and y < 0.1 and region.mean() > 0.3,
        )
        if from_above:
            claims.append(region.mean() * -z * (z < -0.35 and y < 0.35 and abs(x) < 0.6))
        else:
            claims.append(region.mean() * (1 if faces_up else 0.1 * overhead))
    if not any(claims):
        return []
    order = np.argsort(claims)[::-1]
    return [found[k] for k in order if normals[k] @ normals[order[0]] > _PARALLEL]
