"""The interface of a renderer, and the one that `--renderer` and `--device` select."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from rgbd_data.camera import Camera
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.scene import Rendering, Scene


class Renderer(Protocol):
    def render_all(self, scenes: Sequence[Scene]) -> Iterator[Rendering]:
        """Render a batch. The next call may reuse these renderings' memory."""


def make_renderer(name: str, device: str, library: Library, camera: Camera) -> Renderer:
    if name == "pyrender":
        from rgbd_data.synth.render.opengl import OpenGlRenderer

        return OpenGlRenderer(library, camera)
    if device != "cpu":
        from rgbd_data.synth.render.cuda import CudaRenderer

        return CudaRenderer(library, camera, device)
    from rgbd_data.synth.render.cpu import CpuRenderer

    return CpuRenderer(library, camera)
