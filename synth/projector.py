"""The foreground projector: each part's first pose, drawn from the ranges in the settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import frame_about, rotation_about, rotation_z, up_at
from rgbd_data.synth.assets.parts import PartAsset, StablePose
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.settings import Settings

_RIGHT, _DOWN = np.eye(3)[:2]


@dataclass(frozen=True)
class Projection:
    """A part in a stable pose before the camera, not yet placed."""

    asset: PartAsset
    stable_pose: StablePose
    rest_to_camera: RigidTransform
    azimuth: float  # in radians, before roll, pitch and yaw

    @property
    def mesh_to_camera(self) -> RigidTransform:
        return self.rest_to_camera @ self.stable_pose.mesh_to_rest


@dataclass(frozen=True)
class ProjectedScene:
    """The projector's output, which a `Placer` takes. The background is at its final scale."""

    background: Background
    projections: list[Projection]  # largest part first
    distance_mm: float
    floating: bool  # the parts are to float, by choice or for want of a support
    rng: Random  # the sample's random stream, which placement goes on with
    distractors: Sequence[Projection] = ()  # of the user's CAD files


def project_scene(
    rng: Random,
    assets: Sequence[PartAsset],
    background: Background,
    distance_mm: float,
    settings: Settings,
    distractors: Sequence[PartAsset] = (),
) -> ProjectedScene:
    largest_first = sorted(assets, key=lambda asset: -asset.size_mm)
    floating, scale = settings.placement == "random" or not len(background.planes), distance_mm
    if assets and floating:  # the background stands behind the parts
        scale += largest_first[0].size_mm * (0.5 + settings.z[1])
    background = background.at_distance(scale)
    projections = [project(rng, asset, background, scale, settings) for asset in largest_first]
    unlabelled = [project(rng, asset, background, scale, settings) for asset in distractors]
    return ProjectedScene(background, projections, distance_mm, floating, rng, unlabelled)


def project(
    rng: Random, asset: PartAsset, background: Background, distance_mm: float, settings: Settings
) -> Projection:
    """A stable pose seen from the background's elevation, then turned by roll, pitch and yaw.

    It takes no notice of what the background holds at that place; placement does.
    """
    dropped = settings.placement == "heap"
    chances = asset.part.rest_probability if dropped else asset.part.set_down_probability
    (stable_pose,) = rng.choices(asset.stable_poses, chances.tolist())
    azimuth, roll, pitch, yaw = (
        math.radians(rng.uniform(*span))
        for span in (settings.azimuth, settings.roll, settings.pitch, settings.yaw)
    )
    base_mm = random_point(rng, background, distance_mm, settings)
    rotation = frame_about(up_at(math.asin(-background.up[2]))) @ rotation_z(azimuth)
    if roll or pitch or yaw:
        rotation = (
            rotation_about(base_mm, roll)
            @ rotation_about(_RIGHT, pitch)
            @ rotation_about(_DOWN, yaw)
            @ rotation
        )
    return Projection(asset, stable_pose, RigidTransform(rotation, base_mm), azimuth)


def random_point(rng: Random, background: Background, distance_mm: float, settings: Settings) -> np.ndarray:
    """A point behind a random pixel: on the background, unless that is far from `distance_mm`."""
    camera = background.camera
    u, v = rng.uniform(*settings.x) * (camera.width - 1), rng.uniform(*settings.y) * (camera.height - 1)
    inverse_depth = float(background.inverse_depth[round(v), round(u)]) or 1 / distance_mm
    return back_project(camera, u, v, min(max(1 / inverse_depth, 0.6 * distance_mm), 1.7 * distance_mm))


def back_project(camera: Camera, u: float, v: float, z: float) -> np.ndarray:
    return np.array(((u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z, z))
