"""sRGB and linear colour, and both packed into one word as 0x00BBGGRR."""

import math
from typing import Any

import numpy as np

from rgbd_data.geometry.vectors import Vector, f32, shared


@shared
def unpack(word: Any) -> Vector:
    """Channels from 0 to 255."""
    return f32(np.int32(word & 255)), f32(np.int32(word >> 8 & 255)), f32(np.int32(word >> 16 & 255))


@shared
def to_linear(srgb: Vector) -> Vector:
    return _decode(srgb[0]), _decode(srgb[1]), _decode(srgb[2])


@shared
def pack_srgb(linear: Vector) -> Any:
    return _encode(linear[0]) | _encode(linear[1]) << 8 | _encode(linear[2]) << 16


# Least-squares fits to the sRGB curve, good to about one level in 255, since a power would not vectorise.


@shared
def _decode(s: Any) -> Any:
    return max(
        s * (f32(0.0478709) + s * (f32(0.4661016) + s * (f32(0.6858162) - s * f32(0.2025042)))),
        s * f32(1 / 12.92),
    )


@shared
def _encode(linear: Any) -> Any:
    x = min(max(linear, f32(0)), f32(1))
    root = f32(math.sqrt(x))
    curve = (
        f32(0.8193719) * root + f32(0.3105288) * f32(math.sqrt(root)) - f32(0.0507135) * x - f32(0.0796165)
    )
    return np.int32(min((curve if x > f32(0.0031308) else f32(12.92) * x) * f32(255) + f32(0.5), f32(255)))
