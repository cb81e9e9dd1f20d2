"""Triangles into a z-buffer, in homogeneous coordinates, which need no clipping at a near plane.

A corner is (x z, y z, z) for the pixel (x, y). An edge function's value at (x, y, 1) is the weight of the
opposite corner divided by z, so the three add up to 1 / z and are all positive inside the triangle.

A z-buffer key holds the bits of 1 / z above the inverted triangle id. The largest key wins: the nearest
surface and, in a tie, the lowest id, in whatever order triangles are drawn. 0 is empty.
"""

import math
from typing import Any

import numpy as np

from rgbd_data.geometry.vectors import Vector, add, cross, dot, f32, shared, times, transform

Triple = tuple[Vector, Vector, Vector]
FACE_BITS = 22  # a z-buffer key numbers a body's faces with this many bits
_SEAM_PX = 1e-7  # neighbours overlap by this much, so rounding leaves no gap


@shared
def corner_of(positions: np.ndarray, vertex: Any) -> Vector:
    return positions[vertex, 0], positions[vertex, 1], positions[vertex, 2]


@shared
def project_corners(matrix: np.ndarray, positions: np.ndarray, faces: np.ndarray, face: Any) -> Triple:
    return (
        transform(matrix, corner_of(positions, faces[face, 0])),
        transform(matrix, corner_of(positions, faces[face, 1])),
        transform(matrix, corner_of(positions, faces[face, 2])),
    )


@shared
def edge_functions(corners: Triple) -> tuple[Triple, Any]:
    """The edge functions, and a determinant that is negative where the front of the triangle shows."""
    a, b, c = corners
    determinant = dot(a, cross(b, c))
    k = 1.0 / determinant
    return (times(cross(b, c), k), times(cross(c, a), k), times(cross(a, b), k)), determinant


@shared
def pixel_bounds(corners: Triple, closed: bool, width: int, height: int) -> tuple[int, int, int, int]:
    """(x0, x1, y0, y1), ends excluded, around the pixel centres that may be covered; no rows if none is."""
    a, b, c = corners
    determinant = dot(a, cross(b, c))
    if determinant == 0 or (closed and determinant > 0) or max(a[2], b[2], c[2]) <= 0:
        return 0, 0, 0, 0
    if min(a[2], b[2], c[2]) <= 0:
        return 0, width, 0, height
    a, b, c = times(a, 1.0 / a[2]), times(b, 1.0 / b[2]), times(c, 1.0 / c[2])
    x0, x1 = _whole(min(a[0], b[0], c[0]), max(a[0], b[0], c[0]), 0, width)
    y0, y1 = _whole(min(a[1], b[1], c[1]), max(a[1], b[1], c[1]), 0, height)
    return x0, x1, y0, y1 if x0 < x1 else y0


@shared
def row_span(edges: Triple, y: int, x0: int, x1: int) -> tuple[int, int]:
    """The covered pixels of row `y`, among x0 to x1."""
    low, high = _limit(edges[0], y, -1e9, 1e9)
    low, high = _limit(edges[1], y, low, high)
    low, high = _limit(edges[2], y, low, high)
    return _whole(low, high, x0, x1)


@shared
def depth_key(edges: Triple, x: int, y: int, body: int, face: int) -> Any:
    plane = add(add(edges[0], edges[1]), edges[2])
    inverse_depth = f32(plane[0] * x + (plane[1] * y + plane[2]))
    return np.int64(f32(inverse_depth).view(np.int32)) << 32 | 0xFFFFFFFF - (body << FACE_BITS | face)


@shared
def key_inverse_depth(key: Any) -> Any:
    return np.int32(key >> 32).view(np.float32)


@shared
def key_triangle(key: Any) -> tuple[Any, Any]:
    """The body and its face."""
    triangle = ~key & 0xFFFFFFFF
    return triangle >> FACE_BITS, triangle & (1 << FACE_BITS) - 1


@shared
def _limit(edge: Vector, y: int, low: float, high: float) -> tuple[float, float]:
    rest = edge[1] * y + edge[2]
    if edge[0] > 0:
        return max(low, -rest / edge[0]), high
    if edge[0] < 0:
        return low, min(high, -rest / edge[0])
    return low, high if rest >= -_SEAM_PX * abs(edge[1]) else -1e9


@shared
def _whole(low: float, high: float, first: int, end: int) -> tuple[int, int]:
    low, high = min(max(low - _SEAM_PX, first), end), min(max(high + _SEAM_PX, first - 1), end - 1)
    return math.ceil(low), math.floor(high) + 1
