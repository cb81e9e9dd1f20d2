"""Choosing the device to render on."""

import importlib.util
import logging
import re
from random import Random
from typing import Any

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.runtime.devices import gpu_memory, nvidia_driver, usable_cores, visible_gpus
from rgbd_data.synth.assets.build import build_assets
from rgbd_data.synth.backgrounds.procedural import ProceduralBackgrounds
from rgbd_data.synth.render.cpu import CpuRenderer
from rgbd_data.synth.scene import Backdrop, Rendering, Scene
from rgbd_data.synth.settings import Settings

log = logging.getLogger(__name__)

_AGREEMENT = 0.995  # share of pixels; the two devices round differently
# The GPU memory to allow for a worker, and how many keep a GPU busy: with no depth model, and with one.
_GPU_SHARES = {False: (0.6e9, 32), True: (6e9, 8)}
_GPU_GAIN = 2  # rendering is half of a worker's time on the CPU


def workers_per_gpu(gpu_bytes: int, depth_model: bool = False) -> int:
    each_bytes, most = _GPU_SHARES[depth_model]
    return min(max(int(gpu_bytes / each_bytes), 1), most)


def agrees_with_cpu(device: str, side: int = 128, **launch: Any) -> bool:
    from rgbd_data.synth.render.cuda import CudaRenderer

    library, _ = build_assets([])
    camera = Camera.from_field_of_view(55, side, side * 3 // 4)
    background = ProceduralBackgrounds(library, camera, Settings()).draw(Random(1)).at_distance(700)
    bodies, focus_mm = background.scenery, np.array((0.0, 0.0, 700.0))
    props = bodies[bodies["scale"].max(axis=1) < 300]
    size = (camera.height, camera.width)
    backdrop = Backdrop(np.full((*size, 3), 150, np.uint8), np.full(size, 1 / 900, np.float32))
    scenes = [
        Scene(bodies, len(bodies), 0, background.lights, focus_mm),
        Scene(props, len(props), 0, background.lights, focus_mm, backdrop),
    ]
    frames = CudaRenderer(library, camera, device, **launch).render_all(scenes)
    return all(map(_alike, frames, CpuRenderer(library, camera).render_all(scenes), strict=True))


def _alike(a: Rendering, b: Rendering) -> bool:
    same = (a.instance_id == b.instance_id) & (a.silhouettes[0] == b.silhouettes[0])
    same &= np.isclose(a.inverse_depth, b.inverse_depth, rtol=1e-5, atol=0)
    same &= np.abs(a.rgb.astype(int) - b.rgb).max(axis=2) <= 3
    return bool(same.mean() >= _AGREEMENT)


def choose_device(wanted: str, renderer: str) -> str:
    """`cpu`, `cuda` or `cuda:N`. `auto` takes CUDA only if it is faster, and draws a trial as the CPU does.

    The trial also leaves the compiled kernels on disk, where the workers find them.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", wanted):
        raise InputError(f"--device {wanted}: use auto, cpu, cuda or cuda:N")
    if renderer == "pyrender" and not importlib.util.find_spec("pyrender"):
        raise InputError('--renderer pyrender needs an extra: pip install ".[pyrender]"')
    if wanted == "cpu" or renderer == "pyrender":
        return "cpu"
    device = "cuda" if wanted == "auto" else wanted
    if nvidia_driver():
        fault = (_outrun() if wanted == "auto" else None) or _cuda_fault(device)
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


def _outrun() -> str | None:
    """Why the cores alone are faster, if they are."""
    workers, cores = len(visible_gpus()) * workers_per_gpu(gpu_memory()), usable_cores()
    if 0 < _GPU_GAIN * workers < cores:
        return f"it has room for {workers} workers, and {cores} cores alone are faster"
    return None


def _cuda_fault(device: str) -> str | None:
    if not importlib.util.find_spec("numba_cuda"):
        return 'it needs an extra: pip install ".[cuda]"'
    try:
        return None if agrees_with_cpu(device) else "it draws a trial scene differently from the CPU"
    except Exception as error:  # drivers and compilers fail in many ways, and each means the same here
        return f"{type(error).__name__}: {error}".splitlines()[0]
