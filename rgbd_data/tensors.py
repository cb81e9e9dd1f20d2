"""Samples as PyTorch tensors, for training code of your own."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from rgbd_data.dataset import Dataset
from rgbd_data.sample import DepthKind, Instance


class Item(TypedDict):
    """The number of boxes varies, so batch items with `DataLoader(..., collate_fn=list)`."""

    rgb: Tensor  # (3, H, W) uint8
    depth: Tensor  # (1, H, W) float32, in the values of the dataset format; all 0 where there is none
    depth_kind: DepthKind | None
    boxes: Tensor  # (N, 4) float32: x0, y0, x1, y1 of the visible pixels
    labels: Tensor  # (N,) int64, into `classes`
    crowd: Tensor  # (N,) bool: regions that should neither train nor score
    labelled: Tensor  # (classes,) bool: the classes whose every instance has a box here


class TorchDataset(torch.utils.data.Dataset[Item]):
    """One split of a dataset folder."""

    def __init__(self, root: str | Path, split: str = "train") -> None:
        dataset = Dataset(root)
        self.classes, self.samples = dataset.classes, dataset.samples(split)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Item:
        sample = self.samples[index]
        return as_item(
            sample.rgb(), sample.depth(), sample.depth_kind, sample.instances, self.classes, sample.labelled
        )


def as_item(
    rgb: np.ndarray,
    depth: np.ndarray | None,
    depth_kind: DepthKind | None,
    instances: Sequence[Instance],
    classes: Sequence[str],
    labelled: Sequence[str] | None = None,
) -> Item:
    values = np.zeros(rgb.shape[:2], np.float32) if depth is None else depth.astype(np.float32)
    return Item(
        rgb=torch.from_numpy(rgb).permute(2, 0, 1),
        depth=torch.from_numpy(values)[None],
        depth_kind=depth_kind,
        boxes=torch.tensor([instance.box_xyxy for instance in instances], dtype=torch.float32).view(-1, 4),
        labels=torch.tensor([classes.index(instance.label) for instance in instances], dtype=torch.int64),
        crowd=torch.tensor([instance.crowd for instance in instances], dtype=torch.bool),
        labelled=torch.tensor([labelled is None or name in labelled for name in classes]),
    )
