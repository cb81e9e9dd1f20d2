"""Running a detector on picture files, and drawing what it finds."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.captures.depth_files import read_depth_mm
from rgbd_data.captures.pairing import ARRAY_SUFFIXES, pair_files
from rgbd_data.dataset import Dataset
from rgbd_data.dataset.reader import MANIFEST
from rgbd_data.depth import DepthEstimator
from rgbd_data.detector.detect import Detector, camera_for, checked_depth
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.errors import InputError
from rgbd_data.images import PHOTO_SUFFIXES, encode_jpeg, read_depth, read_rgb
from rgbd_data.runtime.files import find_files, replacing
from rgbd_data.runtime.threads import network_map
from rgbd_data.sample import DepthKind

log = logging.getLogger(__name__)

BOXES_SUFFIX, MAPS_SUFFIX = ".boxes.jpg", ".explain.png"


class Pair(NamedTuple):
    rgb: Path
    depth: Path | None = None
    depth_kind: DepthKind | None = None  # these two where a dataset states them
    camera: Camera | None = None


def detect_files(
    detector: Detector,
    source: Path,
    depth: Path | None = None,
    *,
    out: Path | None = None,
    camera: Camera | None = None,
    depth_kind: DepthKind = "metric",
    depth_scale: float = 1.0,
    estimator: DepthEstimator | None = None,
    threshold: float | None = None,
    explain: bool = False,
) -> Iterator[tuple[Path, Detections]]:
    """Each colour picture at `source`, a file or a folder, and what is in it.

    `estimator` gives depth to the pictures that have none. Drawn pictures go under `out`, if it is given.
    """
    if source.is_dir() and depth:
        raise InputError(f"{source}: is a folder, whose depth pictures are found by name; leave out {depth}")
    folder, pairs = (
        (source, find_pairs(source)) if source.is_dir() else (source.parent, [Pair(source, depth)])
    )

    def detect(pair: Pair) -> tuple[Path, Detections]:
        rgb, kind = read_rgb(pair.rgb), pair.depth_kind or depth_kind
        intrinsics = camera or pair.camera
        values = _read_depth(pair, kind, depth_scale, rgb)
        if values is None and estimator:
            (values,), kind = estimator([rgb]), "relative"
        try:
            found = detector(rgb, values, intrinsics, depth_kind=kind, threshold=threshold)
        except InputError as error:
            raise InputError(f"{pair.rgb}{f' and {pair.depth}' if pair.depth else ''}: {error}") from error
        if out:
            inner = pair.rgb.relative_to(folder)
            name = out / (inner.name if ".." in inner.parts else inner)
            with replacing(name.with_name(name.name + BOXES_SUFFIX)) as file:
                file.write(encode_jpeg(found.draw(rgb)))
            if explain:
                from rgbd_data.detector.inference.explain import draw_maps, stream_maps

                focal_px = camera_for(intrinsics, rgb).fx if intrinsics else None
                tensors = detector.tensors(rgb, checked_depth(rgb, values, kind), kind, focal_px)
                maps = stream_maps(detector.predictor, tensors)
                draw_maps(rgb, maps, name.with_name(name.name + MAPS_SUFFIX))
        return pair.rgb, found

    # Matplotlib, which draws the explanations, is not made for threads.
    yield from map(detect, pairs) if explain or len(pairs) == 1 else network_map(detect, pairs)


def find_pairs(folder: Path) -> list[Pair]:
    """A dataset's samples or, in any other folder, the pictures that are named alike."""
    if (folder / MANIFEST).is_file():
        dataset = Dataset(folder)
        samples = [sample for split in dataset.splits for sample in dataset.samples(split)]
        found = [
            Pair(sample.rgb_path, sample.depth_path, sample.depth_kind, sample.camera) for sample in samples
        ]
    else:
        paths = find_files(folder, PHOTO_SUFFIXES | ARRAY_SUFFIXES)
        pairs, spare = pair_files(
            (p for p in paths if not p.name.endswith((BOXES_SUFFIX, MAPS_SUFFIX))), folder
        )
        found, alone = [Pair(*pair) for pair in pairs], [rgb for rgb, depth in pairs if depth is None]
        if spare and alone and len(alone) == len(pairs):
            raise InputError(f"{spare[0]}: has no colour picture; name pairs as in rgb/7.jpg and depth/7.png")
        if 0 < len(alone) < len(pairs):
            log.warning("%d pictures have no depth picture, such as %s", len(alone), alone[0])
    if not found:
        raise InputError(f"{folder}: holds no colour pictures")
    return found


def _read_depth(pair: Pair, kind: DepthKind, mm_per_unit: float, rgb: np.ndarray) -> np.ndarray | None:
    if pair.depth is None:
        return None
    if pair.depth_kind or kind == "relative":
        return read_depth(pair.depth)
    return read_depth_mm(pair.depth, mm_per_unit, rgb.shape[1], rgb.shape[0])
