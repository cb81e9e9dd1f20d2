"""The photo that an annotation describes: finding it, and bringing boxes to its upright frame."""

import itertools
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from rgbd_data.captures.depth_files import as_millimetres, read_depth_values
from rgbd_data.captures.frame import Frame
from rgbd_data.errors import InputError
from rgbd_data.formats.source import Source
from rgbd_data.images import PHOTO_SUFFIXES, read_rgb
from rgbd_data.runtime.files import folded, name_key
from rgbd_data.sample import Box, Sample

_LABEL_FOLDERS = {"annotation", "annotations", "json", "jsons", "label", "labels", "xml", "xmls"}
_PHOTO_FOLDERS = {"color", "image", "images", "img", "jpegimages", "rgb"}
_FEW = 4


class EmbeddedSample(Sample):
    """A sample whose colour picture lies inside the file `rgb_path`, among other things."""

    def rgb_file(self) -> bytes:
        """The picture as the bytes of a JPEG, PNG or other picture file."""
        raise NotImplementedError

    def rgb(self) -> np.ndarray:
        return read_rgb(self.rgb_path, self.rgb_file())


@dataclass(kw_only=True)
class FrameSample(EmbeddedSample):
    """A sample whose pictures are those of a frame."""

    frame: Frame

    def rgb_file(self) -> bytes:
        return self.frame.rgb_file()

    def depth(self) -> np.ndarray | None:
        return self.frame.depth()


@dataclass
class ScaledSample(Sample):
    """A sample whose depth file is in any form and unit that `captures` reads."""

    mm_per_unit: float = 1.0

    def depth(self) -> np.ndarray | None:
        if self.depth_path is None:
            return None
        values = read_depth_values(self.depth_path, (self.width, self.height))
        return as_millimetres(values, self.mm_per_unit, self.depth_path)


def rgb_file(sample: Sample) -> bytes:
    return sample.rgb_file() if isinstance(sample, EmbeddedSample) else sample.rgb_path.read_bytes()


def whole_pixels(box: Box, width: int, height: int) -> tuple[int, int, int, int]:
    """The nearest box of whole pixels, at least one, on a picture of this size."""
    x0, y0 = min(max(round(box[0]), 0), width - 1), min(max(round(box[1]), 0), height - 1)
    return x0, y0, max(min(round(box[2]), width), x0 + 1), max(min(round(box[3]), height), y0 + 1)


