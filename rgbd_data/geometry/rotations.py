"""Rotations. Angles are radians."""

import math

import numba
import numpy as np


@numba.njit(cache=True)
def rotation_about(axis: np.ndarray, angle: float) -> np.ndarray:
    """Rodrigues' formula. `axis` may have any length."""
    length = math.sqrt(axis[0] ** 2 + axis[1] ** 2 + axis[2] ** 2)
    x, y, z = axis[0] / length, axis[1] / length, axis[2] / length
    c, s = math.cos(angle), math.sin(angle)
    t = 1 - c
    return np.array(
        (
            (t * x * x + c, t * x * y - s * z, t * x * z + s * y),
            (t * x * y + s * z, t * y * y + c, t * y * z - s * x),
            (t * x * z - s * y, t * y * z + s * x, t * z * z + c),
        )
    )


@numba.njit(cache=True)
def frame_about(up: np.ndarray) -> np.ndarray:
    """A rotation whose third column is the unit vector `up`, and whose first is as near to x as can be."""
    x, y, z = up[0], up[1], up[2]
    a, b, c = (1 - x * x, -x * y, -x * z) if abs(x) < 0.99 else (-y * x, 1 - y * y, -y * z)
    length = math.sqrt(a * a + b * b + c * c)
    a, b, c = a / length, b / length, c / length
    return np.array(((a, y * c - z * b, x), (b, z * a - x * c, y), (c, x * b - y * a, z)))


def rotation_z(angle: float) -> np.ndarray:
    """A rotation about z."""
    c, s = math.cos(angle), math.sin(angle)
    return np.array(((c, -s, 0.0), (s, c, 0.0), (0.0, 0.0, 1.0)))


def up_at(elevation: float) -> np.ndarray:
    """Up, for a level camera that looks down by `elevation`."""
    return np.array((0.0, -math.cos(elevation), -math.sin(elevation)))
