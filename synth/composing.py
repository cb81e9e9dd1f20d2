"""From parts and a background to a scene: project them, settle them, and add distractors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from rgbd_data.geometry.rotations import frame_about, rotation_z
from rgbd_data.synth.assets.distractors import random_distractor
from rgbd_data.synth.assets.materials import part_material
from rgbd_data.synth.assets.parts import PartAsset, StablePose
from rgbd_data.synth.assets.shapes import SHAPES
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.backgrounds.settling import Settler
from rgbd_data.synth.cad.part import Part
from rgbd_data.synth.placement.floating import Hoverer
from rgbd_data.synth.placement.heap import Heaper
from rgbd_data.synth.projector import Projection, Stance, project, random_point
from rgbd_data.synth.scene import BODY, Scene
from rgbd_data.synth.settings import MAX_DISTANCE_MM, Range, Settings

_DISTRACTORS = (4, 14)
_DISTRACTOR_SIZE = (0.06, 0.22)  # of the picture's side
_NARROWEST_RANGE = 1.1  # on a slanted support, only a line lies at one exact distance


@dataclass(frozen=True)
class Composition:
    movable: np.ndarray  # BODY records: the parts, then distractors
    parts: list[Part]
    background: Background

    def scene(self) -> Scene:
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


@dataclass(frozen=True)
class ProjectedScene:
    """Parts as the projector leaves them, on a background at its final scale."""

    background: Background
    projections: list[Projection]
    distance_mm: float


def draft(
    rng: Random, assets: Sequence[PartAsset], background: Background, distance_mm: float, settings: Settings
) -> ProjectedScene:
    largest_first = sorted(assets, key=lambda asset: -asset.size_mm)
    scale = distance_mm
    if assets and _floats(background, settings):  # the background stands behind the parts
        scale += largest_first[0].size_mm * (0.5 + settings.z[1])
    background = background.at_distance(scale)
    return ProjectedScene(
        background, [project(rng, asset, background, scale, settings) for asset in largest_first], distance_mm
    )


def settle(rng: Random, draft: ProjectedScene, settings: Settings) -> Composition:
    """Parts that find no room are left out."""
    background, depth_mm = draft.background, _depth_range(draft.distance_mm, settings.distance)
    if settings.placement == "heap" and not _floats(background, settings):
        heaper = Heaper(rng, background, depth_mm)
        falling = rng.sample(draft.projections, len(draft.projections))
        placed = [(p.asset.part, _part_body(rng, p, stance)) for p in falling if (stance := heaper.drop(p))]
        return Composition(
            np.array([body for _, body in placed], BODY), [part for part, _ in placed], background
        )

    placer: Settler | Hoverer = (
        Hoverer(rng, background, settings, depth_mm)
        if _floats(background, settings)
        else Settler(background, len(draft.projections) + _DISTRACTORS[1], settings.x, settings.y, depth_mm)
    )
    placed = [
        (p.asset.part, _part_body(rng, p, stance))
        for p in draft.projections
        if (stance := placer.settle(p.stance, p.rest))
    ]
    count = rng.randint(*_DISTRACTORS)
    distractors = (_distractor(rng, placer, draft, settings) for _ in range(count))
    movable = np.array([*(body for _, body in placed), *filter(None, distractors)], BODY)
    return Composition(movable, [part for part, _ in placed], background)


def _floats(background: Background, settings: Settings) -> bool:
    return settings.placement == "random" or not len(background.planes)


def _depth_range(distance_mm: float, wanted: Range | None) -> Range:
    if wanted is None:
        return distance_mm / 2, min(1.6 * distance_mm, MAX_DISTANCE_MM)
    slack = math.sqrt(max(_NARROWEST_RANGE * wanted[0] / wanted[1], 1))
    return wanted[0] / slack, wanted[1] * slack


def _part_body(rng: Random, projection: Projection, stance: Stance) -> tuple[Any, ...]:
    asset, (rotation, position) = projection.asset, stance.body_pose(projection.rest)
    material = part_material(rng, asset.part.material, asset.texture, asset.size_mm)
    return asset.shape, rotation, (1, 1, 1), position, True, material


def _distractor(
    rng: Random, placer: Settler | Hoverer, draft: ProjectedScene, settings: Settings
) -> tuple[Any, ...] | None:
    background, distance_mm, camera = draft.background, draft.distance_mm, draft.background.camera
    side_mm = distance_mm * math.sqrt(camera.width * camera.height / (camera.fx * camera.fy))
    size_mm = side_mm * rng.uniform(*_DISTRACTOR_SIZE)
    shape, extents, material = random_distractor(rng, size_mm, [p.asset for p in draft.projections])
    tilt = rng.uniform(0, math.pi) if isinstance(placer, Hoverer) else 0
    rotation = rotation_z(tilt) @ frame_about(background.up) @ rotation_z(rng.uniform(0, 2 * math.pi))
    start = Stance(rotation, random_point(rng, background, distance_mm, settings))
    rest = StablePose(np.eye(3), np.array((0, 0, extents[2] / 2)), np.array(extents))
    if (stance := placer.settle(start, rest, steps=30)) is None:
        return None
    rotation, position = stance.body_pose(rest)
    return SHAPES[shape], rotation, extents, position, True, material
