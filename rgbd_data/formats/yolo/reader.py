"""Reading YOLO labels, with their class names and splits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

import yaml

from rgbd_data.dataset.splits import split_named
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import PhotoFinder, extent
from rgbd_data.formats.source import Contents, Source, text_lines
from rgbd_data.images import PHOTO_SUFFIXES
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import read_document
from rgbd_data.sample import Instance, Sample

_YAML = {".yaml", ".yml"}
_NAME_LISTS = {"classes.txt", "labels.txt", "_darknet.labels"}
_OVERHANG = 0.5  # of the picture; more means that the file holds pixels, not fractions


def read(source: Source) -> Contents:
    path = settings_file(source)
    if _settings(path).get("channels") == 4:
        raise InputError(f"{path}: its pictures have four channels; import it as yolo-rgbd")
    return read_with(source, path)


def read_with(source: Source, path: Path | None) -> Contents:
    """The source's samples, with the classes that the file at `path` names."""
    settings = _settings(path)
    classes: dict[str, int] = {}
    for index, name in settings["names"].items():
        classes.setdefault(name, index + 1)
    if source.path.suffix.lower() in _YAML:
        source = replace(source, path=source.folder)
    return Contents(_samples(source, settings), classes)


def settings_file(source: Source) -> Path | None:
    """The file that names the classes: in the source or, if that is a `labels` folder, just above it."""
    if source.path.suffix.lower() in _YAML:
        return source.path
    files = source.files({*_YAML, ".names", ".txt", ".labels"}, source.folder)
    folder = source.folder.absolute()
    for inner in (folder, folder.parent):
        if inner.name.lower() == "labels":
            files += sorted(inner.parent.glob("*.*"))
    files = [path for path in files if not path.name.startswith(".")]
    for path in files:
        if path.suffix.lower() in _YAML:
            fields = read_document(path)
            if isinstance(fields, dict) and "names" in fields:
                return path
            if fields is None and path.stem.lower() == "data":
                raise InputError(f"{path}: is empty; list the classes in it as 'names', or delete it")
    lists = [path for path in files if path.name.lower() in _NAME_LISTS or path.suffix.lower() == ".names"]
    if len({tuple(filter(None, text_lines(path))) for path in lists}) > 1:
        raise InputError(
            f"{source.path}: its class lists differ ({', '.join(map(str, lists[:3]))}); keep one"
        )
    return lists[0] if lists else None


def _settings(path: Path | None) -> dict[str, Any]:
    """Ultralytics' data file, with `names` as a map from class number to name."""
    if path is None:
        return {"names": {}}
    if path.suffix.lower() not in _YAML:
        if not (listed := list(filter(None, text_lines(path)))):
            raise InputError(f"{path}: is empty; list the classes in it, one a line, or delete it")
        return {"names": dict(enumerate(listed))}
    fields = read_document(path)
    try:
        names = yaml.load(path.read_bytes(), yaml.BaseLoader)["names"]  # all text: `no` and `007` are names
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        numbered = {int(index): name for index, name in pairs}
        if not all(name.strip() for name in numbered.values()):
            raise InputError(f"{path}: a class in 'names' has no name")
        return fields | {"names": numbered}
    except AttributeError, KeyError, TypeError, ValueError, yaml.YAMLError:
        raise InputError(f"{path}: 'names' must be a list of class names, or map numbers to names") from None


def _samples(source: Source, settings: dict[str, Any]) -> Iterator[Sample]:
    finder = PhotoFinder(source)
    files = source.files({".txt"})
    lists = _split_lists(files, settings)
    listed = _SplitLists(lists)

    def sample(photo: Path, labels: Path | None) -> Sample:
        size = PhotoHeader.read(photo).size
        lines = enumerate(text_lines(labels), 1) if labels else ()
        instances = [_instance(line, number, size, settings) for number, line in lines if line]
        own = photo.parent.name if photo.parent.name in (settings.get("splits") or ()) else None
        split = own or listed.split_of(photo, 2) or source.split_of(photo) or listed.split_of(photo, 1)
        split = split or _split_in(settings, photo)
        return Sample(photo, *size, instances, split=split or (labels and source.split_of(labels)) or "train")

    labelled: dict[Path, Path] = {}
    unmatched = set()
    for path in files:
        if (
            path not in lists
            and path.name.lower() not in _NAME_LISTS
            and not path.name.lower().startswith(("readme", "licen"))
        ):
            with source.skipping(path):
                try:
                    photo = finder.find(path, path.name)
                except InputError:
                    unmatched.add(path.stem)  # so that no photo it may belong to passes as empty
                    raise
                if labelled.setdefault(photo, path) != path:
                    raise InputError(f"its photo {photo} already has the labels in {labelled[photo]}")
                yield sample(photo, path)
    if source.path.is_dir():  # by YOLO's rule, a photo with no file shows none of the classes
        folders = {photo.parent for photo in labelled}
        for photo in finder.photos:
            if photo.parent in folders and photo not in labelled and photo.stem not in unmatched:
                with source.skipping(photo):
                    yield sample(photo, None)


