"""Colour for a run of pixels that show one triangle, or the backdrop.

The CPU passes whole runs, so that a triangle is set up once and the loop vectorises. CUDA passes one pixel.
"""

from typing import Any

import numpy as np

from rgbd_data.synth.render.colour import pack_srgb, to_linear
from rgbd_data.synth.render.drawlist import PICTURE
from rgbd_data.synth.render.lighting import key_visibility, radiance
from rgbd_data.synth.render.raster import edge_functions, key_triangle, project_corners
from rgbd_data.synth.render.screen import MARGIN
from rgbd_data.synth.render.texturing import corner_uv, sample_texture
from rgbd_data.synth.render.vectors import (
    Vector,
    add,
    dot,
    f32,
    index,
    multiply,
    narrow,
    rotate,
    shared,
    times,
    unit,
    vector,
    weigh,
)


@shared
def shade_triangle(
    packed: np.ndarray,
    y: int,
    x0: int,
    x1: int,
    key: Any,
    draws: np.ndarray,
    view: Any,
    positions: np.ndarray,
    attributes: np.ndarray,
    faces: np.ndarray,
    texels: np.ndarray,
    textures: np.ndarray,
    shadow: np.ndarray,
    side: int,
    openness: np.ndarray,
) -> None:
    body, face = key_triangle(key)
    draw = draws[body]
    material = draw["material"]
    face += draw["first_face"][PICTURE]
    edges, determinant = edge_functions(project_corners(draw["matrix"][PICTURE], positions, faces, face))
    pixel = (float(x0), float(y), 1.0)
    start = narrow((dot(edges[0], pixel), dot(edges[1], pixel), dot(edges[2], pixel)))
    step = narrow((edges[0][0], edges[1][0], edges[2][0]))

    i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
    outward = f32(1) if determinant < 0 else f32(-1)
    normals = _normal(draw, attributes, i), _normal(draw, attributes, j), _normal(draw, attributes, k)
    colours = _colour(attributes, i), _colour(attributes, j), _colour(attributes, k)
    palette = material["palette"]
    u, v = corner_uv(draw, positions, attributes, i, j, k)
    texture = vector(textures[material["texture"]])
    uv_area = (u[1] - u[0]) * (v[2] - v[0]) - (u[2] - u[0]) * (v[1] - v[0])
    texels_per_pixel = f32(abs(uv_area / determinant) * (2 << texture[1] + texture[2]))  # at z = 1
    lift_mm = view["shadow_texel_mm"] * (f32(1) + f32(0.5) * view["lights"]["softness"])

    for x in range(x0, x1):
        weights = add(start, times(step, f32(np.int32(x - x0))))
        z = f32(1) / (weights[0] + weights[1] + weights[2])
        weights = times(weights, z)
        normal = unit(times(weigh(normals[0], normals[1], normals[2], weights), outward))
        texel = sample_texture(
            texels, texture, dot(u, weights), dot(v, weights), texels_per_pixel * z * z * z
        )
        paint = weigh(vector(palette[0]), vector(palette[1]), vector(palette[2]), times(texel, f32(1 / 255)))
        albedo = to_linear(multiply(paint, weigh(colours[0], colours[1], colours[2], weights)))
        ray = _ray(view, x, y)
        key_seen = key_visibility(
            view, shadow, side, add(times(ray, z), times(normal, lift_mm)), np.int32(x), y
        )
        light = radiance(
            view["lights"], material, albedo, normal, ray, key_seen, openness[index(y), index(x)]
        )
        packed[index(y), index(x)] = pack_srgb(light)


@shared
def shade_backdrop(
    packed: np.ndarray,
    y: int,
    x0: int,
    x1: int,
    view: Any,
    rgb: np.ndarray,
    nearness: np.ndarray,
    shadow: np.ndarray,
    side: int,
    openness: np.ndarray,
) -> None:
    """The backdrop brings its own light; the bodies only take some away."""
    row = index(y)
    for x in range(x0, x1):
        column = index(x)
        inverse_depth = abs(nearness[index(y + MARGIN), index(x + MARGIN)])
        point = times(_ray(view, x, y), f32(1) / max(inverse_depth, f32(1e-9)))
        shaded = f32(1) - key_visibility(view, shadow, side, point, np.int32(x), y)
        shaded = shaded if inverse_depth > 0 else f32(0)
        share = openness[row, column] * (f32(1) - view["lights"]["shadow_depth"] * shaded)
        srgb = narrow((rgb[row, column, 0], rgb[row, column, 1], rgb[row, column, 2]))
        packed[row, column] = pack_srgb(times(to_linear(times(srgb, f32(1 / 255))), share))


@shared
def _ray(view: Any, x: int, y: int) -> Vector:
    to_ray = view["to_ray"]
    return f32(np.int32(x)) * to_ray[0] + to_ray[1], f32(y) * to_ray[2] + to_ray[3], f32(1)


@shared
def _normal(draw: Any, attributes: np.ndarray, vertex: Any) -> Vector:
    return rotate(draw["to_normal"], (attributes[vertex, 0], attributes[vertex, 1], attributes[vertex, 2]))


@shared
def _colour(attributes: np.ndarray, vertex: Any) -> Vector:
    return attributes[vertex, 3], attributes[vertex, 4], attributes[vertex, 5]
