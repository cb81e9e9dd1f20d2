"""The default model: the two streams, a timm backbone, a feature pyramid and an anchor-free head."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbd_data.detector.model import depth_features
from rgbd_data.detector.model.aligned_loss import aligned_loss
from rgbd_data.detector.model.backbone import STRIDES, Backbone
from rgbd_data.detector.model.batch import Inputs, Targets
from rgbd_data.detector.model.boxes import cell_centres
from rgbd_data.detector.model.feature_noise import FeatureNoise
from rgbd_data.detector.model.streams import TwoStreams
from rgbd_data.detector.settings import ModelConfig

REACH_CELLS = 4  # so an untrained cell predicts a box of 4.5 cells a side
PRIOR_LOGIT = -5.5


class Cells(NamedTuple):
    """What each of A cells, of all levels, predicts."""

    logits: Tensor  # (B, A, classes)
    box_xyxy: Tensor  # (B, A, 4)
    centres: Tensor  # (A, 2)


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
        return Cells(logits, torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1), centres)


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

    def forward(self, inputs: Inputs, noise: FeatureNoise | None = None) -> Cells:
        picture = self.backbone.normalise(inputs.rgb)
        colour = F.conv2d(picture, self.quarters, stride=4).float()
        features = self.backbone(picture, self.streams(colour, *depth_features.depth_features(inputs)), noise)
        levels, above = [], None
        for level in reversed(range(len(STRIDES))):
            feature = self.lateral[level](features[level])
            if above is not None:
                feature = feature + F.interpolate(above, scale_factor=2.0)
            above = self.merge[level](feature)
            levels.append(self.heads[level](above))
        logits, boxes, centres = zip(*levels, strict=True)
        return Cells(torch.cat(logits, 1), torch.cat(boxes, 1), torch.cat(centres))

    def candidates(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Boxes, (B, A, 4), and their scores, (B, A, classes)."""
        cells = self(inputs)
        return cells.box_xyxy, cells.logits.sigmoid()

    def loss(self, inputs: Inputs, targets: Targets, seen: int, noise: FeatureNoise | None = None) -> Tensor:
        cells = self(inputs, noise)
        return aligned_loss(cells.logits, cells.box_xyxy, cells.centres, targets)

    def class_rows(self, index: int) -> dict[str, list[int]]:
        """The rows of each parameter that belong to one class or, for -1, to none."""
        names = [
            f"heads.{level}.classify.{kind}" for level in range(len(STRIDES)) for kind in ("weight", "bias")
        ]
        return {name: [index] if index >= 0 else [] for name in names}