def _split_lists(files: list[Path], settings: dict[str, Any]) -> dict[Path, str]:
    """The lists of a split's photos: those that the data file names, and such as `autosplit_val.txt`."""
    named = {PureWindowsPath(str(settings.get(split))).name: split for split in ("test", "val", "train")}
    splits = ((path, named.get(path.name) or split_named(path.stem)) for path in files)
    return {path: split for path, split in splits if split and _lists_photos(path, split)}


def _lists_photos(path: Path, split: str) -> bool:
    if path.stem.lower() == split:
        return not _holds_boxes(path)
    return any(PureWindowsPath(line).suffix.lower() in PHOTO_SUFFIXES for line in text_lines(path))


class _SplitLists:
    """Listed paths are often stale, so the one that ends most like a photo's own path decides."""

    def __init__(self, lists: dict[Path, str]) -> None:
        self._splits: dict[tuple[str, ...], set[str]] = {}
        for path, split in lists.items():
            for line in filter(None, text_lines(path)):
                for ending in self._endings(PureWindowsPath(line)):
                    self._splits.setdefault(ending, set()).add(split)

    def split_of(self, photo: Path, least_parts: int) -> str | None:
        endings = (ending for ending in self._endings(photo) if len(ending) >= least_parts)
        splits = next(filter(None, map(self._splits.get, endings)), set())
        splits = splits - {"trainval"} or splits  # which repeats the other two
        return min(splits) if len(splits) == 1 else None

    @staticmethod
    def _endings(path: PurePath) -> Iterator[tuple[str, ...]]:
        parts = (*path.parts[:-1], path.stem)
        return (parts[start:] for start in range(len(parts)))


def _holds_boxes(path: Path) -> bool:
    """Tells the labels of a photo called `train` from the list of a split's photos."""
    return any(re.fullmatch(r"[-\d.e\s]+", line) and len(line.split()) > 1 for line in text_lines(path))


def _split_in(settings: dict[str, Any], photo: Path) -> str | None:
    """The split whose folder in the data file holds `photo`."""
    for split in ("train", "val", "test"):
        folders = settings.get(split) or []
        for folder in folders if isinstance(folders, list) else [folders]:
            parts = [part for part in PureWindowsPath(str(folder)).parts if part != ".."]
            if parts and f"/{'/'.join(parts)}/" in photo.absolute().as_posix():
                return split
    return None


def _instance(line: str, number: int, size: tuple[int, int], settings: dict[str, Any]) -> Instance:
    try:
        index, *values = map(float, line.split())
    except ValueError:
        raise InputError(f"line {number}: '{line[:60]}' is not numbers with spaces between") from None
    names = settings["names"]
    if not index.is_integer() or index < 0 or (names and index not in names):
        raise InputError(f"line {number}: there is no class {index:g}")
    if len(values) in (4, 5) or (len(values) > 4 and "kpt_shape" in settings):  # a score or keypoints follow
        x, y, width, height = values[:4]
        if width < 0 or height < 0:
            raise InputError(f"line {number}: the width or height is negative")
        box = extent([(x - width / 2, y - height / 2), (x + width / 2, y + height / 2)])
    elif len(values) >= 6 and len(values) % 2 == 0:  # an outline or an oriented box
        box = extent(zip(values[::2], values[1::2], strict=True))
    else:
        raise InputError(f"line {number}: expected 'class cx cy w h', but found {len(values) + 1} values")
    if min(box) < -_OVERHANG or max(box) > 1 + _OVERHANG:
        raise InputError(f"line {number}: coordinates must be fractions of the picture, from 0 to 1")
    x0, y0, x1, y1 = box
    return Instance(
        names.get(index, f"{index:.0f}"), (x0 * size[0], y0 * size[1], x1 * size[0], y1 * size[1])
    )
