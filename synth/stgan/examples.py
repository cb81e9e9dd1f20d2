"""Training examples: parts that rest in stable poses, and the same parts perturbed."""

import dataclasses
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.synth.assets.parts import PartAsset
from rgbd_data.synth.backgrounds.background import Backgrounds
from rgbd_data.synth.backgrounds.settling import footing
from rgbd_data.synth.framing import Framing
from rgbd_data.synth.projector import ProjectedScene, project_scene
from rgbd_data.synth.settings import Settings
from rgbd_data.synth.stgan.crops import SIDE, take_crops
from rgbd_data.synth.stgan.generator import foreground
from rgbd_data.synth.stgan.warp import homography, motion, translation, warp

_WIDE = 56  # side of a stored background, which leaves room to shift the window
_POOL = 3000
_USES = 4  # of each resting part, with a new perturbation each time
_SHIFT, _TURN, _DISTORTION = 0.4, 0.33, 0.03  # deviations of a perturbation, in sl(3)
_JITTER = 0.07  # a crop pixel, so that resampling blurs the real and the fake alike
_ELBOW_ROOM = 0.3  # around a real example, in part sizes: one at the very brink teaches a network to fall off
_BARREN_SCENES = 500


class SceneStream:
    """An endless, seeded run of backgrounds with parts as the projector leaves them."""

    def __init__(
        self, camera: Camera, assets: Sequence[PartAsset], backgrounds: Backgrounds, seed: str
    ) -> None:
        self._settings, self._backgrounds, self._rng = Settings(), backgrounds, Random(seed)
        self._framing = Framing(assets, camera, self._settings)

    def draw(self) -> ProjectedScene:
        assets, distance_mm = self._framing.draw(self._rng, self._rng.randrange(1 << 30))
        return project_scene(
            self._rng, assets, self._backgrounds.draw(self._rng), distance_mm, self._settings
        )


class WarpBatch(NamedTuple):
    wide: Tensor  # the background about the true place
    silhouette: Tensor
    up: Tensor
    window: Tensor  # (N, 2): the perturbed place, on which the generator's crop is centred
    start: Tensor  # the rest of the perturbation, as a homography
    remedy: Tensor  # the p that undoes both

    def inputs(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self._background(self.window), self.silhouette, self.up, self.start

    def composites(self, p: Tensor) -> tuple[Tensor, Tensor]:
        """The real and the fake, which is warped by p, on one crop of the background.

        The crop lies about halfway between them, so that a part's place in it gives nothing away.
        """
        warps = homography(self.remedy), homography(p)
        centre = (motion(warps[0])[0] + motion(warps[1].detach())[0]) / 2
        centre += _JITTER * (2 * torch.rand(len(p), 2) - 1)
        background, shift = self._background(self.window + centre), translation(centre)
        real, fake = (
            foreground(self.silhouette, self.up, self.start @ to_source @ shift) for to_source in warps
        )
        return torch.cat([background, real], 1), torch.cat([background, fake], 1)

    def _background(self, centre: Tensor) -> Tensor:
        shrink = (SIDE - 1) / (_WIDE - 1)
        return warp(self.wide, torch.diag(torch.tensor((shrink, shrink, 1))) @ translation(centre), SIDE)


class ExamplePool:
    """Keeps a pool of resting parts, and renews it as batches are drawn."""

    def __init__(self, scenes: SceneStream, seed: int) -> None:
        self._scenes, self._rng = scenes, torch.Generator().manual_seed(seed)
        self._pool = [
            torch.empty(_POOL, 6, _WIDE, _WIDE),
            torch.empty(_POOL, 1, SIDE, SIDE),
            torch.empty(_POOL, 3),
        ]
        self._made = self._used = 0

    def batch(self, size: int) -> WarpBatch:
        self._used += size
        self._renew(2 * size + self._used // _USES)
        rows = torch.randint(min(self._made, _POOL), (size,), generator=self._rng)
        normal = torch.randn(size, 11, generator=self._rng)
        remedy = _DISTORTION * normal[:, :8]
        remedy[:, [0, 4]] = _SHIFT * normal[:, 8:10]
        remedy[:, [1, 5]] += _TURN * normal[:, 10:] * torch.tensor((1, -1))
        window = -motion(homography(remedy))[0]
        start = translation(window) @ homography(-remedy)
        wide, silhouette, up = (stored[rows] for stored in self._pool)
        return WarpBatch(wide, silhouette, up, window, start, remedy)

    def _renew(self, total: int) -> None:
        barren = 0
        while self._made < total:
            scene = self._scenes.draw()
            background, projections = scene.background, scene.projections
            footings = (
                (
                    p,
                    footing(
                        background, p.rest_to_camera, p.stable_pose.box_mm + _ELBOW_ROOM * p.asset.size_mm
                    ),
                )
                for p in projections
            )
            resting = [dataclasses.replace(p, rest_to_camera=level) for p, level in footings if level]
            barren = 0 if resting else barren + 1
            if barren > _BARREN_SCENES:
                raise InputError("the backgrounds show no level surface with room for these parts")
            rows = torch.arange(self._made, self._made + len(resting)) % _POOL
            for stored, new in zip(self._pool, take_crops(resting, background, _WIDE), strict=True):
                stored[rows] = torch.from_numpy(new)
            self._made += len(resting)
