"""Samples as PyTorch tensors, for training code of your own."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from rgbd_data.camera import Camera
from rgbd_data.dataset import Dataset
from rgbd_data.errors import InputError
from rgbd_data.masks import decode_mask
from rgbd_data.sample import DepthKind, Instance, Pose

_NO_POSE = Pose("", 1, np.eye(3).ravel().tolist(), [0, 0, 0])


class Item(TypedDict):
    """The number of boxes varies, so batch items with `DataLoader(..., collate_fn=list)`."""

    rgb: Tensor  # (3, H, W) uint8
    depth: Tensor  # (1, H, W) float32, in the values of the dataset format; all 0 where there is none
    depth_kind: DepthKind | None
    boxes: Tensor  # (N, 4) float32: x0, y0, x1, y1 of the visible pixels
    labels: Tensor  # (N,) int64, into `classes`
    crowd: Tensor  # (N,) bool: regions that should neither train nor score
    labelled: Tensor  # (classes,) bool: the classes whose every instance has a box here
    masks: Tensor  # (N, H, W) bool: the visible pixels; all False where `has_mask` is
    has_mask: Tensor  # (N,) bool
    # A vertex v of the CAD file `models[i]` lies at `R[i] @ (v * to_mm[i]) + t[i]`, in mm.
    models: list[str | None]
    to_mm: Tensor  # (N,) float32
    R: Tensor  # (N, 3, 3) float32
    t: Tensor  # (N, 3) float32
    has_pose: Tensor  # (N,) bool; where False, the model is None and the pose the identity
    K: Tensor | None  # (3, 3) float32
    camera: Camera | None  # the same, with the lens's distortion


class TorchDataset(torch.utils.data.Dataset[Item]):
    """One split of a dataset folder."""

    def __init__(self, root: str | Path, split: str = "train") -> None:
        dataset = Dataset(root)
        self.classes, self.samples = dataset.classes, dataset.samples(split)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Item:
        sample = self.samples[index]
        pictures = sample.rgb(), sample.depth(), sample.depth_kind
        try:
            return as_item(*pictures, sample.camera, sample.instances, self.classes, sample.labelled)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"{sample.rgb_path}: has a malformed record: {error}") from error


def as_item(
    rgb: np.ndarray,
    depth: np.ndarray | None,
    depth_kind: DepthKind | None,
    camera: Camera | None,
    instances: Sequence[Instance],
    classes: Sequence[str],
    labelled: Sequence[str] | None = None,
) -> Item:
    values = np.zeros(rgb.shape[:2], np.float32) if depth is None else depth.astype(np.float32)
    masks = np.zeros((len(instances), *values.shape), bool)
    for pixels, instance in zip(masks, instances, strict=True):
        if instance.mask:
            pixels[:] = decode_mask(instance.mask, (rgb.shape[1], rgb.shape[0]))
    poses = [instance.pose or _NO_POSE for instance in instances]
    return Item(
        rgb=torch.from_numpy(rgb).permute(2, 0, 1),
        depth=torch.from_numpy(values)[None],
        depth_kind=depth_kind,
        boxes=torch.tensor([instance.box_xyxy for instance in instances], dtype=torch.float32).view(-1, 4),
        labels=torch.tensor([classes.index(instance.label) for instance in instances], dtype=torch.int64),
        crowd=torch.tensor([instance.crowd for instance in instances], dtype=torch.bool),
        labelled=torch.tensor([labelled is None or name in labelled for name in classes]),
        masks=torch.from_numpy(masks),
        has_mask=torch.tensor([bool(instance.mask) for instance in instances], dtype=torch.bool),
        models=[pose.model or None for pose in poses],
        to_mm=torch.tensor([pose.to_mm for pose in poses], dtype=torch.float32),
        R=torch.from_numpy(np.array([pose.R for pose in poses], np.float32).reshape(len(poses), 3, 3)),
        t=torch.from_numpy(np.array([pose.t for pose in poses], np.float32).reshape(len(poses), 3)),
        has_pose=torch.tensor([pose is not _NO_POSE for pose in poses], dtype=torch.bool),
        K=torch.tensor(camera.K, dtype=torch.float32) if camera else None,
        camera=camera,
    )
