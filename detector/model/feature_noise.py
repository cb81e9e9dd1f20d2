"""DSU and channel dropout, which keep a backbone from overfitting to the look of generated pictures."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor


class FeatureNoise(NamedTuple):
    dsu_rate: float  # share of the crops
    channel_dropout_rate: float
    rng: Generator


def dsu(features: Tensor, rate: float, rng: Generator) -> Tensor:
    """Move each channel's mean and deviation by as much as they vary in the batch (Li and others, DSU, 2022).

    A whole crop changes alike, as under another camera, so its parts still differ as they did.
    """
    values = features.float()
    mean = values.mean((2, 3), keepdim=True)
    deviation = ((values - mean).square().mean((2, 3), keepdim=True) + 1e-8).sqrt()
    chosen = torch.rand(len(features), 1, 1, 1, generator=rng) < rate
    to_mean, to_deviation = (torch.randn(2, *mean.shape, generator=rng) * chosen).to(features.device)
    gain = 1 + to_deviation * deviation.detach().std(0, correction=0) / (deviation + 1e-4)
    shift = mean * (1 - gain) + to_mean * mean.detach().std(0, correction=0)
    return torch.addcmul(shift.to(features.dtype), features, gain.to(features.dtype))


def channel_dropout(features: Tensor, rate: float, rng: Generator) -> Tensor:
    """`dropout2d` with a generator of its own, as PyTorch's is shared by all threads."""
    kept = torch.rand(*features.shape[:2], 1, 1, generator=rng) >= rate
    return features * (kept / (1 - rate)).to(features)
