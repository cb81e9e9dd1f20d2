"""Labelling photos: drafts by a pretrained detector, and corrections in labelme."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from tqdm import tqdm

from rgbd_data.errors import InputError
from rgbd_data.formats import labelme
from rgbd_data.formats.labelme import MODEL_FLAG
from rgbd_data.formats.source import Skipped, Source
from rgbd_data.images import PHOTO_SUFFIXES, read_rgb
from rgbd_data.outdoor import CLASSES, DETECTOR, MIN_SCORE
from rgbd_data.runtime.devices import torch_device
from rgbd_data.runtime.pretrained import model_folder
from rgbd_data.sample import Instance, Sample


@dataclass
class Drafted:
    files: list[Path] = field(default_factory=list)
    boxes: Counter[str] = field(default_factory=Counter)
    already_labelled: int = 0
    skipped: list[Skipped] = field(default_factory=list)


def prelabel(
    folder: str | Path, *, model: str = DETECTOR, min_score: float = MIN_SCORE, device: str = "auto"
) -> Drafted:
    """Write a labelme file, flagged as model-labelled, beside each photo that has no LabelMe file yet."""
    source = Source(Path(folder))
    photos = source.files(PHOTO_SUFFIXES)
    if not photos:
        raise InputError(f"{folder}: holds no photos")
    labelled = {path.with_suffix("") for path in source.files({".json", ".xml"}, source.folder)}
    waiting = [photo for photo in photos if photo.with_suffix("") not in labelled]
    drafted = Drafted(already_labelled=len(photos) - len(waiting), skipped=source.skipped)
    if not waiting:
        return drafted
    weights = model_folder(model)

    from rgbd_data.outdoor.photo_detector import PhotoDetector

    detect = PhotoDetector(weights, min_score, torch_device(device))
    for photo in tqdm(waiting, "Drafting", unit=" photos", leave=False, disable=None):
        with source.skipping(photo):
            rgb = read_rgb(photo)
            instances = detect(rgb)
            _write_new(photo.with_suffix(".json"), _draft(photo, rgb, instances, Path(model).name))
            drafted.files.append(photo.with_suffix(".json"))
            drafted.boxes.update(instance.label for instance in instances)
    return drafted


def annotate(folder: str | Path) -> None:
    """Open labelme on `folder` with the three classes preset, and wait until it is closed."""
    folder = Source(Path(folder)).path.absolute()
    if find_spec("labelme"):
        program = [sys.executable, "-P", "-m", "labelme"]
    elif path := shutil.which("labelme"):
        program = [path]
    else:
        raise InputError("labelme is not installed; run: pip install labelme")
    if status := subprocess.run(
        [*program, str(folder), "--labels", ",".join(CLASSES)], check=False
    ).returncode:
        raise InputError(f"labelme ended with status {status}; it needs a display")


def _draft(photo: Path, rgb: np.ndarray, instances: list[Instance], model: str) -> bytes:
    sample = Sample(photo, rgb.shape[1], rgb.shape[0], instances, extra={"model_labelled": True})
    document = labelme.document(sample, photo.name)
    for shape, instance in zip(document["shapes"], instances, strict=True):
        shape["description"] = f"{instance.extra['source_label']}, {MODEL_FLAG} by {model}"
    return json.dumps(document, indent=2).encode()


def _write_new(path: Path, data: bytes) -> None:
    """Fails if `path` exists, also if labelme saved it a moment ago; leaves no cut file behind."""
    try:
        file = path.open("xb")
    except FileExistsError:
        raise InputError(f"{path.name} is already there, and stays as it is") from None
    try:
        with file:
            file.write(data)
    except BaseException:
        path.unlink()
        raise
