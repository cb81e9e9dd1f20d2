"""Depth as the default model sees it: shape in units of a pixel's footprint, and that footprint's size.

f ln z changes between neighbouring pixels by the slope of the surface, whatever the depth's unit, the
distance or the picture's size. Only the last four channels know about millimetres.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbd_data.detector.model.batch import Inputs

CHANNELS = 12
CELL = 4  # pixels a side of one output cell
# Equation 3 compares slopes over this. At a gamma of 9.5 a surface tilted by 75 degrees has W = 0.5.
SLOPE_UNIT = 20.0


def depth_features(inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    """At a quarter of the frames' size: the features, the d of Equation 3, and where that is known."""
    depth = inputs.depth[:, None, ::2, ::2].contiguous()
    focal_px, metric = inputs.focal_px.view(-1, 1, 1, 1), inputs.metric.view(-1, 1, 1, 1)
    fine_valid = F.pixel_unshuffle(torch.sign(depth), 2)
    fine = F.pixel_unshuffle(depth.clamp(min=1e-9).log_(), 2) * fine_valid
    total, share = fine.mean(1, keepdim=True), fine_valid.mean(1, keepdim=True)
    valid = torch.sign(share)
    log_z = total / share.clamp(min=0.25)
    near, wide = _local_means(total, share)
    footprint = log_z - focal_px.log()  # ln of the millimetres that one pixel covers
    sized = valid * metric
    features = [
        _squash((near - fine) * fine_valid * focal_px, 6),
        _squash((wide - log_z) * valid * focal_px, 24),
        _squash(_slopes(log_z, valid) * focal_px, 1.5),
        share,
        sized,
        sized * footprint / 2,
        sized * torch.sin(3 * footprint),  # a finer scale, to tell an M6 nut from an M8
        sized * torch.cos(3 * footprint),
    ]
    return torch.cat(features, 1), log_z * focal_px / (CELL * SLOPE_UNIT), valid


def _squash(values: Tensor, knee: float) -> Tensor:
    return 2 * values / (values.abs() + knee)


def _local_means(total: Tensor, share: Tensor) -> list[Tensor]:
    """Means of the readings within about 12 and about 40 pixels."""
    sums, means = torch.cat([total, share], 1), []
    for window in (3, 5):
        sums = F.avg_pool2d(sums, 2)
        smooth = F.avg_pool2d(sums, window, 1, window // 2)
        mean = smooth[:, :1] / smooth[:, 1:].clamp(min=1e-6)
        means.append(F.interpolate(mean, total.shape[-2:], mode="bilinear"))
    return means


def _slopes(log_z: Tensor, valid: Tensor) -> Tensor:
    """Central differences along x and y, for one pixel; 0 beside a hole."""
    z, known = F.pad(log_z, [1] * 4), F.pad(valid, [1] * 4)
    along_x = (z[..., 1:-1, 2:] - z[..., 1:-1, :-2]) * known[..., 1:-1, 2:] * known[..., 1:-1, :-2]
    along_y = (z[..., 2:, 1:-1] - z[..., :-2, 1:-1]) * known[..., 2:, 1:-1] * known[..., :-2, 1:-1]
    return torch.cat([along_x, along_y], 1) / (2 * CELL)
