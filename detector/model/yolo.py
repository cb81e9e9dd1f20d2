"""YOLOv2's boxes and loss (Redmon and Farhadi, 2017), with the constants of its VOC configuration."""

import torch
from torch import Tensor

from rgbd_data.detector.model.batch import STRIDE, Targets
from rgbd_data.detector.model.boxes import cell_centres, centres_and_sizes, contains, from_centres, iou

ANCHORS = ((1.32, 1.73), (3.19, 4.01), (5.06, 8.10), (9.47, 4.84), (11.24, 10.01))  # in cells
OBJECT_GAIN = 5.0
SPARED_IOU = 0.6
PRIOR_PICTURES, PRIOR_GAIN = 12_800, 0.01


def decode(raw: Tensor) -> Tensor:
    """Boxes in pixels, (B, rows, columns, anchors, 4), from the head's output."""
    _, rows, columns, _, _ = raw.shape
    cells = cell_centres(rows, columns, STRIDE, raw.device).view(rows, columns, 1, 2)
    size = raw[..., 2:4].clamp(max=8).exp() * raw.new_tensor(ANCHORS) * STRIDE
    return from_centres(cells + (raw[..., :2].sigmoid() - 0.5) * STRIDE, size)


def yolo_loss(raw: Tensor, targets: Targets, seen: int) -> Tensor:
    """The mean over the batch, after `seen` pictures of training."""
    with torch.no_grad():
        boxes = decode(raw)
        truth, label = targets.box_xyxy[~targets.ignored], targets.label[~targets.ignored]
        slot, wanted, area = _assign(truth, targets.picture[~targets.ignored], raw)
        free = torch.ones_like(raw[..., 4])
        free[slot] = 0
        empty = free * _punishable(raw, boxes, targets)
    coded = torch.cat([raw[..., :2].sigmoid(), raw[..., 2:4]], -1)
    confidence = raw[..., 4].sigmoid()
    loss = ((2 - area) * (coded[slot] - wanted).square().sum(-1)).sum()
    loss += OBJECT_GAIN * (iou(boxes[slot], truth) - confidence[slot]).square().sum()
    loss += (empty * confidence.square()).sum()
    loss += torch.nn.functional.cross_entropy(raw[slot][:, 5:], label, reduction="sum")
    if seen < PRIOR_PICTURES:  # at first, free boxes are pulled to their anchors
        loss += PRIOR_GAIN * (free * (coded - raw.new_tensor([0.5, 0.5, 0, 0])).square().sum(-1)).sum()
    return loss / len(raw)


def _assign(truth: Tensor, picture: Tensor, raw: Tensor) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
    """Each box's slot (its centre's cell, and the anchor nearest in shape), its code and its area share."""
    grid, anchors = raw.new_tensor([raw.shape[2], raw.shape[1]]), raw.new_tensor(ANCHORS)
    centre, size = centres_and_sizes(truth / STRIDE)
    cell = torch.minimum(centre.floor(), grid - 1)
    likeness = iou(from_centres(0 * size, size)[:, None], from_centres(0 * anchors, anchors))
    anchor = picture.new_tensor(_free_anchors(torch.column_stack([picture, cell]), likeness))
    wanted = torch.cat([centre - cell, (size / anchors[anchor]).log()], 1)
    return (picture, cell[:, 1].long(), cell[:, 0].long(), anchor), wanted, (size / grid).prod(1)


def _free_anchors(cells: Tensor, likeness: Tensor) -> list[int]:
    """Each box's anchor. If two want the same one, the second takes its next best; Darknet learns neither."""
    taken: dict[tuple[float, ...], list[int]] = {}
    chosen = []
    for cell, ranking in zip(cells.tolist(), likeness.argsort(1, descending=True).tolist(), strict=True):
        used = taken.setdefault(tuple(cell), [])
        used.append(next((anchor for anchor in ranking if anchor not in used), ranking[0]))
        chosen.append(used[-1])
    return chosen


def _punishable(raw: Tensor, boxes: Tensor, targets: Targets) -> Tensor:
    """How far each slot's confidence counts as a false alarm, from 0 to 1."""
    flat = boxes.flatten(1, 3)
    cells = cell_centres(raw.shape[1], raw.shape[2], STRIDE, raw.device).repeat_interleave(len(ANCHORS), 0)
    spared = iou(flat[targets.picture], targets.box_xyxy[:, None]) > SPARED_IOU
    spared |= contains(targets.box_xyxy, cells) & targets.ignored[:, None]
    clear = torch.zeros_like(flat[..., 0]).index_add_(0, targets.picture, spared.to(flat.dtype)) == 0
    # One confidence serves all classes: it is punished as far as it speaks of those that the picture labels.
    share = (raw[..., 5:].softmax(-1) * targets.labelled[:, None, None, None]).sum(-1)
    return clear.view_as(share) * share
