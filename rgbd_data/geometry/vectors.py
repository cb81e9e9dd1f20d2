"""3-vectors as tuples, compiled with fast maths for both the CPU and CUDA."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

shared = register_jitable(fastmath=True, error_model="numpy", forceinline=True)

Vector = tuple[Any, Any, Any]
f32: Any = np.float32  # a bare literal is 64-bit, and would halve the width of vector instructions
index: Any = np.uint64  # a signed index costs a check for wrapping round, which stops vectorisation


@shared
def vector(values: np.ndarray) -> Vector:
    return values[0], values[1], values[2]


@shared
def narrow(a: Vector) -> Vector:
    return f32(a[0]), f32(a[1]), f32(a[2])


@shared
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@shared
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@shared
def multiply(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@shared
def times(a: Vector, factor: Any) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@shared
def mix(a: Vector, b: Vector, share: Any) -> Vector:
    return add(a, times(subtract(b, a), share))


@shared
def weigh(a: Vector, b: Vector, c: Vector, weights: Vector) -> Vector:
    return add(add(times(a, weights[0]), times(b, weights[1])), times(c, weights[2]))


@shared
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@shared
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@shared
def unit(a: Vector) -> Vector:
    return times(a, f32(1) / (dot(a, a) + f32(1e-30)) ** f32(0.5))


@shared
def rotate(m: np.ndarray, a: Vector) -> Vector:
    """The first three columns of `m` times `a`."""
    return (
        m[0, 0] * a[0] + m[0, 1] * a[1] + m[0, 2] * a[2],
        m[1, 0] * a[0] + m[1, 1] * a[1] + m[1, 2] * a[2],
        m[2, 0] * a[0] + m[2, 1] * a[1] + m[2, 2] * a[2],
    )


@shared
def transform(m: np.ndarray, a: Vector) -> Vector:
    return add(rotate(m, a), (m[0, 3], m[1, 3], m[2, 3]))


@shared
def saturate(value: Any) -> Any:
    return min(max(value, f32(0)), f32(1))
