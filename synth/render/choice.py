"""Which renderer a job gets, and on which device."""

import ctypes.util
import importlib.util
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.synth.library import Library
from rgbd_data.synth.scene import Frame, Scene

log = logging.getLogger(__name__)


class Renderer(Protocol):
    def render_all(self, scenes: Sequence[Scene]) -> Iterator[Frame]:
        """The next call may draw over these frames."""


def choose_device(wanted: str, renderer: str) -> str:
    """`cpu`, `cuda` or `cuda:N`. `auto` takes CUDA only if it draws a trial scene as the CPU does."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", wanted):
        raise InputError(f"--device {wanted}: use auto, cpu, cuda or cuda:N")
    if renderer == "pyrender" and not importlib.util.find_spec("pyrender"):
        raise InputError('--renderer pyrender needs an extra: pip install ".[pyrender]"')
    if wanted == "cpu" or renderer == "pyrender":
        return "cpu"
    device = "cuda" if wanted == "auto" else wanted
    if ctypes.util.find_library("cuda") or ctypes.util.find_library("nvcuda"):
        fault = _cuda_fault(device)
    elif wanted == "auto":
        return "cpu"
    else:
        fault = "no NVIDIA driver is installed"
    if fault is None:
        return device
    if wanted != "auto":
        raise InputError(f"--device {wanted}: {fault}; use --device cpu")
    log.warning("Not rendering on the GPU: %s", fault)
    return "cpu"


def make_renderer(name: str, device: str, library: Library, camera: Camera) -> Renderer:
    if name == "pyrender":
        from rgbd_data.synth.render.opengl import OpenGlRenderer

        return OpenGlRenderer(library, camera)
    if device != "cpu":
        from rgbd_data.synth.render.cuda import CudaRenderer

        return CudaRenderer(library, camera, device)
    from rgbd_data.synth.render.cpu import CpuRenderer

    return CpuRenderer(library, camera)


def _cuda_fault(device: str) -> str | None:
    if not importlib.util.find_spec("numba_cuda"):
        return 'it needs an extra: pip install ".[cuda]"'
    try:
        from rgbd_data.synth.render.trial import agrees_with_cpu

        return None if agrees_with_cpu(device) else "it draws a trial scene differently from the CPU"
    except Exception as error:  # drivers and compilers fail in many ways, and each means the same here
        return f"{type(error).__name__}: {error}".splitlines()[0]
