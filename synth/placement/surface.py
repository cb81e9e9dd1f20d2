"""`--placement surface`: each part rests on a level surface, at the free spot nearest to its first pose."""

from collections.abc import Sequence
from dataclasses import replace

from rgbd_data.geometry.rotations import frame_about, rotation_z
from rgbd_data.synth.backgrounds.settling import SEARCH_STEPS, FreeSpace
from rgbd_data.synth.placement.floating import FloatingPlacer
from rgbd_data.synth.placement.placer import DISTRACTORS, Composition, depth_range, place_one_by_one
from rgbd_data.synth.projector import ProjectedScene
from rgbd_data.synth.settings import Settings


class SurfacePlacer:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._floating = settings, FloatingPlacer(settings)

    def __call__(self, scenes: Sequence[ProjectedScene]) -> list[Composition]:
        return [self._floating.place(scene) if scene.floating else self.place(scene) for scene in scenes]

    def place(self, scene: ProjectedScene) -> Composition:
        settings, capacity = self._settings, len(scene.projections) + len(scene.distractors) + DISTRACTORS[1]
        space = FreeSpace(scene.background, capacity, settings.x, settings.y, depth_range(scene, settings))
        # Levelling a rolled part would turn some of its roll into azimuth, so each starts level.
        level = frame_about(scene.background.up)
        parts, distractors = (
            [
                replace(p, rest_to_camera=replace(p.rest_to_camera, rotation=level @ rotation_z(p.azimuth)))
                for p in projections
            ]
            for projections in (scene.projections, scene.distractors)
        )
        scene = replace(scene, projections=parts, distractors=distractors)
        return place_one_by_one(scene, settings, space.settle, SEARCH_STEPS)
