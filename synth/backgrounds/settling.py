"""Finding the nearest place where a body rests wholly on one support and touches nothing else.

A body is its bounding box. Outside the picture nothing is known, so a box may reach out of it,
though not out of a `--bin`.
"""

import math

import numba
import numpy as np

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.synth.assets.parts import StablePose
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.settings import Range

SEARCH_STEPS = 700
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_FOOTPRINT = np.array([(x, y, 0) for x in (-0.5, 0.5) for y in (-0.5, 0.5)])
_BOX = np.dtype(
    [
        ("axes", "f8", (3, 3)),  # rows: the rest frame's x, y and z in the camera frame
        ("base", "f8", 3),  # the middle of its underside
        ("extents", "f8", 3),
        ("origin", "f8", 3),  # the mesh's origin in the rest frame
    ]
)


class FreeSpace:
    """The room that is left on one background's supports, as up to `capacity` boxes are set down."""

    def __init__(self, background: Background, capacity: int, x: Range, y: Range, depth_mm: Range) -> None:
        camera = background.camera
        self._background = background
        self._intrinsics = (camera.fx, camera.fy, camera.cx, camera.cy)
        left, right = (share * camera.width - 0.5 for share in x)
        top, bottom = (share * camera.height - 0.5 for share in y)
        self._window = (left, right, top, bottom)
        self._depth_mm = (float(depth_mm[0]), float(depth_mm[1]))
        self._boxes = np.empty(capacity + 1, _BOX)
        self._placed = 0

    def settle(self, start: RigidTransform, pose: StablePose, tries: int) -> RigidTransform | None:
        """The level `rest_to_camera` nearest to `start`, or None if so many tries find no room."""
        background, box = self._background, self._boxes[self._placed]
        box["extents"], box["origin"] = pose.box_mm, pose.mesh_to_rest.translation
        if not _search(
            *(self._boxes, self._placed, start.rotation, start.translation, tries),
            *(background.support, background.inverse_depth, background.planes),
            *(self._intrinsics, self._window, self._depth_mm),
        ):
            return None
        rest_to_camera = RigidTransform(box["axes"].T.copy(), box["base"].copy())
        if background.bin and not background.bin.holds(rest_to_camera.apply(_FOOTPRINT * pose.box_mm)):
            return None
        self._placed += 1
        return rest_to_camera


def footing(background: Background, start: RigidTransform, box_mm: np.ndarray) -> RigidTransform | None:
    """`start` levelled just where its ray meets the background, if the whole footprint is on a support."""
    flat = StablePose.of_box((box_mm[0], box_mm[1], 0))
    return FreeSpace(background, 0, (0, 1), (0, 1), (0, math.inf)).settle(start, flat, tries=1)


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
        radius, angle = max(width, height) * (step / SEARCH_STEPS) ** 0.75, step * _GOLDEN_ANGLE
        u, v = u0 + radius * math.cos(angle), v0 + radius * math.sin(angle)
        if steps > 1:
            u, v = _fold(u, window[0], window[1]), _fold(v, window[2], window[3])
        column, row = round(u), round(v)
        if not (0 <= column < width and 0 <= row < height) or support[row, column] < 0:
            continue
        k = support[row, column]
        if k != levelled:
            _level(rotation, planes[k], box["axes"])
            levelled = k
        x, y = (u - cx) / fx, (v - cy) / fy
        z = -planes[k, 3] / (planes[k, 0] * x + planes[k, 1] * y + planes[k, 2])
        box["base"][0], box["base"][1], box["base"][2] = x * z, y * z, z
        if (
            depth_mm[0] <= z + _dot(box["axes"][:, 2], box["origin"]) <= depth_mm[1]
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
def _level(rotation: np.ndarray, plane: np.ndarray, axes: np.ndarray) -> None:
    """Turn the axes by the least angle that brings the third onto the plane's normal."""
    cosine = _dot(rotation[:, 2], plane)
    for axis in range(2):
        lean = _dot(rotation[:, axis], plane) / max(1 + cosine, 1e-9)
        for c in range(3):
            axes[axis, c] = rotation[c, axis] - lean * (rotation[c, 2] + plane[c])
    axes[2] = plane[:3]


@numba.njit(cache=True)
def _collides(boxes: np.ndarray, placed: int) -> bool:
    """Whether the newest box's footprint overlaps an earlier one, by the separating axis test."""
    a = boxes[placed]
    for other in range(placed):
        b, apart = boxes[other], False
        for axis in (a["axes"][0], a["axes"][1], b["axes"][0], b["axes"][1]):
            reach = 0.0
            for side in range(2):
                reach += (
                    abs(_dot(a["axes"][side], axis)) * a["extents"][side]
                    + abs(_dot(b["axes"][side], axis)) * b["extents"][side]
                )
            apart |= abs(_dot(a["base"], axis) - _dot(b["base"], axis)) > reach / 2
        if not apart:
            return True
    return False


@numba.njit(cache=True, error_model="numpy")
def _stands_clear(
    box: np.void,
    k: int,
    support: np.ndarray,
    inverse_depth: np.ndarray,
    intrinsics: tuple[float, float, float, float],
) -> bool:
    """Whether all the footprint shows support `k`, and all the top is in front of the background."""
    fx, fy, cx, cy = intrinsics
    height, width = support.shape
    axes, base, extents = box["axes"], box["base"], box["extents"]
    pixel_mm = base[2] / min(fx, fy)
    length, breadth = extents[0] + pixel_mm, extents[1] + pixel_mm
    along, across = min(int(length / pixel_mm / 1.5), 60) + 1, min(int(breadth / pixel_mm / 1.5), 60) + 1
    for lift in (0.0, extents[2]):
        for i in range(along + 1):
            for j in range(across + 1):
                a, b = (i / along - 0.5) * length, (j / across - 0.5) * breadth
                x = base[0] + a * axes[0, 0] + b * axes[1, 0] + lift * axes[2, 0]
                y = base[1] + a * axes[0, 1] + b * axes[1, 1] + lift * axes[2, 1]
                z = base[2] + a * axes[0, 2] + b * axes[1, 2] + lift * axes[2, 2]
                if z < 0.3 * base[2]:
                    return False
                column, row = round(x / z * fx + cx), round(y / z * fy + cy)
                seen = 0 <= column < width and 0 <= row < height
                if seen and support[row, column] != k and (lift == 0 or inverse_depth[row, column] * z > 1):
                    return False
    return True


@numba.njit(cache=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
