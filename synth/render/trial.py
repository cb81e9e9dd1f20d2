"""A small scene on which CUDA must match the CPU before a job trusts it."""

from random import Random
from typing import Any

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.synth.backgrounds.procedural import ProceduralBackgrounds
from rgbd_data.synth.render.cpu import CpuRenderer
from rgbd_data.synth.render.cuda import CudaRenderer
from rgbd_data.synth.scene import Backdrop, Frame, Scene
from rgbd_data.synth.stock import take_stock

_AGREEMENT = 0.995  # share of pixels; the two devices round differently


def agrees_with_cpu(device: str, side: int = 128, **launch: Any) -> bool:
    library, _ = take_stock([])
    camera = Camera.from_field_of_view(55, side, side * 3 // 4)
    background = ProceduralBackgrounds(library, camera, None).draw(Random(1)).at_distance(700)
    bodies, focus_mm = background.scenery, np.array((0.0, 0.0, 700.0))
    props = bodies[bodies["scale"].max(axis=1) < 300]
    size = (camera.height, camera.width)
    backdrop = Backdrop(np.full((*size, 3), 150, np.uint8), np.full(size, 1 / 900, np.float32))
    scenes = [
        Scene(bodies, len(bodies), 0, background.lights, focus_mm),
        Scene(props, len(props), 0, background.lights, focus_mm, backdrop),
    ]
    frames = CudaRenderer(library, camera, device, **launch).render_all(scenes)
    return all(map(_alike, frames, CpuRenderer(library, camera).render_all(scenes)))


def _alike(a: Frame, b: Frame) -> bool:
    same = (a.owner == b.owner) & (a.silhouettes[0] == b.silhouettes[0])
    same &= np.isclose(a.inverse_depth, b.inverse_depth, rtol=1e-5, atol=0)
    same &= np.abs(a.rgb.astype(int) - b.rgb).max(axis=2) <= 3
    return bool(same.mean() >= _AGREEMENT)
