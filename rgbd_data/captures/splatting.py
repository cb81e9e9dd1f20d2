"""The inner loop of registration. It is a module of its own so that Numba loads only when it is needed."""

import numba
import numpy as np

_OVERLAP_PX = 0.25  # closes the cracks between neighbours of slightly different depth
_LARGEST_PX = 64  # a larger footprint comes from a ray that the lens model cannot undo


@numba.njit(cache=True, nogil=True, error_model="numpy")
def splat(depth: np.ndarray, corners: np.ndarray, motion: np.ndarray, width: int, height: int) -> np.ndarray:
    """Draw each depth pixel's footprint into a z-buffer.

    `corners` is (H + 1, W + 1, 3), the rays through the pixels' corners. `motion` is (3, 4), from a point in
    the depth camera's frame to (u z, v z, z) in the other's.
    """
    nearest = np.zeros((height, width), np.uint16)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            if depth[row, column] == 0:
                continue
            u0, v0, z0 = _project(corners[row, column], depth[row, column], motion)
            u1, v1, z1 = _project(corners[row + 1, column + 1], depth[row, column], motion)
            z = (z0 + z1) / 2 + 0.5
            if not (1 <= z < 65535 and abs(u1 - u0) < _LARGEST_PX and abs(v1 - v0) < _LARGEST_PX):
                continue
            for y in _covered(v0, v1, height):
                for x in _covered(u0, u1, width):
                    if nearest[y, x] == 0 or z < nearest[y, x]:
                        nearest[y, x] = np.uint16(z)
    return nearest


@numba.njit(inline="always", error_model="numpy")
def _project(ray: np.ndarray, z: float, m: np.ndarray) -> tuple[float, float, float]:
    x, y = ray[0] * z, ray[1] * z
    w = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
    u = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]
    v = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]
    return u / w, v / w, w


@numba.njit(inline="always")
def _covered(a: float, b: float, side: int) -> range:
    low, high = max(min(a, b) - _OVERLAP_PX, 0.0), min(max(a, b) + _OVERLAP_PX, side - 1.0)
    return range(int(np.ceil(min(low, side))), int(np.floor(max(high, -1.0))) + 1)
