"""A background: its preview, support planes, lights and scenery."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Protocol

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.synth.scene import Backdrop, Lights, scaled

_PREVIEW_PX = 96


def preview_camera(camera: Camera) -> Camera:
    """The camera at the low resolution that placement works in."""
    shrink = min(_PREVIEW_PX / (camera.width * camera.height) ** 0.5, 1)
    return camera.resized(max(round(camera.width * shrink), 8), max(round(camera.height * shrink), 8))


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

    def at_distance(self, distance_mm: float) -> Background:
        """Scaled about the camera, which leaves the picture unchanged."""
        return dataclasses.replace(
            self,
            inverse_depth=self.inverse_depth / np.float32(distance_mm),
            planes=self.planes * (1, 1, 1, distance_mm),
            scenery=scaled(self.scenery, distance_mm),
            scale=distance_mm,
        )

    def backdrop(self) -> Backdrop | None:
        return self.cut_backdrop(self.scale) if self.cut_backdrop else None


class Backgrounds(Protocol):
    """An endless supply of backgrounds."""

    def draw(self, rng: Random) -> Background: ...
