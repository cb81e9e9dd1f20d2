"""The foreground projector: a part's first pose, from azimuth, elevation, distance and six freedoms."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.rotations import frame_about, rotation_about, rotation_z, up_at
from rgbd_data.synth.assets.parts import PartAsset, StablePose
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.settings import Settings

_RIGHT, _DOWN = np.eye(3)[:2]


@dataclass(frozen=True)
class Stance:
    """Where a resting pose's frame stands before the camera."""

    rotation: np.ndarray  # (3, 3); the third column is the part's up
    base_mm: np.ndarray  # (3,)

    def body_pose(self, rest: StablePose) -> tuple[np.ndarray, np.ndarray]:
        """The rotation and the position of the body."""
        return self.rotation @ rest.rotation, self.rotation @ rest.origin_mm + self.base_mm


@dataclass(frozen=True)
class Projection:
    asset: PartAsset
    rest: StablePose
    stance: Stance


def project(
    rng: Random, asset: PartAsset, background: Background, distance_mm: float, settings: Settings
) -> Projection:
    """A stable pose seen from the background's elevation, then turned by roll, pitch and yaw.

    It takes no notice of what the background holds at that place; placement does.
    """
    dropped = settings.placement == "heap"
    chances = list(asset.part.rest_probability) if dropped else asset.set_down_chances
    (rest,) = rng.choices(asset.rests, chances)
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
    return Projection(asset, rest, Stance(rotation, base_mm))


def random_point(rng: Random, background: Background, distance_mm: float, settings: Settings) -> np.ndarray:
    """A point behind a random pixel: on the background, unless that is far from `distance_mm`."""
    camera = background.camera
    u, v = rng.uniform(*settings.x) * (camera.width - 1), rng.uniform(*settings.y) * (camera.height - 1)
    inverse_depth = float(background.inverse_depth[round(v), round(u)]) or 1 / distance_mm
    return back_project(camera, u, v, min(max(1 / inverse_depth, 0.6 * distance_mm), 1.7 * distance_mm))


def back_project(camera: Camera, u: float, v: float, z: float) -> np.ndarray:
    return np.array(((u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z, z))
