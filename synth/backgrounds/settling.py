"""Finding the nearest place where a body rests wholly on one support and touches nothing else.

A body is its bounding box. Outside the picture nothing is known, so a box may reach out of it.
"""

import math

import numba
import numpy as np

from rgbd_data.synth.assets.parts import StablePose
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.projector import Stance
from rgbd_data.synth.settings import Range

_SEARCH_STEPS = 700
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class Settler:
    """Remembers what it has placed on one background."""

    def __init__(self, background: Background, capacity: int, x: Range, y: Range, depth_mm: Range) -> None:
        camera = background.camera
        self._background = background
        self._intrinsics = (camera.fx, camera.fy, camera.cx, camera.cy)
        left, right = (share * camera.width - 0.5 for share in x)
        top, bottom = (share * camera.height - 0.5 for share in y)
        self._window = (left, right, top, bottom)
        self._depth_mm = (float(depth_mm[0]), float(depth_mm[1]))
        self._boxes = np.empty((capacity + 1, 6, 3))  # the three axes, base, extents and body's origin
        self._placed = 0

    def settle(self, stance: Stance, rest: StablePose, steps: int = _SEARCH_STEPS) -> Stance | None:
        """The stance laid level on a support, or None where there is no room within `steps` tries."""
        background = self._background
        box = self._boxes[self._placed]
        box[4], box[5] = rest.box_mm, rest.origin_mm
        if not _search(
            *(self._boxes, self._placed, stance.rotation, stance.base_mm, steps),
            *(background.support, background.inverse_depth, background.planes),
            *(self._intrinsics, self._window, self._depth_mm),
        ):
            return None
        self._placed += 1
        return Stance(box[:3].T.copy(), box[3].copy())


def footing(background: Background, stance: Stance, box_mm: np.ndarray) -> Stance | None:
    """The stance laid level just where its ray meets the background, if all its footprint is on a support."""
    flat = StablePose(np.eye(3), np.zeros(3), box_mm * (1, 1, 0))
    return Settler(background, 0, (0, 1), (0, 1), (0, math.inf)).settle(stance, flat, steps=1)


@numba.njit(cache=True, error_model="numpy")
def _search(
    boxes: np.ndarray,
    placed: int,
    rotation: np.ndarray,
    start: np.ndarray,
    steps: int,
    support: np.ndarray,
    inverse_depth: np.ndarray,
    planes: np.ndarray,
    intrinsics: tuple[float, float, float, float],
    window: tuple[float, float, float, float],
    depth_mm: tuple[float, float],
) -> bool:
    """Walk a spiral out from `start`. On success the place is in `boxes[placed]`."""
    fx, fy, cx, cy = intrinsics
    height, width = support.shape
    box, levelled = boxes[placed], -1
    u0, v0 = start[0] / start[2] * fx + cx, start[1] / start[2] * fy + cy
    for step in range(steps):
        radius, angle = max(width, height) * (step / _SEARCH_STEPS) ** 0.75, step * _GOLDEN_ANGLE
        u, v = u0 + radius * math.cos(angle), v0 + radius * math.sin(angle)
        if steps > 1:
            u, v = _fold(u, window[0], window[1]), _fold(v, window[2], window[3])
        column, row = round(u), round(v)
        if not (0 <= column < width and 0 <= row < height) or support[row, column] < 0:
            continue
        k = support[row, column]
        if k != levelled:
            _level(rotation, planes[k], box)
            levelled = k
        x, y = (u - cx) / fx, (v - cy) / fy
        z = -planes[k, 3] / (planes[k, 0] * x + planes[k, 1] * y + planes[k, 2])
        box[3, 0], box[3, 1], box[3, 2] = x * z, y * z, z
        if (
            depth_mm[0] <= z + _dot(box[:3, 2], box[5]) <= depth_mm[1]
            and not _collides(boxes, placed)
            and _stands_clear(box, k, support, inverse_depth, intrinsics)
        ):
            return True
    return False


@numba.njit(cache=True)
def _fold(value: float, low: float, high: float) -> float:
    """Mirror a value into a range; clamping would line parts up along its ends."""
    span = high - low
    return low if span <= 0 else high - abs((value - low) % (2 * span) - span)


@numba.njit(cache=True)
def _level(rotation: np.ndarray, plane: np.ndarray, box: np.ndarray) -> None:
    """Turn the axes by the least angle that brings the third onto the plane's normal."""
    cosine = _dot(rotation[:, 2], plane)
    for axis in range(2):
        lean = _dot(rotation[:, axis], plane) / max(1 + cosine, 1e-9)
        for c in range(3):
            box[axis, c] = rotation[c, axis] - lean * (rotation[c, 2] + plane[c])
    box[2] = plane[:3]


@numba.njit(cache=True)
def _collides(boxes: np.ndarray, placed: int) -> bool:
    """Two footprints are apart if an edge of either separates them."""
    a = boxes[placed]
    for other in range(placed):
        b, apart = boxes[other], False
        for axis in (a[0], a[1], b[0], b[1]):
            reach = 0.0
            for side in range(2):
                reach += abs(_dot(a[side], axis)) * a[4, side] + abs(_dot(b[side], axis)) * b[4, side]
            apart |= abs(_dot(a[3], axis) - _dot(b[3], axis)) > reach / 2
        if not apart:
            return True
    return False


@numba.njit(cache=True, error_model="numpy")
def _stands_clear(
    box: np.ndarray,
    k: int,
    support: np.ndarray,
    inverse_depth: np.ndarray,
    intrinsics: tuple[float, float, float, float],
) -> bool:
    """Whether all the footprint shows support `k`, and all the top is in front of the background."""
    fx, fy, cx, cy = intrinsics
    height, width = support.shape
    pixel_mm = box[3, 2] / min(fx, fy)
    length, breadth = box[4, 0] + pixel_mm, box[4, 1] + pixel_mm
    along, across = min(int(length / pixel_mm / 1.5), 60) + 1, min(int(breadth / pixel_mm / 1.5), 60) + 1
    for lift in (0.0, box[4, 2]):
        for i in range(along + 1):
            for j in range(across + 1):
                a, b = (i / along - 0.5) * length, (j / across - 0.5) * breadth
                x = box[3, 0] + a * box[0, 0] + b * box[1, 0] + lift * box[2, 0]
                y = box[3, 1] + a * box[0, 1] + b * box[1, 1] + lift * box[2, 1]
                z = box[3, 2] + a * box[0, 2] + b * box[1, 2] + lift * box[2, 2]
                if z < 0.3 * box[3, 2]:
                    return False
                column, row = round(x / z * fx + cx), round(y / z * fy + cy)
                seen = 0 <= column < width and 0 <= row < height
                if seen and support[row, column] != k and (lift == 0 or inverse_depth[row, column] * z > 1):
                    return False
    return True


@numba.njit(cache=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
