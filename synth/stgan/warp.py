"""Homographies as exponentials of sl(3), in coordinates that run from -1 to 1 across a crop."""

import functools

import torch
from torch import Tensor
from torch.nn import functional as F

# A = [[p3, p2, p1], [p6, -p3 - p7, p5], [p4, p8, p7]], with p counted from 1.
_BASIS = torch.eye(9)[[2, 1, 0, 6, 5, 3, 8, 7]]
_BASIS[[2, 6], 4] = -1


def homography(p: Tensor) -> Tensor:
    """(N, 8) to (N, 3, 3). It maps a point of the warped picture to its source; that of -p is its inverse."""
    return torch.linalg.matrix_exp((p @ _BASIS).view(-1, 3, 3))


def translation(offset: Tensor) -> Tensor:
    """(N, 2) to (N, 3, 3)."""
    return torch.eye(3) + F.pad(offset[..., None], (2, 0, 0, 1))


def warp(pictures: Tensor, to_source: Tensor, side: int) -> Tensor:
    """Bilinear and corner-aligned, with zeros outside."""
    points = (_grid(side) @ to_source.mT).view(-1, side, side, 3)
    return F.grid_sample(pictures, points[..., :2] / points[..., 2:].clamp(min=1e-3), align_corners=True)


def motion(to_source: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where a warp takes the source's centre, (N, 2), and by how much it turns and grows it there."""
    rows = to_source.unbind(1)
    centre = torch.linalg.cross(rows[0], rows[1])  # the one point whose source is (0, 0)
    centre = centre / centre[:, 2:]
    a, b, c, d = (to_source[:, :2, :2].flatten(1) / (rows[2] * centre).sum(1, keepdim=True)).unbind(1)
    return centre[:, :2], torch.atan2(b - c, a + d), (a * d - b * c).abs().rsqrt()


@functools.cache
@torch.inference_mode(False)
def _grid(side: int) -> Tensor:
    steps = torch.linspace(-1, 1, side)
    y, x = torch.meshgrid(steps, steps, indexing="ij")
    return torch.stack([x, y, torch.ones_like(x)], -1).view(-1, 3)