def extent(points: Iterable[Sequence[Any]]) -> Box:
    """The box around (x, y) points."""
    pairs = [(float(x), float(y)) for x, y in points]
    if not pairs or not all(math.isfinite(x + y) for x, y in pairs):
        raise InputError("a shape has no points, or a coordinate that is not a number")
    xs, ys = zip(*pairs, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


class PhotoFinder:
    """Finds photos by the names that annotations give, which are often stale or from another system.

    It looks no further up than the source's parent folder, so an annotation cannot pull in any file it likes.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._reach = folded(source.folder).parent

    def find(self, annotation: Path, *names: str | None) -> Path:
        """The photo of the first of `names` that exists."""
        given = [name for name in names if name]
        for name in given:
            if photo := self.look_for(annotation, name):
                return photo
        name = PureWindowsPath(given[0] if given else annotation.name).name
        raise InputError(f"no photo is found for {name}; if the photos lie elsewhere, give --images")

    def look_for(self, annotation: Path, name: str) -> Path | None:
        """The photo `name`, wherever it now lies and whatever its suffix."""
        path = PureWindowsPath(name)  # takes both kinds of slash
        return self._as_written(annotation, path) or self._by_stem(annotation, path)

    @cached_property
    def photos(self) -> list[Path]:
        """All photos where those of this source are looked for."""
        source = self._source
        photos = source.files(PHOTO_SUFFIXES, source.images or source.folder)
        if not photos and not source.images:
            folder = folded(source.folder)
            for inner in (folder, folder.parent):
                if inner.name.lower() in _LABEL_FOLDERS:
                    return source.files(PHOTO_SUFFIXES, inner.parent)
        return photos

    @cached_property
    def _index(self) -> dict[str, _Namesakes]:
        index: dict[str, list[Path]] = {}
        for photo in self.photos:
            index.setdefault(name_key(photo.stem), []).append(photo)
        return {stem: _Namesakes(photos) for stem, photos in index.items()}

    def _as_written(self, annotation: Path, name: PureWindowsPath) -> Path | None:
        if name.suffix.lower() not in PHOTO_SUFFIXES:
            return None
        images = self._source.images
        for folder in [images] if images else [annotation.parent, self._source.folder]:
            path = Path(os.path.normpath(folder / name.as_posix()))
            if folded(path).is_relative_to(folded(images) if images else self._reach) and path.is_file():
                return path
        return None

    def _by_stem(self, annotation: Path, name: PureWindowsPath) -> Path | None:
        namesakes = self._index.get(name_key(name.stem))
        likely = namesakes.likely(annotation, name) if namesakes else ()
        free = (photo for photo in likely if not self._is_anothers(photo, annotation))
        photos = list(itertools.islice(free, _FEW))
        if len(photos) < 2:
            return photos[0] if photos else None
        ranked = sorted((_likeness(photo, annotation, name), photo) for photo in photos)
        if ranked[-1][0] == ranked[-2][0]:
            raise InputError(f"its photo could be {ranked[-2][1]} or {ranked[-1][1]}")
        return ranked[-1][1]

    def _is_anothers(self, photo: Path, annotation: Path) -> bool:
        """Whether a photo of the right name lies in another split, or has labels of its own elsewhere."""
        ours, theirs = self._source.split_of(annotation), self._source.split_of(photo)
        if ours and theirs and ours[:3] != theirs[:3]:
            return True
        if photo.parent == annotation.parent or self._source.images:
            return False
        twins = [photo.with_suffix(annotation.suffix)]
        for here, there in zip(annotation.parts[:-1], photo.parts[:-1], strict=False):
            if here.lower() in _LABEL_FOLDERS and there.lower() in _PHOTO_FOLDERS:
                twins.append(Path(*(here if part == there else part for part in twins[0].parts)))
        return annotation not in twins and any(twin.exists() for twin in twins)


class _Namesakes:
    """The photos of one stem. Recordings reuse their frames' names in every folder, so there may be many."""

    def __init__(self, photos: list[Path]) -> None:
        self._photos = photos
        self._groups: dict[object, set[int]] = {}
        if len(photos) > _FEW:
            photos.sort(key=lambda one: (_PHOTO_FOLDERS.isdisjoint(map(name_key, one.parts)), len(one.parts)))
            for number, photo in enumerate(photos):
                folders = [name_key(part) for part in photo.parts[:-1]]
                ending = "in", name_key(photo.parent.name)
                for key in (("like", _plain_folder(photo)), ending, *photo.parents, *folders):
                    self._groups.setdefault(key, set()).add(number)

    def likely(self, annotation: Path, name: PureWindowsPath) -> Iterable[Path]:
        """Those that `_likeness` would rank first, found by look-ups where there are too many to rank."""
        if not self._groups:
            return self._photos

        def groups(*keys: object) -> list[set[int]]:
            return [
                group for key in keys if 0 < len(group := self._groups.get(key, set())) < len(self._photos)
            ]

        placed = groups(
            ("like", _plain_folder(annotation)), ("in", name_key(name.parent.name)), *annotation.parents
        )
        numbers: set[int] = set()
        for group in (*placed, *sorted(groups(*sorted(_hints(annotation))), key=len)):
            numbers = (numbers & group or numbers) if numbers else group
            if len(numbers) <= _FEW:
                break
        return (self._photos[number] for number in sorted(numbers)) if numbers else self._photos


def _hints(annotation: Path) -> set[str]:
    """The names that the folders of its photo may have."""
    return {name_key(part) for part in (*annotation.parts[:-1], *annotation.stem.split("_"))}


def _plain_folder(file: Path) -> tuple[str, ...]:
    """Equal for `day1/labels` and `day1/images`."""
    return tuple(part for part in file.parts[:-1] if part.lower() not in _LABEL_FOLDERS | _PHOTO_FOLDERS)


def _likeness(photo: Path, annotation: Path, name: PureWindowsPath) -> tuple[int, ...]:
    parts = [name_key(part) for part in photo.parts]
    wanted = [name_key(part) for part in name.parts]
    same_ending = _common_length(parts[::-1], wanted[::-1])
    shared_folders = len(_hints(annotation).intersection(parts[:-1]))
    same_start = _common_length(photo.parts, annotation.parts)
    in_photo_folder = not _PHOTO_FOLDERS.isdisjoint(parts[same_start:-1])
    return same_ending > 1, same_start, shared_folders, same_ending, in_photo_folder, -len(parts)


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, first, second, strict=False)))
