"""Deferred shading: from a z-buffer key to the triangle, its surface at the pixel, and the lit colour."""

from typing import Any

import numpy as np

from rgbd_data.geometry.raster import edge_functions, key_triangle, project_corners
from rgbd_data.geometry.vectors import (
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
from rgbd_data.synth.render.colour import pack_srgb, to_linear
from rgbd_data.synth.render.drawlist import PICTURE
from rgbd_data.synth.render.lighting import key_visibility, radiance
from rgbd_data.synth.render.texturing import corner_uv, sample_texture

SurfacePoint = tuple[
    Vector, Vector, Vector
]  # sRGB albedo; normal, of any length; shininess, specular and metal


@shared
def set_up_triangle(
    key: Any,
    y: int,
    x: int,
    draws: np.ndarray,
    positions: np.ndarray,
    attributes: np.ndarray,
    faces: np.ndarray,
    textures: np.ndarray,
) -> tuple[Any, ...]:
    """All that `triangle_surface` needs for the pixels from (x, y) rightwards."""
    body, face = key_triangle(key)
    draw = draws[index(body)]
    material = draw["material"]
    face = index(face + draw["first_face"][PICTURE])
    edges, determinant = edge_functions(project_corners(draw["matrix"][PICTURE], positions, faces, face))
    pixel = (float(x), float(y), 1.0)
    start = narrow((dot(edges[0], pixel), dot(edges[1], pixel), dot(edges[2], pixel)))
    step = narrow((edges[0][0], edges[1][0], edges[2][0]))

    i, j, k = faces[face, 0], faces[face, 1], faces[face, 2]
    side = f32(1) if determinant < 0 else f32(-1)
    normals = (
        _normal(draw, attributes, i, side),
        _normal(draw, attributes, j, side),
        _normal(draw, attributes, k, side),
    )
    colours = _colour(attributes, i), _colour(attributes, j), _colour(attributes, k)
    u, v = corner_uv(draw, positions, attributes, i, j, k)
    texture = vector(textures[material["texture"]])
    uv_area = (u[1] - u[0]) * (v[2] - v[0]) - (u[2] - u[0]) * (v[1] - v[0])
    footprint = f32(abs(uv_area / determinant) * (2 << texture[1] + texture[2]))  # texels a pixel, at z = 1
    palette = vector(material["palette"][0]), vector(material["palette"][1]), vector(material["palette"][2])
    gloss = material["shininess"], material["specular"], material["metal"]
    return start, step, normals, colours, u, v, texture, footprint, palette, gloss


@shared
def triangle_surface(triangle: tuple[Any, ...], dx: int, texels: np.ndarray) -> SurfacePoint:
    start, step, normals, colours, u, v, texture, footprint, palette, gloss = triangle
    weights = add(start, times(step, f32(np.int32(dx))))
    z = f32(1) / (weights[0] + weights[1] + weights[2])
    weights = times(weights, z)
    texel = sample_texture(texels, texture, dot(u, weights), dot(v, weights), footprint * z * z * z)
    paint = weigh(palette[0], palette[1], palette[2], texel)
    albedo = multiply(paint, weigh(colours[0], colours[1], colours[2], weights))
    return albedo, weigh(normals[0], normals[1], normals[2], weights), gloss


@shared
def backdrop_surface(rgb: np.ndarray, y: int, x: int) -> SurfacePoint:
    row, column, nothing = index(y), index(x), (f32(0), f32(0), f32(0))
    srgb = narrow((rgb[row, column, 0], rgb[row, column, 1], rgb[row, column, 2]))
    return times(srgb, f32(1 / 255)), nothing, nothing


@shared
def light_pixel(
    surface: SurfacePoint,
    signed_inverse_z: Any,
    ambient_occlusion: Any,
    y: int,
    x: int,
    view: Any,
    shadow: np.ndarray,
    side: int,
) -> Any:
    """The packed colour. The backdrop, where `signed_inverse_z` is not positive, is only darkened."""
    albedo, normal, lights, to_ray = to_linear(surface[0]), unit(surface[1]), view["lights"], view["to_ray"]
    ray = f32(np.int32(x)) * to_ray[0] + to_ray[1], f32(y) * to_ray[2] + to_ray[3], f32(1)
    point = times(ray, f32(1) / max(abs(signed_inverse_z), f32(1e-9)))
    lifted = add(point, times(normal, view["shadow_texel_mm"]))  # or the surface would shade itself
    key_seen = key_visibility(view, shadow, side, lifted)
    lit = radiance(lights, surface[2], albedo, normal, ray, key_seen, ambient_occlusion)
    shaded = lights["shadow_depth"] * (f32(1) - key_seen) if signed_inverse_z < 0 else f32(0)
    return pack_srgb(lit if signed_inverse_z > 0 else times(albedo, ambient_occlusion * (f32(1) - shaded)))


@shared
def _normal(draw: Any, attributes: np.ndarray, vertex: Any, side: Any) -> Vector:
    normal = attributes[vertex, 0], attributes[vertex, 1], attributes[vertex, 2]
    return rotate(draw["to_normal"], times(normal, side))


@shared
def _colour(attributes: np.ndarray, vertex: Any) -> Vector:
    """Divided by 255, as the texture that it multiplies is not."""
    return times((attributes[vertex, 3], attributes[vertex, 4], attributes[vertex, 5]), f32(1 / 255))
