"""The renderer's loops for the CPU."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.raster import depth_key, edge_functions, pixel_bounds, project_corners, row_span
from rgbd_data.geometry.vectors import index, shared
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.render.compiling import cpu_kernel
from rgbd_data.synth.render.drawlist import PICTURE, SHADOW, draw_list, shadow_map_side
from rgbd_data.synth.render.screen import MARGIN, ambient_occlusion_at, on_edge, resolve_pixel, smoothed
from rgbd_data.synth.render.shading import (
    SurfacePoint,
    backdrop_surface,
    light_pixel,
    set_up_triangle,
    triangle_surface,
)
from rgbd_data.synth.scene import Backdrop, Rendering, Scene
from rgbd_data.synth.settings import MAX_SIDE_PX

_PLANE = MAX_SIDE_PX + 16  # a constant stride shows the compiler that the planes of a row do not overlap


class CpuRenderer:
    """Renders with Numba on one core. `draft` skips shadows and anti-aliasing."""

    def __init__(self, library: Library, camera: Camera, draft: bool = False) -> None:
        self.library, self.camera, self._draft = library, camera, draft
        size = (camera.height, camera.width)
        side = 2 if draft else shadow_map_side(camera)
        self._keys = np.zeros(size, np.int64)
        self._shadow = np.zeros((side, side), np.int64)
        self._signed_inverse_z = np.zeros(np.add(size, 2 * MARGIN), np.float32)
        self._ambient_occlusion = np.ones(size, np.float32)
        self._packed = np.zeros(size, np.uint32)
        self._smooth = np.zeros(size, np.uint32)
        self._row = np.zeros(9 * _PLANE, np.float32)
        # `zeros` would leave the pages unmapped, and a masked vector load from such a page is very slow.
        self._void = Backdrop(np.full((*size, 3), 0, np.uint8), np.full(size, 0, np.float32))

    def render_all(self, scenes: Sequence[Scene]) -> Iterator[Rendering]:
        return map(self.render, scenes)

    def render(self, scene: Scene) -> Rendering:
        positions, attributes, faces, _, _, texels, textures = self.library
        keys, shadow, signed_inverse_z, packed = (
            self._keys,
            self._shadow,
            self._signed_inverse_z,
            self._packed,
        )
        draws, view = draw_list(scene, self.camera, self.library)
        backdrop = scene.backdrop or self._void
        instance_id = np.empty(keys.shape, np.int16)
        silhouettes = np.zeros((-(-scene.labelled // 32), *keys.shape), np.uint32)

        keys.fill(0)
        _rasterise(keys, silhouettes, scene.labelled, draws, PICTURE, positions, faces)
        _resolve(keys, backdrop.inverse_depth, signed_inverse_z, instance_id)
        if not self._draft:
            shadow.fill(0)
            _rasterise(shadow, silhouettes, 0, draws, SHADOW, positions, faces)
            _ambient_occlusion_pass(signed_inverse_z, view, self._ambient_occlusion)
        _shade(
            *(packed, keys, draws, view, positions, attributes, faces, texels, textures),
            *(
                backdrop.rgb,
                signed_inverse_z,
                shadow.view(np.float32).ravel(),
                len(shadow),
                self._ambient_occlusion,
                self._row,
            ),
        )
        if not self._draft:
            _smooth_edges(instance_id, packed, self._smooth, self._row)
            packed = self._smooth
        rgb = cv2.cvtColor(packed.view(np.uint8).reshape(*keys.shape, 4), cv2.COLOR_RGBA2RGB)
        return Rendering(
            rgb, np.abs(signed_inverse_z[MARGIN:-MARGIN, MARGIN:-MARGIN]), instance_id, silhouettes
        )


@cpu_kernel
def _rasterise(
    keys: np.ndarray,
    silhouettes: np.ndarray,
    labelled: int,
    draws: np.ndarray,
    view: int,
    positions: np.ndarray,
    faces: np.ndarray,
) -> None:
    height, width = keys.shape
    for body in range(len(draws)):
        draw = draws[body]
        matrix, first, closed = draw["matrix"][view], draw["first_face"][view], draw["closed"][view]
        for face in range(draw["faces"][view]):
            corners = project_corners(matrix, positions, faces, index(first + face))
            left, right, top, bottom = pixel_bounds(corners, closed, width, height)
            if top >= bottom:
                continue
            edges, _ = edge_functions(corners)
            for y in range(top, bottom):
                x0, x1 = row_span(edges, y, left, right)
                for x in range(x0, x1):
                    keys[index(y), index(x)] = max(
                        keys[index(y), index(x)], depth_key(edges, x, y, body, face)
                    )
                if body < labelled:
                    for x in range(x0, x1):
                        silhouettes[index(body >> 5), index(y), index(x)] |= np.uint32(1 << (body & 31))


@cpu_kernel
def _resolve(
    keys: np.ndarray, backdrop: np.ndarray, signed_inverse_z: np.ndarray, instance_id: np.ndarray
) -> None:
    for y in range(keys.shape[0]):
        for x in range(keys.shape[1]):
            resolve_pixel(keys, backdrop, signed_inverse_z, instance_id, y, x)


@cpu_kernel
def _ambient_occlusion_pass(
    signed_inverse_z: np.ndarray, views: np.ndarray, ambient_occlusion: np.ndarray
) -> None:
    for y in range(ambient_occlusion.shape[0]):
        for x in range(ambient_occlusion.shape[1]):
            ambient_occlusion[y, x] = ambient_occlusion_at(signed_inverse_z, views[0], y, x)


@cpu_kernel
def _shade(
    packed: np.ndarray,
    keys: np.ndarray,
    draws: np.ndarray,
    views: np.ndarray,
    positions: np.ndarray,
    attributes: np.ndarray,
    faces: np.ndarray,
    texels: np.ndarray,
    textures: np.ndarray,
    backdrop: np.ndarray,
    signed_inverse_z: np.ndarray,
    shadow: np.ndarray,
    side: int,
    ambient_occlusion: np.ndarray,
    row: np.ndarray,
) -> None:
    """Take a row's surfaces, one run of a triangle at a time, then light the whole row in one vector loop."""
    height, width = keys.shape
    view = views[0]
    for y in range(height):
        x0 = 0
        while x0 < width:
            key, x1 = keys[index(y), index(x0)], x0 + 1
            while x1 < width and np.int32(keys[index(y), index(x1)]) == np.int32(key):
                x1 += 1
            if key:
                triangle = set_up_triangle(key, y, x0, draws, positions, attributes, faces, textures)
                for x in range(x0, x1):
                    _put(row, x, triangle_surface(triangle, x - x0, texels))
            else:
                for x in range(x0, x1):
                    _put(row, x, backdrop_surface(backdrop, y, x))
            x0 = x1
        for x in range(width):
            surface = _get(row, x, 0), _get(row, x, 3), _get(row, x, 6)
            near = signed_inverse_z[index(y + MARGIN), index(x + MARGIN)]
            packed[y, x] = light_pixel(surface, near, ambient_occlusion[y, x], y, x, view, shadow, side)


@cpu_kernel
def _smooth_edges(instance_id: np.ndarray, packed: np.ndarray, smooth: np.ndarray, row: np.ndarray) -> None:
    height, width = packed.shape
    for y in range(height):
        for x in range(width):
            smooth[y, x] = packed[y, x]
        if 0 < y < height - 1:
            for x in range(1, width - 1):
                row[index(x)] = on_edge(instance_id, packed, y, x)
            for x in range(1, width - 1):
                if row[index(x)]:
                    smooth[index(y), index(x)] = smoothed(packed, y, x)


@shared
def _put(row: np.ndarray, x: int, surface: SurfacePoint) -> None:
    for part in range(3):
        for c in range(3):
            row[index(x + (3 * part + c) * _PLANE)] = surface[part][c]


@shared
def _get(row: np.ndarray, x: int, plane: int) -> Any:
    at = x + plane * _PLANE
    return row[index(at)], row[index(at + _PLANE)], row[index(at + 2 * _PLANE)]
