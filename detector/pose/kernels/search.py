"""The first, rough poses: every view of a mesh at every turn about the ray, laid on the mask."""

import math

import numpy as np

from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.detector.pose.kernels.patch import Patch, pixel_of
from rgbd_data.detector.pose.kernels.views import Views
from rgbd_data.geometry.vectors import f32, shared, vector

_TURNS = 24
_STEP = math.tau / _TURNS
_FAR_DOWN = 9.0
_FIRST_POINTS, _SECOND_POINTS = 32, 80
_AREA_RANGE = 0.55, 6.0  # of a view, over the mask's


@kernel
def try_all(patch: Patch, views: Views, radius_mm: float) -> np.ndarray:
    """The score of each view at each turn. One that a neighbouring turn beats is put far down."""
    u, v, scale, tolerance = _start(patch, radius_mm)
    shares = views.area_mm2 * (scale**2 / patch.area_px)
    least, most = min(_AREA_RANGE[0] * patch.trust, 0.8 * shares.max()), max(_AREA_RANGE[1], 2 * shares.min())
    evidence, work = patch.depth_and_mask, np.empty((3, _FIRST_POINTS), np.float32)
    scores, own = np.empty((len(shares), _TURNS)), np.empty(_TURNS)
    for view in range(len(shares)):
        points = _foreshortened(views.flat[view], np.int64(_FIRST_POINTS), scale, patch.centre[2])
        for turn in range(_TURNS):
            own[turn] = -_FAR_DOWN
            if least <= shares[view] <= most:
                own[turn] = shares[view] * _lay(evidence, points, u, v, turn * _STEP, tolerance, work)[0]
        for turn in range(_TURNS):
            scores[view, turn] = own[turn] - _FAR_DOWN * (
                own[turn] < max(own[turn - 1], own[(turn + 1) % _TURNS])
            )
    return scores


@shared
def _start(patch: Patch, radius_mm: float) -> tuple[float, float, float, float]:
    """The mask's middle pixel, the pixels in a millimetre there, and a tolerance for a pose this rough."""
    u, v = pixel_of(patch, vector(patch.centre))
    return u, v, patch.focal_px / patch.centre[2], 1.5 * patch.tolerance_mm + 0.05 * radius_mm


@kernel
def climb(
    patch: Patch, views: Views, radius_mm: float, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shift and turn these entries of the table while they gain: scores, views and (3, 4) poses."""
    u, v, scale, tolerance = _start(patch, radius_mm)
    evidence, work = patch.depth_and_mask, np.empty((3, _SECOND_POINTS), np.float32)
    distance, middle = patch.centre[2], len(evidence) // 2
    found, poses = np.empty(len(starts)), np.empty((len(starts), 3, 4))
    for rank, place in enumerate(starts):
        view = place // _TURNS
        points = _foreshortened(views.flat[view], np.int64(_SECOND_POINTS), scale, distance)
        now = np.array((u, v, place % _TURNS * _STEP))
        strides = np.array((0.14 * radius_mm * scale, 0.14 * radius_mm * scale, 0.45 * _STEP))
        score, z = _lay(evidence, points, now[0], now[1], now[2], tolerance, work)
        for _ in range(3):
            for axis in range(3):
                for sign in (1, -1):
                    now[axis] += sign * strides[axis]
                    new, new_z = _lay(evidence, points, now[0], now[1], now[2], tolerance, work)
                    if new > score:
                        score, z = new, new_z
                        break
                    now[axis] -= sign * strides[axis]
                else:
                    strides[axis] *= 0.5
        z = z or distance
        found[rank] = views.area_mm2[view] * scale**2 / patch.area_px * score
        cos, sin, turned, centre = (
            math.cos(now[2]),
            math.sin(now[2]),
            views.rotation[view],
            views.middle[view],
        )
        for k in range(3):
            poses[rank, 0, k] = cos * turned[0, k] - sin * turned[1, k]
            poses[rank, 1, k] = sin * turned[0, k] + cos * turned[1, k]
            poses[rank, 2, k] = turned[2, k]
        poses[rank, 0, 3] = (now[0] - middle) * z / patch.focal_px - (cos * centre[0] - sin * centre[1])
        poses[rank, 1, 3] = (now[1] - middle) * z / patch.focal_px - (sin * centre[0] + cos * centre[1])
        poses[rank, 2, 3] = z - centre[2]
    return found, starts // _TURNS, poses


@kernel
def _foreshortened(flat: np.ndarray, count: int, scale: float, distance: float) -> np.ndarray:
    """(3, count): pixels from the middle, across and down, and millimetres behind it."""
    points = np.empty((3, count), np.float32)
    for at in range(count):
        factor = scale * distance / max(distance + flat[at, 2], 0.2 * distance)
        points[0, at], points[1, at], points[2, at] = flat[at, 0] * factor, flat[at, 1] * factor, flat[at, 2]
    return points


@kernel
def _lay(
    evidence: np.ndarray,
    points: np.ndarray,
    u: float,
    v: float,
    turn: float,
    tolerance: float,
    work: np.ndarray,
) -> tuple[float, float]:
    """The points' mean score when they are slid along the ray onto the surface, and how far that is."""
    cos, sin, last, count = f32(math.cos(turn)), f32(math.sin(turn)), f32(len(evidence) - 1), points.shape[1]
    u, v, zero, one = f32(u + 0.5), f32(v + 0.5), f32(0), f32(1)
    total = weights = zero
    for at in range(count):
        x = np.uint32(min(max(u + cos * points[0, at] - sin * points[1, at], zero), last))
        y = np.uint32(min(max(v + sin * points[0, at] + cos * points[1, at], zero), last))
        work[0, at], work[1, at] = evidence[y, x, 0], evidence[y, x, 1]
    for at in range(count):
        weight = work[1, at] * work[1, at] if work[0, at] > 0 else zero
        work[2, at] = work[0, at] - points[2, at]
        total, weights = total + weight * work[2, at], weights + weight
    z, inverse = total / max(weights, f32(1e-6)), f32(1 / tolerance)
    total = weights = zero
    for at in range(count):  # once more, with little weight on the outliers
        gap = (work[2, at] - z) * inverse
        weight = work[1, at] * work[1, at] / (one + gap * gap) if work[0, at] > 0 else zero
        total, weights = total + weight * work[2, at], weights + weight
    z, score = total / max(weights, f32(1e-6)), zero
    for at in range(count):
        gap, share = (work[2, at] - z) * inverse, work[1, at]
        own = max(one - gap * gap, f32(-0.3)) if work[0, at] > 0 else f32(0.7)
        other = min(max(f32(0.4) + f32(0.4) * gap, f32(0.1)), one) if work[0, at] > 0 else f32(0.35)
        score += share * own - (one - share) * other if work[0, at] >= 0 else zero
    return score / count, z
