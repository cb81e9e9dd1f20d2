"""The default model: the two streams, a timm backbone, a feature pyramid and an anchor-free head."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbd_data.detector.model import depth_features
from rgbd_data.detector.model.aligned_loss import Positives, aligned_loss
from rgbd_data.detector.model.backbone import STRIDES, Backbone
from rgbd_data.detector.model.batch import Inputs, Targets
from rgbd_data.detector.model.boxes import cell_centres
from rgbd_data.detector.model.feature_noise import FeatureNoise
from rgbd_data.detector.model.mask_head import MaskHead
from rgbd_data.detector.model.streams import TwoStreams
from rgbd_data.detector.settings import ModelConfig

REACH_CELLS = 4  # so an untrained cell predicts a box of 4.5 cells a side
PRIOR_LOGIT = -5.5
MASK_GAIN, DICE_SHARE, MASK_CELLS = 2.0, 1.0, 4


class Cells(NamedTuple):
    """What each of A cells, of all levels, predicts."""

    logits: Tensor  # (B, A, classes)
    box_xyxy: Tensor  # (B, A, 4)
    centres: Tensor  # (A, 2)
    hidden: Tensor  # (B, A, width): the features from which it does so


def _block(inputs: int, outputs: int, size: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Head(nn.Module):
    """Class logits and a box for each cell of one level."""

    def __init__(self, width: int, classes: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.tower = _block(width, width, 3)
        self.classify = nn.Linear(width, classes)
        self.regress = nn.Linear(width, 4)
        nn.init.constant_(self.classify.bias, PRIOR_LOGIT)
        nn.init.normal_(self.regress.weight, std=0.01)
        nn.init.zeros_(self.regress.bias)

    def forward(self, feature: Tensor) -> Cells:
        centres = cell_centres(feature.shape[2], feature.shape[3], self.stride, feature.device)
        hidden = self.tower(feature).flatten(2).transpose(1, 2).float()
        with torch.autocast(feature.device.type, enabled=False):  # 8 bits of mantissa would blur the boxes
            logits, box = self.classify(hidden), self.regress(hidden)
        # Distances to the four sides. They may be a little below zero, for a box that lies between cells.
        reach = F.softplus(box) * (REACH_CELLS * self.stride) - self.stride / 2
        box_xyxy = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
        return Cells(logits, box_xyxy, centres, hidden)


class PyramidNetwork(nn.Module):
    nms_iou = 0.6
    quarters: Tensor

    def __init__(self, config: ModelConfig, pretrained: bool | Path) -> None:
        super().__init__()
        # At stride 4 the streams are cheap. This keeps the mean colour of each quarter of a 4 x 4 cell.
        quarters = torch.eye(12).view(12, 3, 2, 2).repeat_interleave(2, 2).repeat_interleave(2, 3) / 4
        self.register_buffer("quarters", quarters, persistent=False)
        self.streams = TwoStreams(config.streams, depth_features.CHANNELS, pool=False)
        self.backbone = Backbone(config.model, self.streams.channels, pretrained)
        width = 48 if self.backbone.channels[0] <= 64 else 128
        self.lateral = nn.ModuleList(_block(channels, width, 1) for channels in self.backbone.channels)
        self.merge = nn.ModuleList(_block(width, width, 3) for _ in STRIDES)
        self.heads = nn.ModuleList(Head(width, len(config.classes), stride) for stride in STRIDES)
        self.masks = MaskHead(width, len(quarters) + self.streams.channels) if config.masks else None

    def forward(self, inputs: Inputs, noise: FeatureNoise | None = None) -> tuple[Cells, Tensor | None]:
        """The cells and, with a mask head, its prototypes."""
        picture = self.backbone.normalise(inputs.rgb)
        colour = F.conv2d(picture, self.quarters, stride=4).float()
        fused = self.streams(colour, *depth_features.depth_features(inputs))
        features = self.backbone(picture, fused, noise)
        levels, above = [], None
        for level in reversed(range(len(STRIDES))):
            feature = self.lateral[level](features[level])
            if above is not None:
                feature = feature + F.interpolate(above, scale_factor=2.0)
            above = self.merge[level](feature)
            levels.append(self.heads[level](above))
        logits, boxes, centres, hidden = zip(*levels, strict=True)
        cells = Cells(torch.cat(logits, 1), torch.cat(boxes, 1), torch.cat(centres), torch.cat(hidden, 1))
        if self.masks is None or above is None:
            return cells, None
        return cells, self.masks.prototypes(above, torch.cat([colour.to(fused.dtype), fused], 1))

    def candidates(self, inputs: Inputs) -> tuple[Tensor, ...]:
        """Boxes, (B, A, 4), their scores, (B, A, classes), and what a mask head needs, if there is one."""
        cells, prototypes = self(inputs)
        outlining = () if prototypes is None else (prototypes, cells.hidden)
        return cells.box_xyxy, cells.logits.sigmoid(), *outlining

    def loss(self, inputs: Inputs, targets: Targets, seen: int, noise: FeatureNoise | None = None) -> Tensor:
        cells, prototypes = self(inputs, noise)
        loss, positives = aligned_loss(cells.logits, cells.box_xyxy, cells.centres, targets)
        if self.masks is None:
            return loss
        return loss + MASK_GAIN * _mask_loss(self.masks, prototypes, cells.hidden, positives, targets)

    def class_rows(self, index: int) -> dict[str, list[int]]:
        """The rows of each parameter that belong to one class or, for -1, to none."""
        names = [
            f"heads.{level}.classify.{kind}" for level in range(len(STRIDES)) for kind in ("weight", "bias")
        ]
        return {name: [index] if index >= 0 else [] for name in names}


def _mask_loss(
    head: MaskHead, prototypes: Tensor, hidden: Tensor, positives: Positives, targets: Targets
) -> Tensor:
    """Each object's best cells learn its mask, as much as they are to score."""
    (known,) = (targets.mask.flatten(1).any(1) & ~targets.ignored).nonzero().T
    picture, wanted = targets.picture[known], targets.mask[known].flatten(1)[:, None] / 255
    cell, quality = (part[known, :MASK_CELLS] for part in positives)
    logits = head(prototypes, picture, targets.box_xyxy[known], hidden[picture[:, None], cell])
    errors = F.binary_cross_entropy_with_logits(logits, wanted.expand_as(logits), reduction="none").mean(2)
    # Dice's measure, without which a thin shaft is too few pixels to matter.
    drawn = logits.sigmoid()
    errors = errors + DICE_SHARE * (1 - 2 * (drawn * wanted).sum(2) / (drawn.sum(2) + wanted.sum(2)))
    return (errors * quality).sum() / quality.sum().clamp(min=len(hidden))
