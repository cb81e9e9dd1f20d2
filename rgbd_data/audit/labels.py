"""Checks that need only the annotation files."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rgbd_data.audit.findings import Finding, short_name
from rgbd_data.dataset import Dataset
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import MANIFEST
from rgbd_data.sample import Instance, Sample

_OVERHANG_PX = 1.0  # tools differ by this much on where a picture ends
_IMBALANCE = 10


def read_splits(dataset: Dataset) -> tuple[dict[str, list[Sample]], list[Finding]]:
    """The splits that can be read. Values that later checks could not use are reported and taken out."""
    splits: dict[str, list[Sample]] = {}
    findings = []
    if not all(isinstance(name, str) for name in dataset.classes):
        raise InputError(f"{dataset.root / MANIFEST}: classes must be a list of names, each in quotes")
    classes = set(dataset.classes)
    for split, path in dataset.splits.items():
        try:
            samples = dataset.samples(split)
        except InputError as error:
            findings.append(file_fault(path, error))
            continue
        splits[split] = []
        uses = Counter(sample.id for sample in samples)
        for sample in samples:
            faults = list(_image_faults(sample, uses[sample.id]))
            if _has_size(sample):
                splits[split].append(sample)
                sample.instances = [one for one in sample.instances if _usable(one, sample, classes, faults)]
            for kind, fault in faults:
                message = f"{short_name(sample.rgb_path, dataset.root)} (image {sample.id}): {fault}"
                findings.append(Finding(kind, path, message, picture=sample.rgb_path))
    return splits, findings


def file_fault(path: Path, error: Exception, picture: Path | None = None) -> Finding:
    if not path.is_file():
        return Finding("missing-file", path, "there is no such file", picture=picture)
    return Finding("unreadable-file", path, str(error).removeprefix(f"{path}: "), picture=picture)


def class_findings(dataset: Dataset, splits: Mapping[str, Sequence[Sample]]) -> Iterator[Finding]:
    manifest = dataset.root / MANIFEST
    if not any(splits.values()):
        yield Finding("no-pictures", manifest, "the set has no pictures")
        return
    counts = {
        split: Counter(one.label for sample in samples for one in sample.instances if not one.crowd)
        for split, samples in splits.items()
    }
    total = sum(counts.values(), Counter())
    if not dataset.classes:
        yield Finding("no-boxes", manifest, "the set has no classes and no boxes", "warning")
    for name in dataset.classes:
        if not total[name]:
            yield Finding("empty-class", manifest, f"the class {name!r} has no box to learn from")
    for split, samples in splits.items():
        path = dataset.splits[split]
        if not samples:
            yield Finding("no-pictures", path, f"the split {split!r} has no pictures", "warning")
        for name in total if samples else ():
            if not counts[split][name]:
                message = f"the class {name!r} has no box in the split {split!r}"
                yield Finding("class-absent-from-split", path, message, "warning")
    for commonest, most in total.most_common(1):
        for name, count in total.items():
            if most > _IMBALANCE * count:
                message = f"{commonest!r} has {most:,} boxes, but {name!r} only {count:,}"
                yield Finding("imbalance", manifest, message, "warning")


def _image_faults(sample: Sample, uses_of_id: int) -> Iterator[tuple[str, str]]:
    if uses_of_id > 1:
        yield "bad-record", "another image has this id, so their boxes cannot be told apart"
    if not _has_size(sample):
        yield "bad-record", f"{sample.width!r} x {sample.height!r} is no picture size"
    if sample.depth_path and sample.depth_kind not in ("metric", "relative"):
        yield "bad-record", f"depth_kind is {sample.depth_kind!r}, not 'metric' or 'relative'"
    if sample.extra.get("K") is not None and sample.camera is None:
        yield "bad-record", "K is not nine numbers with positive focal lengths"


def _usable(instance: Instance, sample: Sample, classes: set[str], faults: list[tuple[str, str]]) -> bool:
    """Whether the instance has a class and a box at all. All that is wrong with it is added to `faults`."""
    if not isinstance(instance.label, str) or instance.label not in classes:
        faults.append(("bad-record", f"the class {instance.label!r} is not in {MANIFEST}"))
        return False
    if not _numbers(instance.box_xyxy, 4):
        faults.append(("bad-record", f"the bbox of a {instance.label!r} is not four finite numbers"))
        return False
    x0, y0, x1, y1 = instance.box_xyxy
    has_area = x1 > x0 and y1 > y0
    overhang = max(-x0, -y0, x1 - sample.width, y1 - sample.height)
    if not has_area or overhang > _OVERHANG_PX:
        box = f"the {instance.label!r} box [{x0:g}, {y0:g}, {x1 - x0:g}, {y1 - y0:g}]"
        off = f"{box} reaches {overhang:g} px off the {sample.width} x {sample.height} picture"
        faults.append(("box-off-picture", off) if has_area else ("empty-box", f"{box} has no area"))
    faults += _detail_faults(instance, sample)
    return has_area


def _detail_faults(instance: Instance, sample: Sample) -> Iterator[tuple[str, str]]:
    mask, pose, visible = instance.mask, instance.pose, instance.visible_fraction
    if mask and not (isinstance(mask, dict) and isinstance(mask.get("counts"), str)):
        instance.mask = None
        yield "bad-record", f"the segmentation of a {instance.label!r} is not compressed RLE"
    elif mask and mask.get("size") != [sample.height, sample.width]:
        instance.mask = None
        sizes = f"{mask.get('size')}, not [{sample.height}, {sample.width}]"
        yield "size-mismatch", f"the mask of a {instance.label!r} has the size {sizes}"
    if pose and not (_numbers(pose.R, 9) and _numbers(pose.t, 3) and isinstance(pose.model, str)):
        instance.pose = None
        yield "bad-record", f"the pose of a {instance.label!r} is not a model, nine numbers R and three t"
    if visible is not None and not (_numbers([visible], 1) and 0 <= visible <= 1):
        instance.visible_fraction = None
        yield "bad-record", f"the visible_fraction of a {instance.label!r} is {visible!r}, not from 0 to 1"


def _has_size(sample: Sample) -> bool:
    return all(type(side) is int and side > 0 for side in (sample.width, sample.height))


def _numbers(values: Any, count: int) -> bool:
    try:
        return len(values) == count and math.isfinite(sum(values))
    except TypeError, OverflowError:
        return False
