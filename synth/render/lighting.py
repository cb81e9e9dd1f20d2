"""The light that leaves a surface point, in linear colour."""

from typing import Any

import numpy as np

from rgbd_data.geometry.vectors import (
    Vector,
    add,
    dot,
    f32,
    index,
    mix,
    multiply,
    saturate,
    shared,
    subtract,
    times,
    transform,
    unit,
    vector,
)


@shared
def key_visibility(view: Any, shadow: np.ndarray, side: int, point: Vector) -> Any:
    """How much of the key light reaches `point`, from 0 to 1.

    `shadow` is the lamp's z-buffer seen as float32, so that every second number is 1 / z.
    """
    u, v, z = transform(view["to_shadow"], point)
    w = f32(1) / z
    u, v = u * w, v * w
    last = f32(side - 2)
    inside = saturate(min(u, v, last - u, last - v) * f32(0.1))
    u, v = min(max(u, f32(0)), last), min(max(v, f32(0)), last)
    column, row = np.int32(u), np.int32(v)
    across, down = u - f32(column), v - f32(row)
    at = np.int32(2 * (row * side + column) + 1)
    gain = z * z / view["shadow_texel_mm"]
    upper = _blocked(shadow, at, w, gain) * (f32(1) - across) + _blocked(shadow, at + 2, w, gain) * across
    at = np.int32(at + 2 * side)
    lower = _blocked(shadow, at, w, gain) * (f32(1) - across) + _blocked(shadow, at + 2, w, gain) * across
    return f32(1) - inside * (upper + (lower - upper) * down)


@shared
def radiance(
    lights: Any,
    gloss: Vector,
    albedo: Vector,
    normal: Vector,
    ray: Vector,
    key_seen: Any,
    ambient_occlusion: Any,
) -> Vector:
    """Diffuse key, fill and ambient light, plus a specular highlight and an environment reflection."""
    up, key_direction = vector(lights["up"]), vector(lights["key_direction"])
    sky, ground = vector(lights["sky_colour"]), vector(lights["ground_colour"])
    key = times(vector(lights["key_colour"]), key_seen * saturate(dot(normal, key_direction)))
    fill = times(vector(lights["fill_colour"]), saturate(dot(normal, vector(lights["fill_direction"]))))
    room = mix(ground, sky, f32(0.5) + f32(0.5) * dot(normal, up))
    diffuse = multiply(
        albedo,
        add(times(key, f32(0.4) + f32(0.6) * ambient_occlusion), times(add(fill, room), ambient_occlusion)),
    )

    sight = unit(ray)
    facing = -dot(sight, normal)
    mirrored = add(sight, times(normal, f32(2) * facing))
    shininess, reflectance, metal = gloss
    spread = f32(1) + shininess * (f32(1) - min(dot(mirrored, key_direction), f32(1)))
    highlight = times(key, (f32(1) + f32(0.25) * shininess) / (spread * spread))
    strips = saturate(_zigzag(dot(mirrored, vector(lights["strips"]))) * f32(5) - f32(1.25))
    sharpness = saturate(shininess * f32(0.02))
    lamps = times(sky, f32(1.5) + sharpness * (f32(3) * strips - f32(0.8)))
    surroundings = mix(ground, lamps, saturate(f32(0.5) + f32(1.5) * dot(mirrored, up)))
    grazing = f32(1) - saturate(facing)
    fresnel = reflectance * (f32(1) + f32(6) * (grazing * grazing) * (grazing * grazing))
    tint = mix((fresnel, fresnel, fresnel), times(albedo, f32(0.65)), metal)
    specular = multiply(tint, add(highlight, times(surroundings, ambient_occlusion)))

    offset = subtract(ray, (lights["spotlight"][0], lights["spotlight"][1], f32(1)))
    fading = f32(1) / (f32(1) + lights["spotlight"][2] * dot(offset, offset))
    return times(add(times(diffuse, f32(1) - f32(0.7) * metal), specular), fading)


@shared
def _blocked(shadow: np.ndarray, at: Any, inverse_depth: Any, gain: Any) -> Any:
    """Rises from 0 to 1 as the lamp's nearest surface stands a texel's length in front."""
    return saturate((shadow[index(np.int32(at))] - inverse_depth) * gain)


@shared
def _zigzag(phase: Any) -> Any:
    """Runs from 0.5 to 0 and back with each whole step of a phase above -64."""
    phase += f32(64)
    return abs(phase - f32(np.int32(phase)) - f32(0.5))
