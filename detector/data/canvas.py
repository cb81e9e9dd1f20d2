"""The colour, depth and instance ids of one crop, and pasting onto all three."""

import math
from typing import NamedTuple

import cv2
import numba
import numpy as np

from rgbd_data.detector.model.batch import MASK_SIDE

BACKGROUND = 0  # the instance id of every pixel that shows no labelled part
# A patch pasted as one of these becomes background, and covers no part. A decal also leaves depth as it is.
BEHIND, DECAL = -1, -2


class Canvas(NamedTuple):
    rgb: np.ndarray  # uint8
    depth: np.ndarray  # float32; 0 is no reading
    instance_id: np.ndarray  # int16

    def scaled(self, scale: float) -> Canvas:
        size = [max(round(side * scale), 1) for side in self.instance_id.shape[::-1]]
        depth, instance_id = (
            cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT) for plane in self[1:]
        )
        return Canvas(
            cv2.resize(self.rgb, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR),
            depth,
            instance_id,
        )


class PasteTransform(NamedTuple):
    """Where the middle of a patch goes, and how the patch is turned and enlarged."""

    x: float
    y: float
    angle: float
    scale_x: float
    scale_y: float
    depth: float  # of the patch's middle
    pixel_depth: float  # the depth that one unit of its relief adds


@numba.njit(cache=True, nogil=True, fastmath=True)
def paste(
    canvas: Canvas,
    rgb: np.ndarray,
    mask: np.ndarray,
    relief: np.ndarray,
    transform: PasteTransform,
    tint: np.ndarray,
    hardness: float,
    instance_id: int,
) -> None:
    """Draw a patch through the (3, 4) colour matrix `tint`. A `hardness` above 1 sharpens its edge."""
    rows, columns = mask.shape
    cos, sin = math.cos(transform.angle), math.sin(transform.angle)
    width, height = columns * transform.scale_x / 2, rows * transform.scale_y / 2
    reach_x, reach_y = abs(cos) * width + abs(sin) * height, abs(sin) * width + abs(cos) * height
    left, right = (
        max(int(transform.x - reach_x), 0),
        min(int(transform.x + reach_x) + 1, canvas.instance_id.shape[1]),
    )
    ux, uy, vx, vy = (
        cos / transform.scale_x,
        sin / transform.scale_x,
        -sin / transform.scale_y,
        cos / transform.scale_y,
    )
    for y in range(
        max(int(transform.y - reach_y), 0), min(int(transform.y + reach_y) + 1, canvas.instance_id.shape[0])
    ):
        for x in range(left, right):
            u = ux * (x - transform.x) + uy * (y - transform.y) + (columns - 1) / 2
            v = vx * (x - transform.x) + vy * (y - transform.y) + (rows - 1) / 2
            if not (0 <= u < columns - 1 and 0 <= v < rows - 1):
                continue
            if instance_id < BACKGROUND and canvas.instance_id[y, x] != BACKGROUND:
                continue
            i, j = np.uint32(v), np.uint32(u)
            down, across = np.float32(v - i), np.float32(u - j)
            cover = _bilinear(mask, i, j, down, across) * np.float32(1 / 255)
            if cover == 0:
                continue
            alpha = min(max(0.5 + (float(cover) - 0.5) * hardness, 0.0), 1.0)
            red = _bilinear(rgb[:, :, 0], i, j, down, across)
            green = _bilinear(rgb[:, :, 1], i, j, down, across)
            blue = _bilinear(rgb[:, :, 2], i, j, down, across)
            for c in range(3):
                new = min(max(tint[c, 0] * red + tint[c, 1] * green + tint[c, 2] * blue + tint[c, 3], 0), 255)
                canvas.rgb[y, x, c] = np.uint8(alpha * new + (1 - alpha) * canvas.rgb[y, x, c] + 0.5)
            row, column = int(v + 0.5), int(u + 0.5)
            if instance_id != DECAL and mask[row, column]:
                canvas.instance_id[y, x] = max(instance_id, BACKGROUND)
                behind = _bilinear(relief, i, j, down, across) if cover > 0.999 else relief[row, column]
                canvas.depth[y, x] = max(
                    transform.depth + transform.pixel_depth * behind, 0.5 * transform.depth
                )


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _bilinear(plane: np.ndarray, i: np.uint32, j: np.uint32, down: np.float32, across: np.float32) -> float:
    a, b = np.float32(plane[i, j]), np.float32(plane[i, j + 1])
    c, d = np.float32(plane[i + 1, j]), np.float32(plane[i + 1, j + 1])
    upper = a + (b - a) * across
    return float(upper + (c + (d - c) * across - upper) * down)


@numba.njit(cache=True, nogil=True)
def visible_boxes(instance_id: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The box and the area of each instance, from 1 to `count`."""
    boxes, areas = np.zeros((count, 4), np.float32), np.zeros(count)
    boxes[:, :2] = max(instance_id.shape)
    for y in range(instance_id.shape[0]):
        for x in range(instance_id.shape[1]):
            k = instance_id[y, x] - 1
            if k >= 0:
                areas[k] += 1
                boxes[k, 0], boxes[k, 1] = min(boxes[k, 0], x), min(boxes[k, 1], y)
                boxes[k, 2], boxes[k, 3] = max(boxes[k, 2], x + 1), y + 1
    return boxes, areas


def box_masks(instance_id: np.ndarray, numbers: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The masks of these instances, as `Targets` holds them."""
    masks = np.zeros((len(numbers), MASK_SIDE, MASK_SIDE), np.uint8)
    for mask, number, (x0, y0, x1, y1) in zip(masks, numbers, np.rint(boxes).astype(int), strict=True):
        if x1 > x0 and y1 > y0:
            cv2.resize((instance_id[y0:y1, x0:x1] == number) * np.uint8(255), mask.shape, mask)
    return masks
