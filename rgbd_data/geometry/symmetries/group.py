"""A part's symmetries as BOP states them: single rigid transforms, and axes that it may turn about freely."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np

from rgbd_data.errors import MALFORMED
from rgbd_data.geometry.rigid import RigidTransform

_DISCRETE, _CONTINUOUS = "symmetries_discrete", "symmetries_continuous"
_RIGID_WITHIN = 0.01  # files round their matrices


class SymmetryAxis(NamedTuple):
    direction: np.ndarray  # (3,), unit length
    point: np.ndarray  # (3,) in mm: any point of the axis


@dataclass(frozen=True, eq=False)
class Symmetries:
    """In the frame of the part's vertices, in mm. If T is a pose of the part, `T @ S` looks the same.

    It is false for a part that has none.
    """

    discrete: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 4)))  # (N, 4, 4), less the identity
    continuous: tuple[SymmetryAxis, ...] = ()

    def __bool__(self) -> bool:
        return bool(len(self.discrete) or self.continuous)

    def transforms(self, steps: int) -> np.ndarray:
        """(N, 4, 4), the identity first: each discrete one, at `steps` even turns about each axis."""
        turns = [np.eye(4)] + [
            about_point(cv2.Rodrigues(direction * (math.tau * step / steps))[0], point)
            for direction, point in self.continuous
            for step in range(1, steps)
        ]
        discrete = np.concatenate([np.eye(4)[None], self.discrete])
        return (np.array(turns) @ discrete[:, None]).reshape(-1, 4, 4)

    def moved(self, old_to_new: RigidTransform) -> Symmetries:
        """The same symmetries in another frame."""
        matrix = _matrix(old_to_new)
        axes = (SymmetryAxis(old_to_new.rotation @ to, old_to_new.apply(at)) for to, at in self.continuous)
        return Symmetries(matrix @ self.discrete @ np.linalg.inv(matrix), tuple(axes))

    def to_bop(self) -> dict[str, Any]:
        """The keys of an entry of `models_info.json`. A kind that the part lacks has no key."""
        axes = [{"axis": to.tolist(), "offset": at.tolist()} for to, at in self.continuous]
        keys = {_DISCRETE: self.discrete.reshape(-1, 16).tolist(), _CONTINUOUS: axes}
        return {key: value for key, value in keys.items() if value}

    @classmethod
    def from_bop(cls, info: Mapping[str, Any]) -> Symmetries:
        """From an entry of `models_info.json`. Raises ValueError if its keys are malformed."""
        try:
            discrete = np.array([np.reshape(one, (4, 4)) for one in info.get(_DISCRETE, ())], float)
            axes = np.array([(one["axis"], one["offset"]) for one in info.get(_CONTINUOUS, ())], float)
            discrete, axes = discrete.reshape(-1, 4, 4), axes.reshape(len(axes), 2, 3)
        except MALFORMED as error:
            raise ValueError(
                f"{_DISCRETE} must list 4 x 4 matrices, and {_CONTINUOUS} an axis and an offset of 3 numbers"
            ) from error
        rotations = discrete[:, :3, :3]
        if not (np.abs(discrete) < 1e30).all() or not np.allclose(
            rotations @ rotations.transpose(0, 2, 1), np.eye(3), atol=_RIGID_WITHIN
        ):
            raise ValueError(f"{_DISCRETE} holds a matrix that is not a rigid transform")
        if not (np.abs(axes) < 1e30).all() or not np.linalg.norm(axes[:, 0], axis=1).all():
            raise ValueError(f"{_CONTINUOUS} holds an axis that has no length, or is not finite")
        return cls(discrete, tuple(SymmetryAxis(_unit(to), at) for to, at in axes))


def about_point(rotation: np.ndarray, point: np.ndarray) -> np.ndarray:
    """(4, 4): the rotation that leaves `point` in its place."""
    return _matrix(RigidTransform.taking(point, point, rotation))


def _matrix(transform: RigidTransform) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = transform.rotation, transform.translation
    return matrix


def _unit(vector: np.ndarray) -> np.ndarray:
    """A unit vector stays the same to the last bit, so that copying a dataset changes no byte."""
    length = np.linalg.norm(vector)
    return vector if math.isclose(length, 1) else vector / length
