"""Rigid transforms between the frames that a part passes through.

| Frame | Origin | Axes |
|---|---|---|
| `cad` | the CAD file's, with lengths scaled to mm | the file's |
| `mesh` | the middle of the part's bounding box | the file's |
| `rest` | under the middle of the footprint of a stable pose | z up, x and y along the footprint's sides |
| `camera` | the optical centre | OpenCV's: x right, y down, z forward |

A transform is named for its two frames, and `rest_to_camera @ mesh_to_rest` is `mesh_to_camera`.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class RigidTransform:
    """Takes a point p to `rotation @ p + translation`."""

    rotation: np.ndarray  # (3, 3)
    translation: np.ndarray  # (3,) in mm

    @classmethod
    def taking(cls, point: np.ndarray, target: np.ndarray, rotation: np.ndarray) -> RigidTransform:
        """The transform with this rotation that takes `point` to `target`."""
        return cls(rotation, target - rotation @ point)

    def __matmul__(self, first: RigidTransform) -> RigidTransform:
        return RigidTransform(
            self.rotation @ first.rotation, self.rotation @ first.translation + self.translation
        )

    def inverse(self) -> RigidTransform:
        return RigidTransform(self.rotation.T, -(self.translation @ self.rotation))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Transform (..., 3) points."""
        return points @ self.rotation.T + self.translation
