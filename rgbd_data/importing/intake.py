"""Checking a source's samples before any is written: every picture decodes, and every box lies on it."""

import hashlib
import io
import json
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.formats.photos import FrameSample, rgb_file
from rgbd_data.formats.source import Source
from rgbd_data.images import encode_depth, is_deep, open_picture
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Sample

_CHUNK = 16


@dataclass(slots=True)
class Checked:
    """A sample that can be written."""

    sample: Sample
    header: PhotoHeader
    suffix: str | None  # of the copy; None if the photo has to be encoded anew
    photo_hash: str
    digest: bytes = b""  # of its pictures and labels
    depth_file: Path | bytes | None = None  # its own depth as a dataset's PNG, where the check has found that

    def depth_png(self) -> bytes | None:
        """The sample's own depth as a dataset's file."""
        if self.depth_file:
            return self.depth_file if isinstance(self.depth_file, bytes) else self.depth_file.read_bytes()
        depth = self.sample.depth()
        return None if depth is None else encode_depth(_upright(depth, self.sample, self.header))


def checked_samples(samples: Iterable[Sample], source: Source) -> Iterator[Checked]:
    """The usable samples, in order. The others are listed in `source.skipped`."""

    def attempt(sample: Sample) -> tuple[Sample, Checked | Exception]:
        try:
            return sample, _check(sample)
        except Exception as error:  # raised again below, so that causes are listed in order
            return sample, error

    for sample, checked in thread_map(attempt, samples, chunk_size=_CHUNK):
        with source.skipping(sample.rgb_path):
            if isinstance(checked, Exception):
                raise checked
            clip_boxes(sample, source)
            yield checked


def clip_boxes(sample: Sample, source: Source) -> None:
    """Cut boxes at the picture's edges, and list those of which nothing is left."""
    kept = []
    for instance in sample.instances:
        x0, y0, x1, y1 = map(float, instance.box_xyxy)
        x0, y0, x1, y1 = (
            max(x0, 0.0),
            max(y0, 0.0),
            min(x1, float(sample.width)),
            min(y1, float(sample.height)),
        )
        if x1 - x0 >= 0.001 and y1 - y0 >= 0.001:
            instance.box_xyxy = x0, y0, x1, y1
            kept.append(instance)
        else:
            source.skip(
                sample.rgb_path, f"one '{instance.label}' box is left out: it has no area on the picture"
            )
    sample.instances = kept


def _check(sample: Sample) -> Checked:
    data = rgb_file(sample)
    with open_picture(sample.rgb_path, data) as picture:
        deep, header = is_deep(picture), PhotoHeader.of(picture)
        suffix = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png"}.get(picture.format or "")
        suffix = None if deep else suffix  # other tools would show it nearly black
        picture.draft("L", (1, 1))  # a JPEG is still read to its end, but at an eighth of the size
        picture.load()
    if header.size != (sample.width, sample.height):
        raise InputError(
            "is {} x {}, but its labels say {} x {}".format(*header.size, sample.width, sample.height)
        )
    json.dumps([sample.extra, [instance.extra for instance in sample.instances]], allow_nan=False)
    checked = Checked(
        sample, header, suffix if header.orientation == 1 else None, hashlib.sha256(data).hexdigest()
    )
    labels = sample.id, sample.split, sample.instances, sample.camera, sample.labelled, sample.extra
    digest = hashlib.sha256(f"{checked.photo_hash}{labels!r}".encode(errors="backslashreplace"))
    depth, checked.depth_file = _own_depth(sample, header)
    if depth is not None:
        digest.update(depth.tobytes())
    checked.digest = digest.digest()
    return checked


def _own_depth(sample: Sample, header: PhotoHeader) -> tuple[np.ndarray | None, Path | bytes | None]:
    """The upright depth, and its `Checked.depth_file`. A PNG that needs no change is copied."""
    if isinstance(sample, FrameSample):
        values = sample.frame.depth_values()
        depth = _upright(sample.frame.depth_from(values), sample, header)
        file = sample.frame.depth_file
        if file and np.array_equal(values, depth) and _is_depth_png(file, depth):
            return depth, file
        return depth, encode_depth(depth)  # kept, as registering it again would cost more
    if (stored := sample.depth()) is None:
        return None, None
    depth, file = _upright(stored, sample, header), sample.depth_path
    as_stored = depth is stored and type(sample).depth is Sample.depth
    return depth, file if as_stored and file and _is_depth_png(file, depth) else None


def _upright(depth: np.ndarray, sample: Sample, header: PhotoHeader) -> np.ndarray:
    if depth.shape[::-1] == header.size:
        return depth
    if depth.shape[::-1] == header.stored_size:
        return np.ascontiguousarray(header.upright_pixels(depth))
    sizes = "{} x {}, but the photo is {} x {}".format(*depth.shape[::-1], *header.size)
    raise InputError(f"its depth {sample.depth_path} is {sizes}; align depth to colour first")


def _is_depth_png(file: Path | bytes, depth: np.ndarray) -> bool:
    """Whether its header is that of one 16-bit channel, of the size of `depth`."""
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        return stream.read(26)[12:] == b"IHDR" + struct.pack(">IIBx", *depth.shape[::-1], 16)
