"""The default model's loss, with task-aligned assignment (Feng and others, TOOD, 2021).

Each object trains the cells inside it that already score it and outline it best. Their class target is the
quality of their box, so that a score ranks boxes by how well they fit.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from rgbd_data.detector.model.batch import Targets
from rgbd_data.detector.model.boxes import centres_and_sizes, contains, distance_iou, from_centres, iou

TOP_K = 10
SCORE_POWER, IOU_POWER = 0.5, 4
SMALLEST_REACH_PX = 12  # so that a thin or tiny object has cells too
BOX_GAIN = 6.0


class Positives(NamedTuple):
    """For each of N objects, the TOP_K cells that suit it best, best first."""

    cell: Tensor
    quality: Tensor  # the target score; 0 for a cell that it does not train


def aligned_loss(
    logits: Tensor, box_xyxy: Tensor, centres: Tensor, targets: Targets
) -> tuple[Tensor, Positives]:
    """`logits` (B, A, classes) and `box_xyxy` (B, A, 4) come from the cells at `centres` (A, 2)."""
    with torch.no_grad():
        centre, size = centres_and_sizes(targets.box_xyxy)
        inside = contains(from_centres(centre, size.clamp(min=SMALLEST_REACH_PX)), centres)
        positives, kept = _assign(logits, box_xyxy, inside & ~targets.ignored[:, None], targets)
        target_index, cell, quality = kept.nonzero()[:, 0], positives.cell[kept], positives.quality[kept]
        picture, label = targets.picture[target_index], targets.label[target_index]
        wanted = torch.zeros_like(logits)
        wanted[picture, cell, label] = quality
        counted = targets.labelled[:, None].expand_as(logits).to(logits.dtype, copy=True)
        region, spared = (inside & targets.ignored[:, None]).nonzero().T
        counted[targets.picture[region], spared, targets.label[region]] = 0
        counted[picture, cell, label] = 1
    classes = F.binary_cross_entropy_with_logits(logits, wanted, counted, reduction="sum")
    boxes = (1 - distance_iou(box_xyxy[picture, cell], targets.box_xyxy[target_index])) * quality
    return (classes + BOX_GAIN * boxes.sum()) / quality.sum().clamp(min=len(logits)), positives


def _assign(logits: Tensor, box_xyxy: Tensor, allowed: Tensor, targets: Targets) -> tuple[Positives, Tensor]:
    """Each object's best cells, and which of them it keeps. `allowed` is (objects, A)."""
    overlap = iou(box_xyxy[targets.picture], targets.box_xyxy[:, None]).clamp(min=1e-3) * allowed
    score = logits[targets.picture, :, targets.label].sigmoid().clamp(min=1e-6)
    alignment = score**SCORE_POWER * overlap**IOU_POWER
    alignment, cells = alignment.topk(min(TOP_K, alignment.shape[1]))
    overlap = overlap.gather(1, cells)
    # A cell that two objects want goes to the one that it outlines better.
    slots = targets.picture[:, None] * logits.shape[1] + cells
    best = overlap.new_zeros(logits.shape[0] * logits.shape[1])
    best.scatter_reduce_(0, slots.flatten(), overlap.flatten(), "amax")
    kept = (overlap > 0) & (overlap == best[slots])
    alignment = alignment * kept
    peak = (overlap * kept).amax(1, keepdim=True).clamp(min=0.2)
    quality = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30) * peak
    return Positives(cells, quality), kept
