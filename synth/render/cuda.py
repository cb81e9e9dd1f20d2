"""The renderer's loops for CUDA. A batch of scenes stays on the device from its vertices to its pixels."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numba.cuda
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.raster import depth_key, edge_functions, pixel_bounds, project_corners, row_span
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.render.compiling import tied_to_sources
from rgbd_data.synth.render.drawlist import DRAW, PICTURE, SHADOW, VIEW, draw_list, shadow_map_side
from rgbd_data.synth.render.screen import MARGIN, ambient_occlusion_at, on_edge, resolve_pixel, smoothed
from rgbd_data.synth.render.shading import backdrop_surface, light_pixel, set_up_triangle, triangle_surface
from rgbd_data.synth.scene import Rendering, Scene

cuda: Any = numba.cuda  # its type hints do not describe its use inside kernels
# numba-cuda 0.30 overloads this when it first compiles, and NumPy 2.5 no longer has it.
vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))


class CudaRenderer:
    """Renders with grid-stride kernels, so any `blocks` and `threads` give the same result.

    Allocating costs more than drawing, so a batch is drawn over the last one, on the device and on the host.
    """

    def __init__(
        self, library: Library, camera: Camera, device: str, blocks: int = 8, threads: int = 256
    ) -> None:
        cuda.select_device(int(device.partition(":")[2] or 0))
        self._library, self._camera, self._blocks, self._threads = library, camera, blocks, threads
        self._arrays = [
            cuda.to_device(getattr(library, name))
            for name in ("positions", "attributes", "faces", "texels", "textures")
        ]
        self._kept: dict[tuple[str, Any], Any] = {}

    def render_all(self, scenes: Sequence[Scene]) -> Iterator[Rendering]:
        count, height, width = shape = len(scenes), self._camera.height, self._camera.width
        side, words = shadow_map_side(self._camera), -(-max(1, *(scene.labelled for scene in scenes)) // 32)
        positions, attributes, faces, texels, textures = self._arrays
        draws, views = self._draw_lists(scenes)
        backdrop_rgb, backdrop_depth = self._backdrops(scenes, shape)
        keys, shadow = (
            self._zeros("keys", shape, np.int64),
            self._zeros("shadow", (count, side, side), np.int64),
        )
        signed_inverse_z = self._zeros(
            "signed_inverse_z", (count, height + 2 * MARGIN, width + 2 * MARGIN), np.float32
        )
        packed = self._buffer("packed", shape, np.uint32)
        drawn = rgb, inverse_depth, instance_id, silhouettes = (
            self._buffer("rgb", (*shape, 3), np.uint8),
            self._buffer("inverse_depth", shape, np.float32),
            self._buffer("instance_id", shape, np.int16),
            self._zeros("silhouettes", (count, words, height, width), np.uint32),
        )

        each_body = (self._blocks, draws.shape[1], count), self._threads
        each_pixel = (self._blocks**2, count), self._threads
        _rasterise[each_body](keys, silhouettes, draws, views, PICTURE, positions, faces)
        _rasterise[each_body](shadow, silhouettes, draws, views, SHADOW, positions, faces)
        _resolve[each_pixel](keys, backdrop_depth, signed_inverse_z, inverse_depth, instance_id)
        _shade[each_pixel](
            *(packed, keys, draws, views, positions, attributes, faces, texels, textures),
            *(backdrop_rgb, signed_inverse_z, shadow.reshape(count, side * side).view(np.float32), side),
        )
        _smooth_edges[each_pixel](instance_id, packed, rgb)
        fetched = (
            array.copy_to_host(self._buffer(field.name, array.shape, array.dtype, cuda.pinned_array))
            for field, array in zip(dataclasses.fields(Rendering), drawn, strict=True)
        )
        return map(Rendering, *fetched, strict=True)

    def _draw_lists(self, scenes: Sequence[Scene]) -> tuple[Any, Any]:
        draws = np.zeros((len(scenes), max(1, *(len(scene.bodies) for scene in scenes))), DRAW)
        views = np.zeros(len(scenes), VIEW)
        for i, scene in enumerate(scenes):
            draws[i, : len(scene.bodies)], views[i : i + 1] = draw_list(scene, self._camera, self._library)
        return self._sent("draws", draws), self._sent("views", views)

    def _sent(self, name: str, array: np.ndarray) -> Any:
        there = self._buffer(name, array.shape, array.dtype)
        there.copy_to_device(array)
        return there

    def _backdrops(self, scenes: Sequence[Scene], shape: tuple[int, ...]) -> tuple[Any, Any]:
        rgb = self._zeros("backdrop_rgb", (*shape, 3), np.uint8)
        inverse_depth = self._zeros("backdrop_depth", shape, np.float32)
        for i, scene in enumerate(scenes):
            if scene.backdrop:
                rgb[i].copy_to_device(scene.backdrop.rgb)
                inverse_depth[i].copy_to_device(scene.backdrop.inverse_depth)
        return rgb, inverse_depth

    def _buffer(
        self, name: str, shape: tuple[int, ...], dtype: Any, allocate: Any = cuda.device_array
    ) -> Any:
        size, kept = math.prod(shape), self._kept.get((name, allocate))
        if kept is None or len(kept) < size:
            kept = self._kept[name, allocate] = allocate(size, dtype)
        return kept[:size].reshape(shape)

    def _zeros(self, name: str, shape: tuple[int, ...], dtype: type) -> Any:
        array = self._buffer(name, (math.prod(shape),), dtype)
        _clear[self._blocks**3, self._threads](array)
        return array.reshape(shape)


def _kernel(function: Any) -> Any:
    return cuda.jit(cache=True)(tied_to_sources(function))


@_kernel
def _clear(array: np.ndarray) -> None:
    for at in range(cuda.grid(1), len(array), cuda.gridsize(1)):
        array[at] = 0


@_kernel
def _rasterise(
    keys: np.ndarray,
    silhouettes: np.ndarray,
    draws: np.ndarray,
    views: np.ndarray,
    view: int,
    positions: np.ndarray,
    faces: np.ndarray,
) -> None:
    """A body with few faces has large ones, so its spare threads share each face's rows."""
    body, scene, threads = cuda.blockIdx.y, cuda.blockIdx.z, cuda.gridsize(1)
    draw = draws[scene, body]
    count = int(draw["faces"][view])
    lanes = max(threads // max(count, 1), 1)
    for task in range(cuda.grid(1), count * lanes, threads):
        face = task // lanes
        corners = project_corners(draw["matrix"][view], positions, faces, draw["first_face"][view] + face)
        left, right, top, bottom = pixel_bounds(corners, draw["closed"][view], keys.shape[2], keys.shape[1])
        if top >= bottom:
            continue
        edges, _ = edge_functions(corners)
        for y in range(top + task % lanes, bottom, lanes):
            x0, x1 = row_span(edges, y, left, right)
            for x in range(x0, x1):
                cuda.atomic.max(keys, (scene, y, x), depth_key(edges, x, y, body, face))
                if view == PICTURE and body < views[scene]["labelled"]:
                    cuda.atomic.or_(silhouettes, (scene, body >> 5, y, x), np.uint32(1 << (body & 31)))


@_kernel
def _resolve(
    keys: np.ndarray,
    backdrop: np.ndarray,
    signed_inverse_z: np.ndarray,
    inverse_depth: np.ndarray,
    instance_id: np.ndarray,
) -> None:
    scene, (_, height, width) = cuda.blockIdx.y, keys.shape
    for at in range(cuda.grid(1), height * width, cuda.gridsize(1)):
        y, x = at // width, at % width
        resolve_pixel(keys[scene], backdrop[scene], signed_inverse_z[scene], instance_id[scene], y, x)
        inverse_depth[scene, y, x] = abs(signed_inverse_z[scene, y + MARGIN, x + MARGIN])


@_kernel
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
) -> None:
    scene, (_, height, width) = cuda.blockIdx.y, keys.shape
    view = views[scene]
    for at in range(cuda.grid(1), height * width, cuda.gridsize(1)):
        y, x = at // width, at % width
        if keys[scene, y, x]:
            triangle = set_up_triangle(
                keys[scene, y, x], y, x, draws[scene], positions, attributes, faces, textures
            )
            surface = triangle_surface(triangle, 0, texels)
        else:
            surface = backdrop_surface(backdrop[scene], y, x)
        near, ambient_occlusion = (
            signed_inverse_z[scene, y + MARGIN, x + MARGIN],
            ambient_occlusion_at(signed_inverse_z[scene], view, y, x),
        )
        packed[scene, y, x] = light_pixel(surface, near, ambient_occlusion, y, x, view, shadow[scene], side)


@_kernel
def _smooth_edges(instance_id: np.ndarray, packed: np.ndarray, rgb: np.ndarray) -> None:
    scene, (_, height, width) = cuda.blockIdx.y, packed.shape
    for at in range(cuda.grid(1), height * width, cuda.gridsize(1)):
        y, x = at // width, at % width
        word = np.uint32(packed[scene, y, x])
        if 0 < y < height - 1 and 0 < x < width - 1 and on_edge(instance_id[scene], packed[scene], y, x):
            word = np.uint32(smoothed(packed[scene], y, x))
        for channel in range(3):
            rgb[scene, y, x, channel] = word >> 8 * channel & 255
