"""A batch: the network's inputs and the loss's targets."""

from typing import NamedTuple

from torch import Tensor

STRIDE = 32  # a network's input is a whole number of these high and wide
PADDING_GREY = 114
MASK_SIDE = 28  # a mask is a grid of this many cells each way over its box


class Inputs(NamedTuple):
    rgb: Tensor  # (B, H, W, 3) from 0 to 255
    depth: Tensor  # (B, H, W) float32 along the optical axis; 0 is no reading
    focal_px: Tensor  # (B,)
    metric: Tensor  # (B,) 1 where depth is in millimetres, 0 where its scale is unknown


class Targets(NamedTuple):
    """The N boxes of a batch."""

    picture: Tensor  # (N,) index in the batch
    label: Tensor  # (N,)
    box_xyxy: Tensor  # (N, 4)
    ignored: Tensor  # (N,) True for a region where its class is neither rewarded nor punished
    labelled: Tensor  # (B, classes) True where a picture labels every object of a class
    mask: Tensor  # (N, MASK_SIDE, MASK_SIDE) uint8: how much of each cell it covers; all 0 if not known
