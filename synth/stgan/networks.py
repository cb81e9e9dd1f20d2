"""The generator's stages and the critic: the original's design, smaller and narrower."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbd_data.synth.stgan.crops import SIDE
from rgbd_data.synth.stgan.warp import homography, motion, warp

_CHANNELS = 10  # the background's six, then the foreground's four
_WIDTHS = (16, 32, 48, 64)
_HIDDEN = 128
_SEAM_GAIN = 5


def foreground(silhouette: Tensor, up: Tensor, to_source: Tensor | None = None) -> Tensor:
    """The warped silhouette as four channels: opacity, and the part's up vector, which turns with it."""
    if to_source is not None:
        silhouette = warp(silhouette, to_source, SIDE)
        angle = motion(to_source)[1]
        cos, sin, (x, y, z) = angle.cos(), angle.sin(), up.unbind(1)
        up = torch.stack([cos * x - sin * y, sin * x + cos * y, z], 1)
    return silhouette * F.pad(up, (1, 0), value=1)[..., None, None]


class Stage(nn.Module):
    """Predicts an update of the warp. Each layer also sees the input, pooled to its size."""

    def __init__(self) -> None:
        super().__init__()
        inputs = (0, *_WIDTHS[:-1])
        self.convs = nn.ModuleList(
            nn.Conv2d(a + _CHANNELS, b, 4, 2, 1) for a, b in zip(inputs, _WIDTHS, strict=True)
        )
        self.hidden = nn.Linear((_WIDTHS[-1] + _CHANNELS) * (SIDE >> len(_WIDTHS)) ** 2, _HIDDEN)
        self.update = nn.Linear(_HIDDEN, 8)
        for layer in (*self.convs, self.hidden):
            nn.init.kaiming_normal_(layer.weight)
        nn.init.zeros_(self.update.weight)
        nn.init.zeros_(self.update.bias)

    def forward(self, background: Tensor, foreground: Tensor) -> Tensor:
        layers = [background, foreground]
        features = pooled = torch.cat(layers, 1).contiguous(memory_format=torch.channels_last)
        for conv in self.convs:
            pooled = F.avg_pool2d(pooled, 2)
            features = torch.cat([F.relu(conv(features)), pooled], 1)
        return self.update(F.relu(self.hidden(features.flatten(1))))


class WarpGenerator(nn.Module):
    """A chain of stages. Their updates add up in sl(3), and each looks at the original, warped once."""

    def __init__(self, stages: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(Stage() for _ in range(stages))

    def forward(
        self,
        background: Tensor,
        silhouette: Tensor,
        up: Tensor,
        start: Tensor | None = None,
        stages: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The warp p after `stages` stages, and the last one's update, which alone carries a gradient.

        `start` is a homography that the silhouette has already undergone.
        """
        p = update = torch.zeros(len(up), 8)
        for number, stage in enumerate(itertools.islice(self.stages, stages)):
            p = (p + update).detach()
            to_source = homography(p) if number else None
            if start is not None:
                to_source = start if to_source is None else start @ to_source
            update = stage(background, foreground(silhouette, up, to_source))
        return p + update, update


class Critic(nn.Module):
    """Scores how real a composite looks. It has no normalisation, as the gradient penalty requires."""

    def __init__(self) -> None:
        super().__init__()
        pairs = itertools.pairwise((_CHANNELS, *_WIDTHS))
        blocks = (layer for a, b in pairs for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)))
        self.layers = nn.Sequential(*blocks, nn.Conv2d(_WIDTHS[-1], 1, 3, padding=1))

    def forward(self, composite: Tensor) -> Tensor:
        background, opacity, paint = composite.split((6, 1, 3), 1)
        # What the part changes: nothing, if it lies level on a support.
        seam = paint - opacity * background[:, 3:]
        composite = torch.cat([background, opacity, _SEAM_GAIN * seam], 1)
        return self.layers(composite.contiguous(memory_format=torch.channels_last)).mean((1, 2, 3))
