"""Screen-space passes over the z-buffer: ambient occlusion and anti-aliasing.

`signed_inverse_z` is 1 / z with a margin of zeros, and negative where the backdrop shows.
"""

from typing import Any

import numpy as np

from rgbd_data.geometry.raster import key_inverse_depth, key_triangle
from rgbd_data.geometry.vectors import Vector, add, dot, f32, index, mix, saturate, shared, times
from rgbd_data.synth.render.colour import unpack

MARGIN = 9


@shared
def resolve_pixel(
    keys: np.ndarray,
    backdrop: np.ndarray,
    signed_inverse_z: np.ndarray,
    instance_id: np.ndarray,
    y: int,
    x: int,
) -> None:
    key, behind = keys[index(y), index(x)], backdrop[index(y), index(x)]
    signed_inverse_z[index(y + MARGIN), index(x + MARGIN)] = key_inverse_depth(key) if key else -behind
    instance_id[index(y), index(x)] = key_triangle(key)[0] if key else -1


@shared
def ambient_occlusion_at(signed_inverse_z: np.ndarray, view: Any, y: int, x: int) -> Any:
    """The share of the ambient light that reaches a pixel: 1 in the open, less in a crease."""
    y, x = y + MARGIN, x + MARGIN
    gain = view["focal_px"] / max(abs(signed_inverse_z[index(y), index(x)]), f32(1e-12))
    hollow = _cross(signed_inverse_z, gain, y, x, 0, 1) + _cross(signed_inverse_z, gain, y, x, 1, 2)
    hollow += _cross(signed_inverse_z, gain, y, x, 3, 1) + _cross(signed_inverse_z, gain, y, x, 3, 3)
    hollow += _cross(signed_inverse_z, gain, y, x, 1, 5) + _cross(signed_inverse_z, gain, y, x, 6, 2)
    hollow += _cross(signed_inverse_z, gain, y, x, 4, 7) + _cross(signed_inverse_z, gain, y, x, 9, 0)
    return f32(1) - view["lights"]["ao_strength"] * f32(1 / 16) * hollow


@shared
def _cross(signed_inverse_z: np.ndarray, gain: Any, y: int, x: int, dy: int, dx: int) -> Any:
    return _hollow(signed_inverse_z, gain, y, x, dy, dx) + _hollow(signed_inverse_z, gain, y, x, dx, -dy)


@shared
def _hollow(signed_inverse_z: np.ndarray, gain: Any, y: int, x: int, dy: int, dx: int) -> Any:
    """1 / z is linear across a plane, so two opposite neighbours that are nearer on average mark a crease.

    A neighbour far in front is only in the way of the camera, and a backdrop has its own creases lit already.
    """
    centre = signed_inverse_z[index(y), index(x)]
    a, b = signed_inverse_z[index(y + dy), index(x + dx)], signed_inverse_z[index(y - dy), index(x - dx)]
    rise = (abs(a) + abs(b) - f32(2) * abs(centre)) * gain * f32((dx * dx + dy * dy) ** -0.5)
    hollow = saturate(rise * f32(0.6) - f32(0.1)) * saturate(f32(1.3) - rise * f32(0.1))
    return hollow if (max(a, b) > 0) & (a != 0) & (b != 0) else f32(0)


@shared
def on_edge(instance_id: np.ndarray, packed: np.ndarray, y: int, x: int) -> Any:
    """Whether a pixel that is not on the border lies on an outline, or on a sharp step within a body."""
    row, column = index(y), index(x)
    above, below, left, right = index(y - 1), index(y + 1), index(x - 1), index(x + 1)
    body = instance_id[row, column]
    outline = (instance_id[above, column] != body) | (instance_id[below, column] != body)
    outline |= (instance_id[row, left] != body) | (instance_id[row, right] != body)
    step = max(
        abs(_green(packed[above, column]) - _green(packed[below, column])),
        abs(_green(packed[row, left]) - _green(packed[row, right])),
    )
    return outline | ((body >= 0) & (step > 48))


@shared
def smoothed(packed: np.ndarray, y: int, x: int) -> Any:
    """The colour of an edge pixel, averaged along the edge, which levels its stair steps."""
    row, column = index(y), index(x)
    above, below, left, right = index(y - 1), index(y + 1), index(x - 1), index(x + 1)
    north, south = unpack(packed[above, column]), unpack(packed[below, column])
    west, east = unpack(packed[row, left]), unpack(packed[row, right])
    north_west, north_east = unpack(packed[above, left]), unpack(packed[above, right])
    south_west, south_east = unpack(packed[below, left]), unpack(packed[below, right])
    dx = _luma(north_east, east, south_east) - _luma(north_west, west, south_west)
    dy = _luma(south_west, south, south_east) - _luma(north_west, north, north_east)
    straight = add(north, south) if abs(dx) > abs(dy) else add(west, east)
    diagonal = add(north_east, south_west) if dx * dy > 0 else add(north_west, south_east)
    along = mix(straight, diagonal, min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), f32(1e-3)))
    around = add(add(north, south), add(west, east))
    colour = add(
        add(times(unpack(packed[row, column]), f32(0.36)), times(along, f32(0.2))), times(around, f32(0.06))
    )
    half = f32(0.5)
    return np.int32(colour[0] + half) | np.int32(colour[1] + half) << 8 | np.int32(colour[2] + half) << 16


@shared
def _green(word: Any) -> Any:
    return np.int32(word >> 8 & 255)


@shared
def _luma(a: Vector, b: Vector, c: Vector) -> Any:
    return dot(add(add(a, c), times(b, f32(2))), (f32(0.3), f32(0.55), f32(0.15)))
