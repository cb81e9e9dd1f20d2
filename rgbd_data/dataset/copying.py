"""A dataset as the input of a command that copies its files somewhere else."""

import re
from collections.abc import Sequence

from rgbd_data.dataset.reader import Dataset
from rgbd_data.dataset.selection import keep_classes
from rgbd_data.errors import InputError
from rgbd_data.sample import Sample


def check_split_name(name: str, place: object) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"{place}: '{name}' cannot name a split's file")


def samples_to_copy(dataset: Dataset, classes: Sequence[str] | None) -> list[Sample]:
    """The samples of all splits, with only `classes`. No record may pull in a file from outside the set."""
    samples: list[Sample] = []
    top = dataset.root.parts
    for split, place in dataset.splits.items():
        check_split_name(split, dataset.root)
        for sample in keep_classes(dataset.samples(split), classes):
            for path in filter(None, (sample.rgb_path, sample.depth_path)):
                parts = path.parts
                if (
                    parts[: len(top)] != top
                    or ".." in parts[len(top) :]
                    or path.anchor != dataset.root.anchor
                ):
                    raise InputError(f"{place}: names {path}, which lies outside the dataset")
            if not all(isinstance(n, int) for n in (sample.id, sample.width, sample.height)) or not (
                sample.width > 0 < sample.height
            ):
                raise InputError(f"{place}: image {sample.id} needs a whole number as id, width and height")
            samples.append(sample)
    if strays := {one.label for sample in samples for one in sample.instances}.difference(dataset.classes):
        raise InputError(f"{dataset.root}: dataset.json does not list the class '{min(strays)}'")
    return samples


def make_ids_unique(samples: list[Sample]) -> bool:
    """Number the samples from 1 if any two share an id, as they may across splits. Says whether they did."""
    repeated = len({sample.id for sample in samples}) < len(samples)
    for number, sample in enumerate(samples if repeated else (), 1):
        sample.id = number
    return repeated
