"""SUN RGB-D: the release's frame folders, the toolbox's `allsplit.mat`, and 2D boxes of the 19 classes."""

import io
import logging
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from zlib_ng import zlib_ng

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import extent
from rgbd_data.formats.source import Contents, Source, text_lines
from rgbd_data.images import read_depth
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import find_files, read_document
from rgbd_data.runtime.limits import MAX_MATLAB_BYTES, MB, read_at_most
from rgbd_data.sample import Box, Instance, Sample

log = logging.getLogger(__name__)

_NAMES = """bathtub bed bookshelf box chair counter desk door dresser garbage_bin lamp monitor night_stand
pillow sink sofa table tv toilet"""
CLASSES = {name: id for id, name in enumerate(_NAMES.split(), 1)}
BOX_FILE = "SUNRGBDMeta2DBB_v2.mat"
_PLACES = (".", "SUNRGBDtoolbox/traintestSUNRGBD", "SUNRGBDtoolbox/Metadata", "traintestSUNRGBD", "nyu")


class _SunSample(Sample):
    def depth(self) -> np.ndarray:
        """The files hold millimetres with their bits turned three places to the left."""
        assert self.depth_path
        stored = read_depth(self.depth_path)
        return (stored >> 3) | (stored << 13)


def find_release_file(source: Source, name: str) -> Path | None:
    """A download of this name, where unpacking puts it: in the source's folder, or beside that."""
    paths = (
        top / place / name for top in (source.folder, source.folder.absolute().parent) for place in _PLACES
    )
    return next((path for path in paths if path.is_file()), None)


def read_matlab(path: Path, *names: str) -> list[Any]:
    try:
        _check_unpacked_size(path)
        variables = scipy.io.loadmat(path, variable_names=names, simplify_cells=True)
        return [variables[name] for name in names]
    except InputError:
        raise
    except Exception as error:  # SciPy raises many kinds for a cut file
        raise InputError(f"{path}: is cut short, or does not hold {' and '.join(names)}: {error}") from error


def _check_unpacked_size(path: Path) -> None:
    """After 128 bytes come the variables, each with its type and length. Those of type 15 are deflated."""
    data, unpacked = io.BytesIO(read_at_most(path, MAX_MATLAB_BYTES)), 0
    order = ">" if data.read(128).endswith(b"MI") else "<"
    while len(tag := data.read(8)) == 8:
        kind, length = struct.unpack(f"{order}II", tag)
        packed, inflater = data.read(length), zlib_ng.decompressobj()
        for start in range(0, len(packed) if kind == 15 else 0, 1 << 14):
            unpacked += len(inflater.decompress(packed[start : start + (1 << 14)]))
            if unpacked > MAX_MATLAB_BYTES:
                raise InputError(f"{path}: unpacks to over {MAX_MATLAB_BYTES // MB:,} MB, which is the limit")


def read(source: Source) -> Contents:
    root = source.folder / "SUNRGBD" if (source.folder / "SUNRGBD").is_dir() else source.folder
    lists = find_release_file(source, "allsplit.mat")
    if lists is None:
        raise InputError(f"{source.path}: has no allsplit.mat; unpack SUNRGBDtoolbox.zip beside SUNRGBD")
    train, test = read_matlab(lists, "alltrain", "alltest")
    splits = {
        _key(entry): split
        for split, entries in (("train", train), ("test", test))
        for entry in _items(entries)
    }
    present = {key: split for key, split in sorted(splits.items()) if (root / key).is_dir()}
    if len(present) < len(splits):
        log.warning("%s holds %d of the release's %d frames", root, len(present), len(splits))
    return Contents(_samples(source, root, present, _revised_boxes(source)), CLASSES)


def _key(path: str) -> str:
    """A frame's folder under `SUNRGBD`. The lists hold paths on the authors' server."""
    return "/".join(part for part in path.rpartition("SUNRGBD/")[2].split("/") if part not in ("", ".."))


def _items(value: Any) -> list[Any]:
    """MATLAB stores a list of one as that one."""
    return list(value) if isinstance(value, list | np.ndarray) else [value]


def _revised_boxes(source: Source) -> dict[str, Any]:
    path = find_release_file(source, BOX_FILE)
    if path is None:
        log.warning("There is no %s, so boxes come from each frame's own, older annotation, if any", BOX_FILE)
        return {}
    (frames,) = read_matlab(path, "SUNRGBDMeta2DBB")
    try:
        return {_key(frame["sequenceName"]): frame["groundtruth2DBB"] for frame in _items(frames)}
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{path}: a frame has no sequenceName or no groundtruth2DBB") from error


def _samples(source: Source, root: Path, splits: dict[str, str], boxes: dict[str, Any]) -> Iterator[Sample]:
    for key, split in splits.items():
        folder = root / key
        with source.skipping(folder):
            photo = _only_file(folder / "image", ".jpg")
            filled = folder / "depth_bfx"  # with its holes filled, as the paper uses it
            depth = _only_file(filled if filled.is_dir() else folder / "depth", ".png")
            fx, _, cx, _, fy, cy, *_ = map(float, " ".join(text_lines(folder / "intrinsics.txt")).split())
            named = _listed_boxes(boxes[key]) if key in boxes else _outlined_boxes(folder)
            size = PhotoHeader.read(photo).size
            yield _SunSample(
                photo,
                *size,
                _instances(named or []),
                split=split,
                depth_path=depth,
                depth_kind="metric",
                camera=Camera.from_matrix(
                    [fx, 0, cx - 1, 0, fy, cy - 1, 0, 0, 1], *size
                ),  # MATLAB counts pixels from 1
                labelled=[] if named is None else None,
            )


def _only_file(folder: Path, suffix: str) -> Path:
    files = find_files(folder, {suffix})
    if len(files) != 1:
        raise InputError(f"{folder.name} must hold one {suffix} file, not {len(files)}")
    return files[0]


def _listed_boxes(records: Any) -> list[tuple[str, Box]]:
    boxes = []
    for record in _items(records):
        if np.size(record["gtBb2D"]) == 4:
            x, y, width, height = map(float, record["gtBb2D"])
            boxes.append((str(record["classname"]), (x, y, x + width, y + height)))
    return boxes


def _outlined_boxes(folder: Path) -> list[tuple[str, Box]] | None:
    """The extents of a frame's polygons, or None if it has no annotation."""
    paths = [folder / name / "index.json" for name in ("annotation2D3D", "annotation2Dfinal")]
    document = next((read_document(path) for path in paths if path.is_file()), None)
    if not document or not document["frames"]:
        return None
    objects, boxes = document["objects"], []
    for polygon in document["frames"][0]["polygon"]:
        if (
            polygon
            and isinstance(polygon["x"], list)
            and polygon["x"]
            and 0 <= polygon["object"] < len(objects)
        ):
            name = (objects[polygon["object"]] or {}).get("name", "")
            boxes.append((name, extent(zip(polygon["x"], polygon["y"], strict=False))))
    return boxes


def _instances(named: list[tuple[str, Box]]) -> list[Instance]:
    """Those of the 19 classes. Corners come as pixel numbers that count from 1."""
    instances = []
    for text, (x0, y0, x1, y1) in named:
        name = text.partition(":")[0].strip(" _").lower().replace(" ", "_")
        if (name := "tv" if name == "television" else name) in CLASSES:
            instances.append(Instance(name, (x0 - 1, y0 - 1, x1, y1)))
    return instances
