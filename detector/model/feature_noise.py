"""Noise on a backbone's features while it trains, so that it leans less on the look of generated pictures."""

import torch
from torch import Generator, Tensor

RESTYLED = 0.7  # share of the crops
DROPPED = 0.15  # share of the channels


def dsu(features: Tensor, rng: Generator) -> Tensor:
    """Move each channel's mean and deviation by as much as they vary in the batch (Li and others, DSU, 2022).

    A whole crop changes alike, as under another camera, so its parts still differ as they did.
    """
    values = features.float()
    mean = values.mean((2, 3), keepdim=True)
    deviation = ((values - mean).square().mean((2, 3), keepdim=True) + 1e-8).sqrt()
    chosen = torch.rand(len(features), 1, 1, 1, generator=rng) < RESTYLED
    to_mean, to_deviation = (torch.randn(2, *mean.shape, generator=rng) * chosen).to(features.device)
    gain = 1 + to_deviation * deviation.detach().std(0, correction=0) / (deviation + 1e-4)
    shift = mean * (1 - gain) + to_mean * mean.detach().std(0, correction=0)
    return torch.addcmul(shift.to(features.dtype), features, gain.to(features.dtype))


def channel_dropout(features: Tensor, rng: Generator) -> Tensor:
    """Dropout of whole channels. PyTorch's own draws on a generator that all threads share."""
    kept = torch.rand(*features.shape[:2], 1, 1, generator=rng) >= DROPPED
    return features * (kept / (1 - DROPPED)).to(features)
