"""Applying ST-GAN's warp to a pose. Warping pixels, as the original does, would falsify pose and depth."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import rotation_about
from rgbd_data.synth.projector import ProjectedScene, Projection
from rgbd_data.synth.stgan.crops import REACH, take_crops
from rgbd_data.synth.stgan.generator import StageWeights, predict_warp
from rgbd_data.synth.stgan.warp import homography, motion
from rgbd_data.synth.stgan.weights import read_weights

_CROPS_AT_ONCE = 16  # more would spill out of the cache


class Compositor:
    def __init__(self, stages: Sequence[StageWeights]) -> None:
        self.stages = stages

    @classmethod
    def load(cls, path: Path) -> Compositor:
        return cls(read_weights(path))

    def correct(self, scenes: Sequence[ProjectedScene]) -> list[ProjectedScene]:
        """Move every part of the scenes by its warp."""
        if not any(scene.projections for scene in scenes):
            return list(scenes)
        crops = zip(*(take_crops(scene.projections, scene.background) for scene in scenes), strict=True)
        inputs = [np.concatenate(arrays) for arrays in crops]
        batches = (
            [array[first : first + _CROPS_AT_ONCE] for array in inputs]
            for first in range(0, len(inputs[0]), _CROPS_AT_ONCE)
        )
        p = np.concatenate([predict_warp(self.stages, *batch)[0] for batch in batches])
        moves = zip(*(values.tolist() for values in motion(homography(p))), strict=True)
        return [
            dataclasses.replace(scene, projections=[_moved(part, *next(moves)) for part in scene.projections])
            for scene in scenes
        ]


def _moved(projection: Projection, shift: list[float], angle: float, growth: float) -> Projection:
    """The warp gives the place in the picture, the turn about the ray, and the distance.

    Settling then replaces the distance, wherever the ray meets a support.
    """
    first, reach_mm = projection.rest_to_camera, REACH * projection.asset.size_mm
    base_mm = (first.translation + np.array((*shift, 0)) * reach_mm) / min(max(growth, 0.5), 2)
    rotation = rotation_about(first.translation, angle) @ first.rotation
    return dataclasses.replace(projection, rest_to_camera=RigidTransform(rotation, base_mm))
