"""The interface of a placement, its result, and what the placements share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import frame_about, rotation_z
from rgbd_data.sample import MATERIALS
from rgbd_data.synth.assets.distractors import random_distractor
from rgbd_data.synth.assets.materials import part_material
from rgbd_data.synth.assets.parts import StablePose
from rgbd_data.synth.assets.shapes import SHAPES
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.cad.part import Part
from rgbd_data.synth.projector import ProjectedScene, Projection, random_point
from rgbd_data.synth.scene import BODY, Body, Scene
from rgbd_data.synth.settings import MAX_DISTANCE_MM, Range, Settings

DISTRACTORS = (4, 14)  # that try for a place in one scene
_DISTRACTOR_SIZE = (0.06, 0.22)  # of the picture's side
_DISTRACTOR_TRIES = 30
_NARROWEST_RANGE = 1.1  # on a slanted support, only a line lies at one exact distance

# Takes a first `rest_to_camera`, a stable pose and a number of tries. Gives the final one, if there is room.
Settle = Callable[[RigidTransform, StablePose, int], RigidTransform | None]


@dataclass(frozen=True)
class Composition:
    """A scene with everything in its final place."""

    movable: np.ndarray  # BODY records: the parts, then distractors
    parts: list[Part]
    background: Background

    @classmethod
    def of(
        cls, background: Background, placed: Sequence[tuple[Part, Body]], distractors: Sequence[Body] = ()
    ) -> Composition:
        movable = np.array([*(body for _, body in placed), *distractors], BODY)
        return cls(movable, [part for part, _ in placed], background)

    def materials(self) -> list[str]:
        """The material of each body, in the order of `scene().bodies`."""
        kinds = (bodies["material"]["kind"].tolist() for bodies in (self.movable, self.background.scenery))
        return [MATERIALS[kind] for each in kinds for kind in each]

    def scene(self) -> Scene:
        """What the renderer takes."""
        background, movable = self.background, self.movable
        bodies = np.empty(len(movable) + len(background.scenery), BODY)
        bodies[: len(movable)], bodies[len(movable) :] = movable, background.scenery
        focus_mm = movable["position"].mean(axis=0) if len(movable) else np.array((0, 0, background.scale))
        return Scene(
            bodies,
            len(self.parts),
            len(background.scenery),
            background.lights,
            focus_mm,
            background.backdrop(),
        )


class Placer(Protocol):
    def __call__(self, scenes: Sequence[ProjectedScene]) -> list[Composition]:
        """Place all that belongs in each scene. Parts that find no room are left out.

        Scenes come in a batch, so that a network can take them at once.
        """


def depth_range(scene: ProjectedScene, settings: Settings) -> Range:
    """The depths, in mm, between which the centres of the parts must lie."""
    if scene.background.true_distance_mm:  # the cell bounds them
        return scene.distance_mm / 4, min(4 * scene.distance_mm, MAX_DISTANCE_MM)
    if settings.distance is None:
        return scene.distance_mm / 2, min(1.6 * scene.distance_mm, MAX_DISTANCE_MM)
    near, far = settings.distance
    slack = math.sqrt(max(_NARROWEST_RANGE * near / far, 1))
    return near / slack, far * slack


def placed_part(
    scene: ProjectedScene, projection: Projection, mesh_to_camera: RigidTransform
) -> tuple[Part, Body]:
    """The part, and its body with a material drawn for it."""
    asset = projection.asset
    material = part_material(scene.rng, asset)
    return asset.part, Body.at(mesh_to_camera, asset.shape, material)


def place_one_by_one(scene: ProjectedScene, settings: Settings, settle: Settle, tries: int) -> Composition:
    """Settle each part, the largest first, and then distractors in the room that is left."""
    placed, unlabelled = (
        [
            placed_part(scene, projection, rest_to_camera @ projection.stable_pose.mesh_to_rest)
            for projection in projections
            if (rest_to_camera := settle(projection.rest_to_camera, projection.stable_pose, tries))
        ]
        for projections in (scene.projections, scene.distractors)
    )
    props = [_distractor(scene, settings, settle) for _ in range(scene.rng.randint(*DISTRACTORS))]
    return Composition.of(scene.background, placed, [*(body for _, body in unlabelled), *filter(None, props)])


def _distractor(scene: ProjectedScene, settings: Settings, settle: Settle) -> Body | None:
    rng, background, camera = scene.rng, scene.background, scene.background.camera
    side_mm = scene.distance_mm * math.sqrt(camera.width * camera.height / (camera.fx * camera.fy))
    size_mm = side_mm * rng.uniform(*_DISTRACTOR_SIZE)
    prop = random_distractor(rng, size_mm, [projection.asset for projection in scene.projections])
    tilt = rng.uniform(0, math.pi) if scene.floating else 0
    rotation = rotation_z(tilt) @ frame_about(background.up) @ rotation_z(rng.uniform(0, 2 * math.pi))
    start = RigidTransform(rotation, random_point(rng, background, scene.distance_mm, settings))
    pose = StablePose.of_box(prop.extents)
    if (rest_to_camera := settle(start, pose, _DISTRACTOR_TRIES)) is None:
        return None
    return Body.at(rest_to_camera @ pose.mesh_to_rest, SHAPES[prop.shape], prop.material, prop.extents)
