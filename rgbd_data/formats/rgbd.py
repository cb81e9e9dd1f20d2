"""Unlabelled colour and depth pairs, as the tools of RealSense, Kinect, Open3D and TUM save them."""

import functools
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rgbd_data.camera import Camera, read_camera
from rgbd_data.captures.pairing import ARRAY_SUFFIXES, pair_files
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import PhotoHeader, ScaledSample
from rgbd_data.formats.source import Contents, Source, entries, text_lines
from rgbd_data.images import PHOTO_SUFFIXES
from rgbd_data.runtime.files import read_document
from rgbd_data.sample import Sample

log = logging.getLogger(__name__)

_TUM_LISTS = {"associations.txt", "depth.txt", "rgb.txt"}
_TUM_MM_PER_UNIT = 0.2


class _Rig(NamedTuple):
    camera: Camera | None = None
    mm_per_unit: float | None = None


def read(source: Source) -> Contents:
    if not source.path.is_dir():
        raise InputError(f"{source.path}: give the folder that holds the colour and depth pictures")
    return Contents(_samples(source))


def _samples(source: Source) -> Iterator[Sample]:
    pairs, spare = pair_files(source.files(PHOTO_SUFFIXES | ARRAY_SUFFIXES), source.path)

    @functools.cache
    def rig(folder: Path) -> _Rig:
        """What the nearest files say, from `folder` up to the source."""
        above = _Rig() if folder == source.path else rig(folder.parent)
        own = _rig_in(folder, source)
        return _Rig(own.camera or above.camera, own.mm_per_unit or above.mm_per_unit)

    given = _read_rig(source.camera) if source.camera else _Rig()
    for colour, depth in pairs:
        found = rig(colour.parent)
        with source.skipping(colour):
            if depth is None:
                raise InputError(
                    "no depth picture has its name or time, as depth/7.png has that of rgb/7.jpg"
                )
            size = PhotoHeader.read(colour).size
            sample = ScaledSample(colour, *size, depth_path=depth, depth_kind="metric", labelled=[])
            sample.mm_per_unit = source.depth_scale or given.mm_per_unit or found.mm_per_unit or 1.0
            sample.split = source.split_of(colour) or "train"
            snapshot = _snapshot_camera(colour, depth, size)
            if camera := given.camera or snapshot or found.camera:
                if (camera.width, camera.height) != size:
                    sizes = "{} x {}, but its camera file is for {} x {}".format(
                        *size, camera.width, camera.height
                    )
                    raise InputError(f"is {sizes}; give the colour camera's as --camera")
                sample.camera = camera
            yield sample
    for depth in spare:
        source.skip(depth, "no colour picture has its name or time")


def _rig_in(folder: Path, source: Source) -> _Rig:
    files = entries(folder)
    rigs = {}
    for name, path in files.items():
        is_camera = ("camera" in name or "intrinsic" in name) and "depth" not in name
        if is_camera and name.endswith((".json", ".yaml", ".yml")) and not source.camera:
            try:
                rigs[_read_rig(path)] = path
            except InputError as error:
                log.warning("Passed over %s", error)
    if len(rigs) > 1:
        raise InputError(f"{' and '.join(map(str, rigs.values()))}: differ; name one with --camera")
    rig = next(iter(rigs), _Rig())
    if not (rig.mm_per_unit or source.depth_scale or _TUM_LISTS.isdisjoint(files)):
        log.info("%s is in TUM's layout, so --depth-scale is taken as %s.", folder, _TUM_MM_PER_UNIT)
        return _Rig(rig.camera, _TUM_MM_PER_UNIT)
    return rig


def _read_rig(path: Path) -> _Rig:
    """Open3D's `depth_scale` is the units in a metre, and BOP's the millimetres in a unit."""
    camera, fields = read_camera(path), read_document(path)
    scale = fields.get("depth_scale")
    if scale is not None and not (isinstance(scale, int | float) and 0 < scale < math.inf):
        raise InputError(f"{path}: its depth_scale must be a positive number")
    return _Rig(camera, 1000 / scale if scale and "intrinsic_matrix" in fields else scale)


def _snapshot_camera(colour: Path, depth: Path, size: tuple[int, int]) -> Camera | None:
    """RealSense Viewer saves each stream with its intrinsics, which show whether depth was aligned."""
    ours, theirs = _viewer_intrinsics(colour), _viewer_intrinsics(depth)
    if ours and theirs and math.dist(ours, theirs) > 1:
        raise InputError("its depth was saved with other intrinsics; align depth to colour first (rs.align)")
    return Camera(*ours, *size) if ours else None


def _viewer_intrinsics(picture: Path) -> tuple[float, float, float, float] | None:
    path = picture.with_name(f"{picture.stem}_metadata.csv")
    fields = dict(line.partition(",")[::2] for line in text_lines(path)) if path.is_file() else {}
    if "Fx" not in fields:
        return None
    fx, fy, cx, cy = (float(fields[key]) for key in ("Fx", "Fy", "PPx", "PPy"))
    return fx, fy, cx, cy
