"""The networks' input: small square crops around a part's base.

Directions are given in a frame whose z is the ray through the base, so that a turn of the crop is a turn
about that ray.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np

from rgbd_data.geometry.rotations import frame_about
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.projector import Projection

SIDE = 32
_SPLATS = 300
REACH = 1.5  # from a crop's centre to its edge, in sizes of the part


class WarpInputs(NamedTuple):
    background: np.ndarray  # (N, 6, side, side): colour about 0, and the surface normal; 0 where unknown
    silhouette: np.ndarray  # (N, 1, SIDE, SIDE), from 0 to 1
    up: np.ndarray  # (N, 3): each part's own up


def take_crops(projections: Sequence[Projection], background: Background, side: int = SIDE) -> WarpInputs:
    """One crop for each part. A larger `side` shows more of the background, at the same scale."""
    count, camera = len(projections), background.camera
    shapes = (count, 6, side, side), (count, 1, SIDE, SIDE), (count, 3)
    crops = WarpInputs(*(np.zeros(shape, np.float32) for shape in shapes))
    intrinsics = (camera.fx, camera.fy, camera.cx, camera.cy)
    for i, projection in enumerate(projections):
        base, posed = projection.rest_to_camera.translation, projection.mesh_to_camera
        step = 2 * REACH * projection.asset.size_mm / base[2] / (SIDE - 1)  # of x / z, for each crop pixel
        ray_frame = frame_about(base / (base @ base) ** 0.5)
        _cut(crops.background[i], background.rgb, background.inverse_depth, intrinsics, base, step, ray_frame)
        _splat(
            crops.silhouette[i, 0],
            projection.asset.surface_mm[:_SPLATS],
            posed.rotation,
            posed.translation,
            base,
            step,
        )
        crops.up[i] = projection.rest_to_camera.rotation[:, 2] @ ray_frame
    return crops


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _cut(
    crop: np.ndarray,
    rgb: np.ndarray,
    w: np.ndarray,
    intrinsics: tuple[float, float, float, float],
    base: np.ndarray,
    step: float,
    ray_frame: np.ndarray,
) -> None:
    fx, fy, cx, cy = intrinsics
    (height, width), side = w.shape, crop.shape[1]
    gap = max(round(step * fx / 2), 1)
    for row in range(side):
        y = round((base[1] / base[2] + (row - (side - 1) / 2) * step) * fy + cy)
        for column in range(side):
            x = round((base[0] / base[2] + (column - (side - 1) / 2) * step) * fx + cx)
            if not (0 <= x < width and 0 <= y < height):
                continue
            for c in range(3):
                crop[c, row, column] = rgb[y, x, c] * (1 / 255) - 0.5
            left, right, top, bottom = (
                max(x - gap, 0),
                min(x + gap, width - 1),
                max(y - gap, 0),
                min(y + gap, height - 1),
            )
            if min(w[y, x], w[y, left], w[y, right], w[top, x], w[bottom, x]) > 0:
                a, b = (
                    (w[y, right] - w[y, left]) / (right - left),
                    (w[bottom, x] - w[top, x]) / (bottom - top),
                )
                nx, ny, nz = a * fx, b * fy, w[y, x] - a * (x - cx) - b * (y - cy)
                scale = -1 / np.sqrt(nx * nx + ny * ny + nz * nz)
                for c in range(3):
                    crop[3 + c, row, column] = scale * (
                        nx * ray_frame[0, c] + ny * ray_frame[1, c] + nz * ray_frame[2, c]
                    )


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _splat(
    silhouette: np.ndarray, points: np.ndarray, R: np.ndarray, t: np.ndarray, base: np.ndarray, step: float
) -> None:
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        z = R[2, 0] * a + R[2, 1] * b + R[2, 2] * c + t[2]
        x = (R[0, 0] * a + R[0, 1] * b + R[0, 2] * c + t[0]) / z - base[0] / base[2]
        y = (R[1, 0] * a + R[1, 1] * b + R[1, 2] * c + t[1]) / z - base[1] / base[2]
        column, row = x / step + SIDE / 2, y / step + SIDE / 2
        if 0 <= column < SIDE and 0 <= row < SIDE:
            silhouette[int(row), int(column)] = min(silhouette[int(row), int(column)] + 0.5, 1)
