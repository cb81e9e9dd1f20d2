"""A background: its preview, support planes, lights and scenery."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple, Protocol

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import rotation_about
from rgbd_data.synth.assets.bins import PlacedBin
from rgbd_data.synth.assets.parts import PartAsset
from rgbd_data.synth.backgrounds.floor import RAISED
from rgbd_data.synth.scene import Backdrop, Lights, scaled

_PREVIEW_PX = 96
_USUAL_JITTER_DEGREES = 1


def preview_camera(camera: Camera) -> Camera:
    """The camera at the low resolution that placement works in."""
    shrink = min(_PREVIEW_PX / (camera.width * camera.height) ** 0.5, 1)
    return camera.resized(max(round(camera.width * shrink), 8), max(round(camera.height * shrink), 8))


def camera_jitter(rng: Random, degrees: float | None) -> np.ndarray:
    """The rotation of a fixed camera that is off by up to `degrees` about each of its axes."""
    limit = math.radians(_USUAL_JITTER_DEGREES if degrees is None else degrees)
    tilt, pan, roll = (rotation_about(axis, rng.uniform(-limit, limit)) for axis in np.eye(3))
    return tilt @ pan @ roll


class Floor(NamedTuple):
    """The part of the main support that a heap may cover."""

    mask: np.ndarray  # (rows, columns) bool
    to_mask: np.ndarray  # (3, 4): takes a point on the floor, in the camera frame, to (column w, row w, w)
    points: np.ndarray  # (N, 3), spread over it


@dataclass(frozen=True)
class Background:
    """A background whose main support starts at a depth of about 1; `at_distance` scales it to mm."""

    camera: Camera  # of the three previews
    rgb: np.ndarray  # (h, w, 3) uint8
    inverse_depth: np.ndarray  # (h, w) float32; 0 where unknown
    support: np.ndarray  # (h, w) int16: the row of `planes` that a part can rest on here, or -1
    planes: np.ndarray  # (k, 4): n . p + d = 0, with the unit normal n pointing up
    up: np.ndarray  # (3,)
    lights: Lights
    scenery: np.ndarray  # BODY records
    cut_backdrop: Callable[[float], Backdrop] | None = None  # at full size and a `scale`; it is costly
    scale: float = 1
    metric: bool = True  # False where depth was estimated from a photo
    true_distance_mm: float | None = None  # the only scale that it may take, if it is the user's own cell
    bin: PlacedBin | None = None  # in mm at any `scale`

    def at_distance(self, distance_mm: float) -> Background:
        """Scaled about the camera, which leaves the picture unchanged."""
        return dataclasses.replace(
            self,
            inverse_depth=self.inverse_depth / np.float32(distance_mm),
            planes=self.planes * (1, 1, 1, distance_mm),
            scenery=scaled(self.scenery, distance_mm),
            scale=distance_mm,
        )

    def floor(self) -> Floor:
        """All of a `--bin`'s floor, seen or not. Otherwise what the picture shows of the main support."""
        if self.bin:
            bin, bin_to_camera = self.bin
            to_bin = bin_to_camera.inverse()
            matrix = np.vstack([np.column_stack([to_bin.rotation, to_bin.translation]), (0, 0, 0, 1)])
            return Floor(bin.floor, bin.to_cell @ matrix, bin_to_camera.apply(bin.floor_points()))
        mask, normal, offset = self.support == 0, self.planes[0, :3], self.planes[0, 3]
        rays = self.camera.rays()[mask].astype(np.float64)
        to_mask = np.column_stack([self.camera.K, np.zeros(3)])
        return Floor(mask, to_mask, rays * (-offset / (rays @ normal))[:, None])

    def has_room(self, asset: PartAsset, mesh_to_camera: RigidTransform) -> bool:
        """Whether a part keeps inside the user's bin, or in front of and below what their frame shows."""
        if not self.true_distance_mm:
            return True
        points = mesh_to_camera.apply(np.vstack([asset.part.levels[-1].vertices, asset.surface_mm[:1000]]))
        if points[:, 2].min() <= 0:
            return False
        if self.bin:
            return self.bin.holds(points)
        if (points @ self.planes[0, :3]).min() + self.planes[0, 3] > self._rim_mm:
            return False
        last = np.subtract(self.camera.size, 1)
        columns, rows = np.clip(np.rint(self.camera.project(points)), 0, last).astype(int).T
        return bool((self.inverse_depth[rows, columns] * points[:, 2]).max() < 1 + RAISED)

    @cached_property
    def _rim_mm(self) -> float:
        """The height of the tallest things around the main support; infinite on a bare table."""
        known = self.inverse_depth > 0
        heights = (
            self.camera.rays()[known] @ self.planes[0, :3] / self.inverse_depth[known] + self.planes[0, 3]
        )
        rim_mm = float(np.quantile(heights, 0.995))
        return rim_mm if rim_mm > RAISED * self.scale else math.inf

    def backdrop(self) -> Backdrop | None:
        return self.cut_backdrop(self.scale) if self.cut_backdrop else None


class Backgrounds(Protocol):
    """An endless supply of backgrounds."""

    def draw(self, rng: Random) -> Background: ...
