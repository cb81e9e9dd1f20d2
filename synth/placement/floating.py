"""`--placement random`: bodies float in front of the background, clear of each other.

The other placements fall back on this for a photo that shows no level surface.
"""

import math
from collections.abc import Sequence

import numpy as np

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.synth.assets.parts import StablePose
from rgbd_data.synth.placement.placer import Composition, depth_range, place_one_by_one
from rgbd_data.synth.projector import ProjectedScene, random_point
from rgbd_data.synth.settings import Settings

_TRIES = 40


class FloatingPlacer:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __call__(self, scenes: Sequence[ProjectedScene]) -> list[Composition]:
        return [self.place(scene) for scene in scenes]

    def place(self, scene: ProjectedScene) -> Composition:
        return place_one_by_one(scene, self._settings, _Airspace(scene, self._settings).settle, _TRIES)


class _Airspace:
    """The room that is left in front of one background. A body counts as its bounding sphere."""

    def __init__(self, scene: ProjectedScene, settings: Settings) -> None:
        self._rng, self._background, self._settings = scene.rng, scene.background, settings
        self._depth_mm = depth_range(scene, settings)
        self._spheres: list[tuple[list[float], float]] = []

    def settle(self, start: RigidTransform, pose: StablePose, tries: int) -> RigidTransform | None:
        """`start` moved along its ray, or to another ray where that one has no room."""
        radius, aim = pose.radius_mm, start.translation
        for _ in range(tries):
            gap = 2 * radius * self._rng.uniform(*self._settings.z)
            z = min(min(aim[2], self._nearest_mm(aim, radius) - radius) - gap, self._depth_mm[1])
            centre = aim * (z / aim[2])
            apart = all(math.dist(centre, other) > radius + reach for other, reach in self._spheres)
            if apart and z >= max(self._depth_mm[0], 1.5 * radius):
                self._spheres.append((centre.tolist(), radius))
                return RigidTransform.taking(pose.mesh_to_rest.translation, centre, start.rotation)
            aim = random_point(self._rng, self._background, start.translation[2], self._settings)
        return None

    def _nearest_mm(self, aim: np.ndarray, radius: float) -> float:
        """The depth of the nearest background that a sphere on the ray through `aim` could cover."""
        camera = self._background.camera
        u, v = aim[0] / aim[2] * camera.fx + camera.cx, aim[1] / aim[2] * camera.fy + camera.cy
        reach = 1.5 * radius / aim[2] * max(camera.fx, camera.fy) + 1
        rows, columns = (slice(max(int(c - reach), 0), max(int(c + reach) + 2, 0)) for c in (v, u))
        return 1 / float(self._background.inverse_depth[rows, columns].max(initial=1e-12))
