"""The one pass over the pictures: each is decoded to its end, and a few numbers are kept of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from rgbd_data.audit.depth_measures import DepthMeasures, measure_depth, object_distances_mm
from rgbd_data.audit.duplicates import fingerprint
from rgbd_data.audit.findings import Finding
from rgbd_data.audit.labels import file_fault
from rgbd_data.audit.parts import Parts
from rgbd_data.captures.alignment import SIDE, Alignment, measure_alignment
from rgbd_data.errors import InputError
from rgbd_data.images import is_deep, open_picture, read_depth, read_rgb
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Sample


@dataclass(slots=True)
class Reading:
    """What one sample's files held. A field is None where its file is absent or at fault."""

    faults: list[Finding] = field(default_factory=list)
    digest: bytes = b""  # of the colour pixels
    fingerprints: np.ndarray | None = None  # (2, 64): of the picture and of its mirror image
    depth: DepthMeasures | None = None
    alignment: Alignment | None = None
    distances_mm: list[float] = field(default_factory=list)  # one for each instance; NaN if unknown


def read_pictures(samples: Sequence[Sample], parts: Parts) -> list[Reading]:
    readings = thread_map(lambda sample: _read(sample, parts), samples, chunk_size=32)
    return list(tqdm(readings, "Checking", len(samples), unit=" pictures", leave=False, disable=None))


def read_small_rgb(path: Path, side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """A picture, shrunk while decoding if its longer side stays `side` or more, and its full upright size."""
    if not path.is_file():  # opening a pipe would wait for ever
        raise InputError(f"{path}: no such file")
    with open_picture(path) as picture:
        deep, header = is_deep(picture), PhotoHeader.of(picture)
        if picture.mode == "RGB" and not deep and header.orientation == 1:
            width, height = (max(length * side // max(picture.size), 1) for length in picture.size)
            picture.draft("RGB", (width, height))
            return np.asarray(picture), header.size
    rgb = read_rgb(path)
    return rgb, (rgb.shape[1], rgb.shape[0])


def _read(sample: Sample, parts: Parts) -> Reading:
    reading = Reading()
    rgb, depth = _colour(sample, reading.faults), _depth(sample, reading.faults)
    reading.distances_mm = object_distances_mm(depth, sample, parts)
    if rgb is not None:
        small = cv2.resize(rgb, (32, 32), interpolation=cv2.INTER_AREA)
        reading.digest = hashlib.sha256(rgb.data).digest()
        reading.fingerprints = np.array([fingerprint(small), fingerprint(cv2.flip(small, 1))])
    if depth is not None:
        reading.depth = measure_depth(depth, sample, parts)
    if rgb is not None and depth is not None:
        reading.alignment = measure_alignment(rgb, depth, sample.depth_kind == "relative")
    return reading


def _colour(sample: Sample, faults: list[Finding]) -> np.ndarray | None:
    try:
        rgb, size = read_small_rgb(sample.rgb_path, SIDE)
    except InputError as error:
        faults.append(file_fault(sample.rgb_path, error, sample.rgb_path))
        return None
    return rgb if _fits(sample, sample.rgb_path, size, faults) else None


def _depth(sample: Sample, faults: list[Finding]) -> np.ndarray | None:
    if (path := sample.depth_path) is None:
        return None
    try:
        depth = read_depth(path)
    except (InputError, OSError, cv2.error) as error:
        faults.append(_depth_fault(path, error)._replace(picture=sample.rgb_path))
        return None
    return depth if _fits(sample, path, depth.shape[::-1], faults) else None


def _depth_fault(path: Path, error: Exception) -> Finding:
    """Tells a whole picture of too few bits from a broken file."""
    try:
        if path.is_file():
            with open_picture(path) as picture:
                picture.load()
                if picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
                    what = "8-bit" if picture.mode in ("1", "L", "LA") else "an 8-bit colour picture"
                    return Finding("depth-8-bit", path, f"the depth is {what}")
    except InputError as cause:
        error = cause
    return file_fault(path, error)


def _fits(sample: Sample, path: Path, size: tuple[int, ...], faults: list[Finding]) -> bool:
    if size == (sample.width, sample.height):
        return True
    message = "is {} x {}, but its record says {} x {}".format(*size, sample.width, sample.height)
    faults.append(Finding("size-mismatch", path, message, picture=sample.rgb_path))
    return False
