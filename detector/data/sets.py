"""The datasets of one training run, and the sizes that suit them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.selection import warn_of_like_names
from rgbd_data.dataset.splits import splits_for
from rgbd_data.detector.data.cutouts import has_masks
from rgbd_data.detector.metrics.average_precision import scored_classes
from rgbd_data.detector.model.batch import STRIDE
from rgbd_data.detector.settings import FocalScaling
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import file_hash
from rgbd_data.sample import Sample

VALIDATION_PICTURES = 500  # of each set; more would take time from training and choose no better
HELD_OUT_SHARE = 0.1
DEFAULT_SIZE, SMALL_BOX_PX = 640, 24
SMALLEST_CROP = 192


@dataclass
class TrainingSet:
    """One dataset, divided into training and validation samples."""

    root: Path
    classes: list[str]
    train: list[Sample]
    validation: list[Sample]
    validation_name: str
    fingerprint: list[str]


def read_training_set(root: Path) -> TrainingSet:
    dataset = Dataset(root)
    training_splits = splits_for("train", dataset.splits) or dataset.find_splits("train")  # which refuses
    validation_splits = splits_for("val", dataset.splits)
    train, validation = (
        [sample for split in splits for sample in dataset.samples(split)]
        for splits in (training_splits, validation_splits)
    )
    if not scored_classes(train):
        raise InputError(
            f"{root}: the split '{training_splits[0]}' is empty or has no boxes, so there is nothing to learn"
        )
    name = ", ".join(validation_splits)
    if not scored_classes(validation):
        name, (train, validation) = f"held out of {', '.join(training_splits)}", _hold_out(train, root)
    fingerprint = [file_hash(dataset.splits[split]) for split in (*training_splits, *validation_splits)]
    return TrainingSet(
        root, dataset.classes, train, _spread(validation, VALIDATION_PICTURES), name, fingerprint
    )


def _hold_out(samples: list[Sample], root: Path) -> tuple[list[Sample], list[Sample]]:
    with_boxes = [sample for sample in samples if scored_classes([sample])]
    if len(with_boxes) < 2:
        raise InputError(
            f"{root}: has one labelled picture; training needs another to choose a checkpoint on"
        )
    held = _spread(samples, min(math.ceil(HELD_OUT_SHARE * len(samples)), VALIDATION_PICTURES))
    held_ids = set(map(id, held))
    return [sample for sample in samples if id(sample) not in held_ids], held


def _spread(samples: list[Sample], count: int) -> list[Sample]:
    """A fixed random subset with at least one box. Every n-th sample could all be of one class."""
    if len(samples) <= count:
        return samples
    shuffled = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    first = next(sample for sample in shuffled if scored_classes([sample]))
    return [first, *(sample for sample in shuffled if sample is not first)][:count]


class TrainingData:
    """Several datasets as one. Classes of the same name are one class."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self.sets = [read_training_set(root) for root in {root.resolve(): root for root in roots}.values()]
        self.classes = tuple(dict.fromkeys(name for dataset in self.sets for name in dataset.classes))
        warn_of_like_names(self.classes)
        # A small set beside a large one is repeated, by the square root of their ratio.
        largest = max(len(dataset.train) for dataset in self.sets)
        self.epoch = [
            (dataset, sample)
            for dataset in self.sets
            for sample in dataset.train * round(math.sqrt(largest / len(dataset.train)))
        ]
        self._box_shares = [_box_shares(dataset.train) for dataset in self.sets]

    @property
    def generated(self) -> bool:
        """Whether no training picture is real."""
        return all(sample.generated for _, sample in self.epoch)

    def has_masks(self) -> bool:
        return any(sample.instances and has_masks(sample) for _, sample in self.epoch)

    def depth(self) -> Literal["metric", "relative", "none"]:
        kinds = {sample.depth_kind for _, sample in self.epoch if sample.depth_path}
        return "metric" if "metric" in kinds else "relative" if kinds else "none"

    def focal_ratio(self) -> float | None:
        return float(np.median(ratios)) if (ratios := self._focal_ratios()) else None

    def focal_scaling(self) -> FocalScaling:
        """Training scales pictures by their longer side, so it has a focal length only if the views agree."""
        ratios = self._focal_ratios()
        if not ratios or max(ratios) > 1.1 * min(ratios):
            return "never"
        return "always" if all(sample.true_scale for _, sample in self.epoch) else "wider"

    def _focal_ratios(self) -> list[float]:
        return [sample.camera.fx / max(sample.camera.size) for _, sample in self.epoch if sample.camera]

    def size(self) -> int:
        """The longer side to train at: the pictures' own, or less if small objects stay visible."""
        own = np.quantile([max(sample.width, sample.height) for _, sample in self.epoch], 0.5, method="lower")
        needed = SMALL_BOX_PX / max(min(np.quantile(shares, 0.25) for shares in self._box_shares), 1e-6)
        return max(int(min(own, max(DEFAULT_SIZE, _whole_strides(needed)))), 2 * STRIDE)

    def crop(self, size: int) -> int:
        """The side of a square that holds nearly any object of each set, with some of its surroundings."""
        side = 1.25 * size * max(np.quantile(shares, 0.9) for shares in self._box_shares)
        return _whole_strides(min(max(side, SMALLEST_CROP), size))


def _box_shares(samples: list[Sample]) -> list[float]:
    """Each box's longer side over its picture's."""
    return [
        max(x1 - x0, y1 - y0) / max(sample.width, sample.height)
        for sample in samples
        for x0, y0, x1, y1 in (instance.box_xyxy for instance in sample.instances if not instance.crowd)
    ]


def _whole_strides(pixels: float) -> int:
    return math.ceil(pixels / STRIDE) * STRIDE
