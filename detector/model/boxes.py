"""Box arithmetic on tensors whose last axis is (x0, y0, x1, y1). Other axes broadcast."""

import torch
from torch import Tensor

_TINY = 1e-7


def from_centres(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], -1)


def centres_and_sizes(box: Tensor) -> tuple[Tensor, Tensor]:
    return (box[..., :2] + box[..., 2:]) / 2, box[..., 2:] - box[..., :2]


def iou(a: Tensor, b: Tensor) -> Tensor:
    ax0, ay0, ax1, ay1 = a.unbind(-1)
    bx0, by0, bx1, by1 = b.unbind(-1)
    width = (torch.minimum(ax1, bx1) - torch.maximum(ax0, bx0)).clamp(min=0)
    height = (torch.minimum(ay1, by1) - torch.maximum(ay0, by0)).clamp(min=0)
    shared = width * height
    return shared / ((ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared + _TINY)


def distance_iou(a: Tensor, b: Tensor) -> Tensor:
    """DIoU: the IoU, less the centres' squared distance over the enclosing box's squared diagonal."""
    around = torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])
    apart = centres_and_sizes(a)[0] - centres_and_sizes(b)[0]
    return iou(a, b) - apart.square().sum(-1) / (around.square().sum(-1) + _TINY)


def contains(box: Tensor, points: Tensor) -> Tensor:
    """(N, P): whether each of N boxes holds each of P points."""
    x, y = points.T.contiguous()
    x0, y0, x1, y1 = box.T[..., None]
    return (x >= x0) & (x <= x1) & (y >= y0) & (y <= y1)


def cell_centres(height: int, width: int, stride: int, device: torch.device) -> Tensor:
    """(height * width, 2): the (x, y) in pixels of each cell of a feature map, row by row."""
    y, x = torch.meshgrid(
        torch.arange(height, device=device), torch.arange(width, device=device), indexing="ij"
    )
    return (torch.stack([x, y], -1).reshape(-1, 2) + 0.5) * stride
