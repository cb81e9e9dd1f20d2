"""Which parts share a picture, and how far away the camera stands.

Each picture is framed for one class in turn, and filled with parts of a like size. So a nut is seen large
even where the job also holds a pipe, and every class gets about as many boxes.
"""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.synth.assets.parts import PartAsset
from rgbd_data.synth.settings import MAX_DISTANCE_MM, Range, Settings

# Shares of the picture's side, and of its area.
_LEAD_SIZE = (0.13, 0.36)
_LARGEST_SIZE = 0.6
_COVERED, _COVERED_BY_HEAP = 0.2, 0.6
_SIZE_RATIO_TYPICAL, _SIZE_RATIO_MOST = 2.2, 5
_DISTRACTORS_AT_LEAST, _PARTS_TO_A_DISTRACTOR = 3, 3  # these set the most in one picture
_FARTHEST_MM = 0.6 * MAX_DISTANCE_MM  # leaves room for parts behind the middle of the picture


def fits_picture(size_mm: float, camera: Camera, distance: Range | None) -> bool:
    """Whether something of this size can be seen whole from the farthest distance allowed."""
    return size_mm <= (distance[1] if distance else _FARTHEST_MM) * min(
        camera.width / camera.fx, camera.height / camera.fy, 1.5
    )


class Framing:
    def __init__(self, assets: Sequence[PartAsset], camera: Camera, settings: Settings) -> None:
        distance = settings.distance
        self._pieces, self._objects, self._distance = assets, settings.objects, distance
        self._covered = _COVERED_BY_HEAP if settings.placement == "heap" else _COVERED
        self.farthest_mm = distance[1] if distance else _FARTHEST_MM
        self._sides_per_mm = math.sqrt(camera.fx * camera.fy / (camera.width * camera.height))  # at z = 1 mm
        _, classes = np.unique([asset.part.label for asset in assets], return_inverse=True)
        self._variants = [np.flatnonzero(classes == label).tolist() for label in range(classes.max() + 1)]
        log_size = np.log([asset.size_mm for asset in assets])
        gap = np.abs(log_size - log_size[:, None]) * (distance is None)
        affinity = np.exp(-0.5 * (gap / math.log(_SIZE_RATIO_TYPICAL)) ** 2) * (
            gap < math.log(_SIZE_RATIO_MOST)
        )
        self._companion_odds = np.cumsum(_balanced(affinity, classes), axis=1).tolist()

    def draw(self, rng: Random, turn: int) -> tuple[list[PartAsset], float]:
        """The parts of the `turn`-th picture of a split, the framed one first, and its distance in mm."""
        lead = rng.choice(self._variants[turn % len(self._variants)])
        count = rng.randint(int(self._objects[0]), int(self._objects[1]))
        chosen = [
            self._pieces[lead],
            *rng.choices(self._pieces, cum_weights=self._companion_odds[lead], k=count - 1),
        ]
        area_mm2 = sum(asset.stable_poses[0].box_mm[0] * asset.stable_poses[0].box_mm[1] for asset in chosen)
        largest_mm = max(asset.size_mm for asset in chosen)
        roomy_mm = self._sides_per_mm * max(largest_mm / _LARGEST_SIZE, math.sqrt(area_mm2 / self._covered))
        if self._distance:
            near, far = self._distance
            return chosen[:count], _log_uniform(rng, min(max(near, 0.7 * roomy_mm), far), far)
        framed_mm = self._sides_per_mm * chosen[0].size_mm / _log_uniform(rng, *_LEAD_SIZE)
        return chosen[:count], min(max(framed_mm, roomy_mm, largest_mm), _FARTHEST_MM)

    def distractors(
        self, rng: Random, assets: Sequence[PartAsset], parts: int, distance_mm: float
    ) -> list[PartAsset]:
        """Some of the user's distractors, to go with so many parts. None is larger than the picture."""
        fitting = [asset for asset in assets if asset.size_mm * self._sides_per_mm <= distance_mm]
        most = max(_DISTRACTORS_AT_LEAST, parts // _PARTS_TO_A_DISTRACTOR)
        return rng.choices(fitting, k=rng.randint(1, most)) if fitting else []


def _balanced(affinity: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The chance of each part (column) beside each framed part (row), scaled until all classes are even."""
    share = 1 / np.bincount(classes)[classes]
    weights = share.copy()
    for _ in range(300):
        totals = np.bincount(classes, weights * ((share / (affinity @ weights)) @ affinity))
        weights /= totals[classes]
    return affinity * weights


def _log_uniform(rng: Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))
