"""One camera frame to boxes, all in tensors, so that `detect` and the ONNX file are the same computation."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import nms

from rgbd_data.detector.model.batch import MASK_SIDE, PADDING_GREY, STRIDE, Inputs
from rgbd_data.detector.model.boxes import iou
from rgbd_data.detector.model.checkpoint import Network
from rgbd_data.detector.settings import MIN_SCORE

MAX_DETECTIONS = 300
_MAX_CANDIDATES = 3000
_VOTING_IOU = 0.7
_SAME_OBJECT_IOU, _SAME_OBJECT_MASK_IOU = 0.7, 0.4


class Prediction(NamedTuple):
    """N objects, best first."""

    box_xyxy: Tensor  # in the frame's own pixels
    score: Tensor
    class_index: Tensor
    class_scores: Tensor  # (N, classes)
    mask: Tensor | None  # (N, MASK_SIDE, MASK_SIDE) from 0 to 1, over each box


class Predictor(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def inputs(self, rgb: Tensor, depth: Tensor, focal_px: Tensor, metric: Tensor, size: int) -> Inputs:
        """A batch of one: the frame scaled to `size`, and padded on the right and below."""
        height, width = depth.shape
        rows, columns = scaled_size(height, width, size)
        if (rows, columns) != (height, width):
            picture = rgb.permute(2, 0, 1)[None].float()
            picture = F.interpolate(picture, (rows, columns), mode="bilinear", antialias=rows < height)
            rgb = picture[0].permute(1, 2, 0)
            depth = depth[_nearest(height, rows, depth.device)][:, _nearest(width, columns, depth.device)]
        padding = [0, -columns % STRIDE, 0, -rows % STRIDE]
        rgb, depth = F.pad(rgb, [0, 0, *padding], value=PADDING_GREY), F.pad(depth, padding)
        return Inputs(rgb[None], depth[None], focal_px.view(1) * (size / max(height, width)), metric.view(1))

    def forward(
        self, rgb: Tensor, depth: Tensor, focal_px: Tensor, metric: Tensor, size: int, threshold: Tensor
    ) -> Prediction:
        height, width = depth.shape
        rows, columns = scaled_size(height, width, size)
        inputs = self.inputs(rgb, depth, focal_px, metric, size)
        (boxes,), (class_scores,), *outlining = self.network.candidates(inputs)
        classes, to_frame = class_scores.shape[1], boxes.new_tensor([width / columns, height / rows] * 2)
        scores, places = class_scores.flatten().topk(min(_MAX_CANDIDATES, class_scores.numel()))
        boxes = boxes[places // classes] * to_frame
        boxes = torch.minimum(boxes.clamp(min=0), boxes.new_tensor([width, height] * 2))
        wanted = (scores >= threshold.clamp(max=MIN_SCORE)) & (boxes[:, 2:] > boxes[:, :2]).all(1)
        boxes, scores, places = boxes[wanted], scores[wanted], places[wanted]
        cells, labels = places // classes, places % classes
        apart = labels[:, None] * (max(height, width) + 1.0)  # so that one class never suppresses another
        confident = (scores >= threshold).nonzero()[:, 0]
        kept = confident[
            nms((boxes + apart)[confident], scores[confident], self.network.nms_iou)[:MAX_DETECTIONS]
        ]
        # Box voting: neighbouring cells err differently, so their mean is nearer the truth than the best box.
        # The voters do not depend on the threshold, so `detect` gives the boxes that `evaluate` scores.
        alike = (iou(boxes[kept, None], boxes) > _VOTING_IOU) & (labels[kept, None] == labels)
        itself = kept[:, None] == torch.arange(boxes.shape[0], device=boxes.device)
        votes = ((alike & (scores >= MIN_SCORE)) | itself) * (scores + 1e-9)
        votes = votes / votes.sum(1, keepdim=True)
        boxes, scores, labels, masks = votes @ boxes, scores[kept], labels[kept], None
        if self.network.masks is not None:
            prototypes, (hidden,) = outlining
            logits = self.network.masks(
                prototypes, 0 * kept, boxes / to_frame, (votes @ hidden[cells])[:, None]
            )
            masks = logits[:, 0].sigmoid()
        first = first_reports(boxes, masks)
        masks = None if masks is None else masks[first].unflatten(1, (MASK_SIDE, MASK_SIDE))
        return Prediction(boxes[first], scores[first], labels[first], class_scores[cells[kept]][first], masks)


def first_reports(boxes: Tensor, masks: Tensor | None) -> Tensor:
    """Which boxes, best first, are not a better one's object under another name.

    Two parts that lie across each other may have one box, but not one mask.
    """
    same = iou(boxes[:, None], boxes) > _SAME_OBJECT_IOU
    if masks is not None:
        inside = (masks > 0.5).float()
        shared, areas = inside @ inside.T, inside.sum(1)
        same = same & (shared >= _SAME_OBJECT_MASK_IOU * (areas[:, None] + areas - shared))
    order = torch.arange(boxes.shape[0], device=boxes.device)
    return (same & (order[:, None] > order)).float().sum(1) == 0


def scaled_size(height: int, width: int, size: int) -> tuple[int, int]:
    scale = size / max(height, width)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def _nearest(old: int, new: int, device: torch.device) -> Tensor:
    """Nearest-neighbour indices. Interpolating depth would invent surfaces at edges and holes."""
    return (2 * torch.arange(new, device=device) + 1) * old // (2 * new)
