"""Finding colour pictures in a folder, and the depth picture of each."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

from rgbd_data.dataset import MANIFEST, Dataset
from rgbd_data.errors import InputError
from rgbd_data.files import find_files
from rgbd_data.formats.photos import name_key
from rgbd_data.images import PHOTO_SUFFIXES, open_picture
from rgbd_data.sample import DepthKind

log = logging.getLogger(__name__)

BOXES_SUFFIX, MAPS_SUFFIX = ".boxes.jpg", ".explain.png"
_STREAM_WORDS = {"color", "colors", "colour", "depth", "depths", "image", "images", "img", "rgb"}
_MASK_FOLDERS = {"mask", "mask_visib", "masks"}


@dataclass(frozen=True)
class Pair:
    rgb: Path
    depth: Path | None = None
    depth_kind: DepthKind | None = None  # where the folder itself says


def find_pairs(folder: Path) -> list[Pair]:
    """Two pictures are a pair if their paths differ only in words such as `rgb`, `color` and `depth`."""
    if (folder / MANIFEST).is_file():
        dataset = Dataset(folder)
        samples = [sample for split in dataset.splits for sample in dataset.samples(split)]
        return [Pair(sample.rgb_path, sample.depth_path, sample.depth_kind) for sample in samples]
    colours = []
    depths: dict[tuple[str, ...], Path] = {}
    for path in find_files(folder, PHOTO_SUFFIXES):
        inner = path.relative_to(folder)
        if path.name.endswith((BOXES_SUFFIX, MAPS_SUFFIX)) or not _MASK_FOLDERS.isdisjoint(inner.parts):
            continue
        if not _is_depth(path, inner):
            colours.append(path)
        elif (twin := depths.setdefault(_key(inner), path)) != path:
            raise InputError(f"{twin} and {path}: are both depth for one picture; keep one")
    if not colours:
        raise InputError(f"{folder}: holds no colour pictures")
    pairs = [Pair(path, depths.get(_key(path.relative_to(folder)))) for path in colours]
    if depths and (alone := [pair.rgb for pair in pairs if pair.depth is None]):
        if len(alone) == len(pairs):
            raise InputError(
                f"{folder}: no depth picture is named after a colour one, as depth/7.png after rgb/7.jpg"
            )
        log.warning("%d pictures have no depth picture, such as %s", len(alone), alone[0])
    return pairs


def _is_depth(path: Path, inner: Path) -> bool:
    if not {"depth", "depths"}.isdisjoint(_words(inner)):
        return True
    with open_picture(path) as picture:
        return picture.mode.startswith("I;16")


def _words(path: Path) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", name_key(path.with_suffix("").as_posix()))


def _key(path: Path) -> tuple[str, ...]:
    return tuple(word for word in _words(path) if word not in _STREAM_WORDS)
