"""Holding bodies in the air, in front of the background and clear of each other."""

import math
from random import Random

import numpy as np

from rgbd_data.synth.assets.parts import StablePose
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.projector import Stance, random_point
from rgbd_data.synth.settings import Range, Settings

_TRIES = 40


class Hoverer:
    """Remembers what it has placed on one background. A body is its bounding sphere."""

    def __init__(self, rng: Random, background: Background, settings: Settings, depth_mm: Range) -> None:
        self._rng, self._background, self._settings, self._depth_mm = rng, background, settings, depth_mm
        self._spheres: list[tuple[list[float], float]] = []

    def settle(self, stance: Stance, rest: StablePose, steps: int = _TRIES) -> Stance | None:
        """The stance moved along its ray, or to another ray where that one has no room."""
        radius, aim = rest.radius_mm, stance.base_mm
        for _ in range(steps):
            z = min(aim[2], self._nearest_mm(aim, radius) - radius) - 2 * radius * self._rng.uniform(
                *self._settings.z
            )
            z = min(z, self._depth_mm[1])
            centre = (aim * (z / aim[2])).tolist()
            apart = all(math.dist(centre, other) > radius + reach for other, reach in self._spheres)
            if apart and z >= max(self._depth_mm[0], 1.5 * radius):
                self._spheres.append((centre, radius))
                return Stance(stance.rotation, centre - stance.rotation @ rest.origin_mm)
            aim = random_point(self._rng, self._background, stance.base_mm[2], self._settings)
        return None

    def _nearest_mm(self, aim: np.ndarray, radius: float) -> float:
        """The depth of the nearest background that a sphere on the ray through `aim` could cover."""
        camera = self._background.camera
        u, v = aim[0] / aim[2] * camera.fx + camera.cx, aim[1] / aim[2] * camera.fy + camera.cy
        reach = 1.5 * radius / aim[2] * max(camera.fx, camera.fy) + 1
        rows, columns = (slice(max(int(c - reach), 0), max(int(c + reach) + 2, 0)) for c in (v, u))
        return 1 / float(self._background.inverse_depth[rows, columns].max(initial=1e-12))
