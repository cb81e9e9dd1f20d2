"""How far an estimated pose lies from a true one: ADD(-S), and BOP's MSSD, MSPD and VSD.

ADD and ADD-S are from Hinterstoisser et al., ACCV 2012, and the others from Hodaň et al., BOP Challenge 2020.
"""

import math
from functools import cached_property
from typing import Any

import numba
import numpy as np

from rgbd_data.dataset.models import PartModel
from rgbd_data.detector.metrics.visibility import PosedFrame, Silhouette
from rgbd_data.geometry.raster import corner_of
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.vectors import transform

VSD_TOLERANCES = np.linspace(0.05, 0.5, 10)  # diameters
_TURNS = math.ceil(math.pi / 0.01)  # about a free axis: BOP moves a vertex by 1% of the diameter at most


class PartErrors:
    """The errors of one part's poses, measured at its vertices. Poses take the CAD frame to the camera's."""

    def __init__(self, model: PartModel) -> None:
        self.model = model
        # In a random order, few symmetries beat the best so far, and the rest are dropped at a vertex or two.
        self._symmetries = np.random.default_rng(0).permutation(model.symmetries.transforms(_TURNS))

    def add_mm(self, estimate: RigidTransform, truth: RigidTransform) -> float:
        """The mean distance that a vertex is off or, for a part with a symmetry, to the nearest vertex."""
        vertices = self.model.vertices
        moved = (estimate.inverse() @ truth).apply(vertices)
        if self.model.symmetries:
            return float(self._tree.query(moved)[0].mean())
        return float(np.linalg.norm(moved - vertices, axis=1).mean())

    def mssd_mm(self, estimate: RigidTransform, truth: RigidTransform) -> float:
        """The largest distance that a vertex is off, under the symmetry that makes it least."""
        return _least_largest(self.model.hull, _matrix(estimate), _matrix(truth) @ self._symmetries, False)

    def mspd_px(self, estimate: RigidTransform, truth: RigidTransform, K: np.ndarray) -> float:
        """The same in the picture."""
        truths = K @ _matrix(truth) @ self._symmetries
        return _least_largest(self.model.vertices, K @ _matrix(estimate), truths, True)

    def vsd(self, estimate: Silhouette, truth: Silhouette, frame: PosedFrame) -> np.ndarray:
        """For each of `VSD_TOLERANCES`, the share of the pixels, visible in either pose, that disagree."""
        true_seen, seen = frame.unhidden(truth), frame.unhidden(estimate)
        _, here, there = np.intersect1d(estimate.pixels, truth.pixels[true_seen], True, return_indices=True)
        seen[here] = True  # the true part does not hide its own estimate
        gaps = np.abs(estimate.distance_mm[here] - truth.distance_mm[true_seen][there])
        agreeing = (gaps < VSD_TOLERANCES[:, None] * self.model.diameter_mm).sum(1)
        return 1 - agreeing / max(seen.sum() + true_seen.sum() - len(here), 1)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.model.vertices)


def _matrix(pose: RigidTransform) -> np.ndarray:
    return np.column_stack([pose.rotation, pose.translation])


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _least_largest(points: np.ndarray, estimate: np.ndarray, truths: np.ndarray, project: bool) -> float:
    """The least, over the (N, 3, 4) `truths`, of the largest gap to where `estimate` takes a point."""
    least = np.inf
    for truth in truths:
        largest = 0.0
        for at in range(len(points)):
            a, b = _place(estimate, points, at, project), _place(truth, points, at, project)
            largest = max(largest, (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)
            if largest >= least:
                break
        least = min(least, largest)
    return math.sqrt(least)


@numba.njit(cache=True, error_model="numpy", inline="always")
def _place(matrix: np.ndarray, points: np.ndarray, at: int, project: bool) -> tuple[float, float, float]:
    x, y, z = transform(matrix, corner_of(points, at))
    return (x / z, y / z, 1.0) if project else (x, y, z)
