"""Applying ST-GAN's warp to a pose. Warping pixels, as the original does, would falsify pose and depth."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import rotation_about
from rgbd_data.runtime.files import replacing
from rgbd_data.synth.projector import ProjectedScene, Projection
from rgbd_data.synth.stgan.crops import REACH, take_crops
from rgbd_data.synth.stgan.networks import WarpGenerator
from rgbd_data.synth.stgan.warp import homography, motion
from rgbd_data.synth.stgan.weights import FORMAT, METADATA_KEY, read_description, unusable


class Compositor:
    def __init__(self, generator: WarpGenerator) -> None:
        self.generator = generator

    @classmethod
    def load(cls, path: Path) -> "Compositor":
        generator = WarpGenerator(read_description(path)["stages"])
        try:
            generator.load_state_dict(safetensors.torch.load_file(path))
        except RuntimeError as error:
            raise unusable(path, "its layers are those of another network") from error
        if not all(weight.isfinite().all() for weight in generator.parameters()):
            raise unusable(path, "some weights are not numbers")
        return cls(generator.to(memory_format=torch.channels_last))

    def save(self, path: Path, description: dict[str, Any]) -> None:
        description = {"format": FORMAT, "stages": len(self.generator.stages)} | description
        weights = {name: weight.contiguous() for name, weight in self.generator.state_dict().items()}
        with replacing(path) as file:
            file.write(safetensors.torch.save(weights, {METADATA_KEY: json.dumps(description)}))

    @torch.inference_mode()
    def correct(self, scenes: Sequence[ProjectedScene]) -> list[ProjectedScene]:
        """Move every part of the scenes by its warp, in one batch."""
        if not any(scene.projections for scene in scenes):
            return list(scenes)
        crops = zip(*(take_crops(scene.projections, scene.background) for scene in scenes), strict=True)
        p, _ = self.generator(*(torch.from_numpy(np.concatenate(arrays)) for arrays in crops))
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
