"""Masks from prototypes (Bolya and others, YOLACT, 2019), drawn on a grid over each box.

A cell weighs a few maps that the whole picture shares. Its weights may slope across the box, and it adds a
coarse shape of its own, so two like parts that lie across each other get different masks.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbd_data.detector.model.batch import MASK_SIDE

STRIDE = 4
_HIDDEN, _PROTOTYPES, _COSINES = 16, 8, 5


class MaskHead(nn.Module):
    places: Tensor
    slopes: Tensor
    shapes: Tensor

    def __init__(self, width: int, fine_channels: int) -> None:
        super().__init__()
        self.coarse = nn.Conv2d(width, 4 * _HIDDEN, 1)
        self.fine = nn.Conv2d(fine_channels, _HIDDEN, 1, bias=False)
        self.mix = nn.Conv2d(_HIDDEN, _PROTOTYPES, 3, padding=1)
        self.weigh = nn.Linear(width, 3 * _PROTOTYPES + _COSINES**2)
        places = (torch.arange(MASK_SIDE) + 0.5) / MASK_SIDE
        down, across = torch.meshgrid(2 * places - 1, 2 * places - 1, indexing="ij")
        waves = torch.cos(math.pi * torch.arange(_COSINES)[:, None] * places)
        self.register_buffer("places", places, persistent=False)
        slopes = torch.stack([torch.ones_like(down), across, down]).flatten(1)
        self.register_buffer("slopes", slopes, persistent=False)
        self.register_buffer("shapes", torch.kron(waves, waves), persistent=False)

    def prototypes(self, coarse: Tensor, fine: Tensor) -> Tensor:
        """From features at strides 8 and 4, maps at stride 4."""
        return self.mix(F.relu(F.pixel_shuffle(self.coarse(coarse), 2) + self.fine(fine))).float()

    def forward(self, prototypes: Tensor, picture: Tensor, box_xyxy: Tensor, hidden: Tensor) -> Tensor:
        """(N, cells, MASK_SIDE ** 2) logits for N boxes, each by the cells whose features are `hidden`."""
        with torch.autocast(hidden.device.type, enabled=False):
            sloped, shaped = self.weigh(hidden).split([3 * _PROTOTYPES, _COSINES**2], -1)
            inside = self._sample(prototypes, picture, box_xyxy / STRIDE)
            return sloped @ (inside[:, :, None] * self.slopes).flatten(1, 2) + shaped @ self.shapes

    def _sample(self, maps: Tensor, picture: Tensor, box: Tensor) -> Tensor:
        """(N, channels, MASK_SIDE ** 2). The batch is sampled as one tall picture."""
        batch, channels, height, width = maps.shape
        x = (box[:, :1] + (box[:, 2:3] - box[:, :1]) * self.places).clamp(0.5, width - 0.5) / width
        y = (box[:, 1:2] + (box[:, 3:] - box[:, 1:2]) * self.places).clamp(0.5, height - 0.5) / height
        y = (y + picture[:, None]) / batch
        grid = torch.stack([x.repeat(1, MASK_SIDE), y[:, :, None].expand(-1, -1, MASK_SIDE).flatten(1)], -1)
        tall = maps.transpose(0, 1).reshape(1, channels, batch * height, width)
        return F.grid_sample(tall, 2 * grid[None] - 1, align_corners=False)[0].transpose(0, 1)
