"""Industrial scenes with exact depth, which never repeat."""

import math
from random import Random

import numba
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import rotation_z, up_at
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.assets.lights import random_lights
from rgbd_data.synth.backgrounds.background import Background, preview_camera
from rgbd_data.synth.backgrounds.layouts import BINS, LAYOUTS, Layout
from rgbd_data.synth.render.cpu import CpuRenderer
from rgbd_data.synth.scene import Scene, scaled
from rgbd_data.synth.settings import Settings

_ELEVATION, _OVERHEAD = (25, 85), (78, 90)
_AHEAD = np.array((0.0, 0.0, 1.0))


class ProceduralBackgrounds:
    def __init__(self, library: Library, camera: Camera, settings: Settings) -> None:
        """For a heap, every scene is a bin, seen from overhead unless the settings say otherwise."""
        bins, self._jitter = settings.placement == "heap", settings.jitter
        self._layouts = BINS if bins else LAYOUTS
        self._elevation = settings.elevation or (_OVERHEAD if bins else _ELEVATION)
        self._renderer = CpuRenderer(library, preview_camera(camera), draft=True)
        self._rays = self._renderer.camera.rays()
        self._distance = math.sqrt(camera.fx * camera.fy / (camera.width * camera.height))

    def draw(self, rng: Random) -> Background:
        layout = Layout(rng)
        rng.choice(self._layouts)(layout)
        layout.room(radius=4 + 2 * self._distance)
        to_camera = self._viewpoint(rng)
        up = to_camera[:, 2].copy()
        scenery = scaled(layout.seen(RigidTransform(to_camera, _AHEAD * self._distance)), 1 / self._distance)
        lights = random_lights(rng, up)
        preview = self._renderer.render(Scene(scenery, 0, len(scenery), lights, _AHEAD))

        # Bodies whose tops are level with each other, such as a bench and its mats, are one support.
        rows: dict[float, int] = {}
        plane_of = np.array([-1 if math.isnan(z) else rows.setdefault(z, len(rows)) for z in layout.levels])
        planes = np.array([(*up, -up[2] - z / self._distance) for z in rows])
        support = _tops(preview.instance_id, preview.inverse_depth, self._rays, plane_of, planes)
        return Background(
            self._renderer.camera, preview.rgb, preview.inverse_depth, support, planes, up, lights, scenery
        )

    def _viewpoint(self, rng: Random) -> np.ndarray:
        """The rotation from the layout to the camera."""
        up, right = up_at(math.radians(rng.uniform(*self._elevation))), (1, 0, 0)
        level = np.column_stack([right, (0, up[2], -up[1]), up])
        roll = rng.gauss(0, 0.08) if self._jitter is None else math.radians(self._jitter) * rng.uniform(-1, 1)
        return rotation_z(roll) @ level @ rotation_z(rng.uniform(-0.8, 0.8))


@numba.njit(cache=True)
def _tops(
    instance_id: np.ndarray,
    inverse_depth: np.ndarray,
    rays: np.ndarray,
    plane_of: np.ndarray,
    planes: np.ndarray,
) -> np.ndarray:
    """The plane of each pixel that shows the top of a support, and not its side."""
    support = np.full(instance_id.shape, -1, np.int16)
    for y in range(instance_id.shape[0]):
        for x in range(instance_id.shape[1]):
            k = plane_of[instance_id[y, x]] if instance_id[y, x] >= 0 else -1
            if k >= 0:
                slope = planes[k, 0] * rays[y, x, 0] + planes[k, 1] * rays[y, x, 1] + planes[k, 2]
                if abs(slope / inverse_depth[y, x] + planes[k, 3]) < 5e-4:
                    support[y, x] = k
    return support
