"""How much boxes overlap."""

from collections.abc import Sequence

import numpy as np
import pycocotools.mask

from rgbd_data.sample import Box

Boxes = Sequence[Box] | np.ndarray


def overlaps(found: Boxes, truths: Boxes, crowd: Sequence[bool] | None = None) -> np.ndarray:
    """(len(found), len(truths)) IoU. Against a `crowd`, it is the share of the found box that lies in it."""
    if not len(found) or not len(truths):
        return np.zeros((len(found), len(truths)))
    return pycocotools.mask.iou(_xywh(found), _xywh(truths), list(crowd or [False] * len(truths)))


def _xywh(box_xyxy: Boxes) -> np.ndarray:
    boxes = np.array(box_xyxy, np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    return boxes
