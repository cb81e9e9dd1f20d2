"""Texture coordinates, and filtered texture look-ups."""

from typing import Any

import numpy as np

from rgbd_data.geometry.raster import corner_of
from rgbd_data.geometry.vectors import (
    Vector,
    add,
    cross,
    f32,
    index,
    mix,
    multiply,
    shared,
    subtract,
    times,
    vector,
)
from rgbd_data.synth.render.colour import unpack

_WHOLE_TEXELS = 1 << 16  # added before rounding towards zero, so that negative coordinates round down too


@shared
def corner_uv(
    draw: Any, positions: np.ndarray, attributes: np.ndarray, i: Any, j: Any, k: Any
) -> tuple[Vector, Vector]:
    """u and v at three vertices: the mesh's own, or a pattern cast along the face's nearest axis."""
    material = draw["material"]
    if material["repeats"] == 0:
        return (
            (attributes[i, 6], attributes[j, 6], attributes[k, 6]),
            (attributes[i, 7], attributes[j, 7], attributes[k, 7]),
        )
    scale = times(vector(draw["scale"]), material["repeats"])
    shift = (material["shift"], material["shift"] * f32(7), material["shift"] * f32(3))
    a = add(multiply(corner_of(positions, i), scale), shift)
    b = add(multiply(corner_of(positions, j), scale), shift)
    c = add(multiply(corner_of(positions, k), scale), shift)
    normal = cross(subtract(b, a), subtract(c, a))
    x, y, z = abs(normal[0]), abs(normal[1]), abs(normal[2])
    u = (a[1], b[1], c[1]) if x > max(y, z) else (a[0], b[0], c[0])
    v = (a[1], b[1], c[1]) if z >= max(x, y) else (a[2], b[2], c[2])
    return u, v


@shared
def sample_texture(texels: np.ndarray, texture: Vector, u: Any, v: Any, footprint: Any) -> Vector:
    """Bilinear, from the mip level that suits a pixel covering `footprint` texels. Channels are 0 to 255."""
    first, log_width, log_height = texture
    exponent = (f32(footprint).view(np.int32) >> 23) - 127
    level = np.int32(min(max(exponent >> 1, 0), log_width, log_height))
    width, height = np.int32(1 << log_width - level), np.int32(1 << log_height - level)
    chain = np.int32(2 << log_width + log_height)
    start = np.int32(first + chain - (chain >> level))
    x = u * f32(width) + f32(_WHOLE_TEXELS - 0.5)
    y = v * f32(height) + f32(_WHOLE_TEXELS - 0.5)
    column, row = np.int32(x), np.int32(y)
    across, down = x - f32(column), y - f32(row)
    left, right = np.int32(column & width - 1), np.int32(column + 1 & width - 1)
    top, bottom = (
        np.int32(start + (row & height - 1) * width),
        np.int32(start + (row + 1 & height - 1) * width),
    )
    upper = mix(_texel(texels, top + left), _texel(texels, top + right), across)
    lower = mix(_texel(texels, bottom + left), _texel(texels, bottom + right), across)
    return mix(upper, lower, down)


@shared
def _texel(texels: np.ndarray, at: Any) -> Vector:
    return unpack(texels[index(np.int32(at))])
