"""Writing the folders and the `data.yaml` that Ultralytics trains on."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from rgbd_data.dataset.splits import role_of
from rgbd_data.formats.target import Target, copy_photo, stem, write_text
from rgbd_data.sample import Instance, Sample


def _box(instance: Instance, sample: Sample) -> Sequence[float]:
    x0, y0, x1, y1 = instance.box_xyxy
    x0, x1 = max(x0 / sample.width, 0), min(x1 / sample.width, 1)
    y0, y1 = max(y0 / sample.height, 0), min(y1 / sample.height, 1)
    return (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0


def write(
    target: Target,
    *,
    shape: Callable[[Instance, Sample], Sequence[float]] = _box,
    write_photo: Callable[[Sample, Path], object] = copy_photo,
    **settings: Any,
) -> None:
    """`shape` gives the numbers of an object's line, and `settings` join those of `data.yaml`."""
    photos = {split: target.subfolder("images", split) for split in target.splits}
    labels = {split: target.subfolder("labels", split) for split in target.splits}
    numbers = {name: number for number, name in enumerate(target.classes)}

    def line(instance: Instance, sample: Sample) -> str:
        values = tuple(shape(instance, sample))
        return f"{numbers[instance.label]}{' %.6f' * len(values) % values}\n"

    def write_sample(sample: Sample) -> None:
        write_photo(sample, photos[sample.split])
        lines = (line(one, sample) for one in sample.instances if not one.crowd)
        write_text(labels[sample.split] / f"{stem(sample)}.txt", "".join(lines))

    target.each(write_sample)
    crowds = sum(instance.crowd for sample in target.samples for instance in sample.instances)
    target.note(crowds, "Crowds and mostly hidden objects left out")
    target.note_partly_labelled()
    fields = _roles(target) | {"splits": target.splits, "names": dict(enumerate(target.classes))} | settings
    write_text(target.folder / "data.yaml", yaml.safe_dump(fields, allow_unicode=True, sort_keys=False))


def _roles(target: Target) -> dict[str, Any]:
    """The folders to train, validate and test on. With no `path`, Ultralytics looks beside `data.yaml`."""
    roles: dict[str, list[str]] = {"train": [], "val": [], "test": []}
    for split in dict.fromkeys(sample.split for sample in target.samples):
        roles[role_of(split) or "train"].append(f"images/{split}")
    if roles["train"] and not roles["val"] and (lists := _held_out(target, roles["train"])):
        roles |= lists
    if lacking := [role for role in ("train", "val") if not roles[role]]:
        target.notes.append(
            f"Ultralytics trains only with a {' and a '.join(lacking)} split; `rgbd-data split` makes one"
        )
    return {role: folders[0] if len(folders) == 1 else folders or None for role, folders in roles.items()}


def _held_out(target: Target, folders: list[str]) -> dict[str, list[str]] | None:
    """Ultralytics needs a `val`, and `test` must not choose the checkpoint."""
    lines = [
        f"./{folder}/{photo.name}\n"
        for folder in folders
        for photo in sorted((target.folder / folder).iterdir())
    ]
    if len(lines) < 2:
        return None
    write_text(target.folder / "val.txt", "".join(lines[::10]))
    del lines[::10]
    write_text(target.folder / "train.txt", "".join(lines))
    target.notes.append("The set has no val split, so val.txt holds out every tenth training picture")
    return {"train": ["train.txt"], "val": ["val.txt"]}
