"""3-vectors as tuples, which Numba keeps in registers, compiled without fast maths.

Fast maths, as in `vectors`, would void the simplifier's proven error bounds.
"""

import numpy as np
from numba import njit

Vector = tuple[float, float, float]

# For code that allocates nothing. Without reference counts, passing a tuple of arrays is free.
kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]
# For the innermost steps, where copying that tuple would cost more than the arithmetic.
inlined = njit(cache=True, error_model="numpy", _nrt=False, forceinline=True)  # type: ignore[call-overload]


@inlined
def row(array: np.ndarray, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def along(a: Vector, b: Vector, scale: float) -> Vector:
    """a + scale * b"""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def apart(a: Vector, b: Vector) -> float:
    """The squared distance."""
    return dot(minus(a, b), minus(a, b))
