"""Checking a source's samples before any is written: every picture decodes, and every box lies on it."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.formats.photos import rgb_file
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

    def depth(self) -> np.ndarray | None:
        """The sample's own depth, upright."""
        depth = self.sample.depth()
        if depth is None or depth.shape[::-1] == self.header.size:
            return depth
        if depth.shape[::-1] == self.header.stored_size:
            return np.ascontiguousarray(self.header.upright_pixels(depth))
        sizes = "{} x {}, but the photo is {} x {}".format(*depth.shape[::-1], *self.header.size)
        raise InputError(f"its depth {self.sample.depth_path} is {sizes}; align depth to colour first")

    def depth_png(self) -> bytes | None:
        """The sample's own depth as a dataset's file. One that is that already is not decoded again."""
        path = self.sample.depth_path
        if path and type(self.sample).depth is Sample.depth and self.header.orientation == 1:
            data = path.read_bytes()
            if data.startswith(b"\x89PNG"):
                return data
        depth = self.depth()
        return None if depth is None else encode_depth(depth)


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
    if (depth := checked.depth()) is not None:
        digest.update(depth.tobytes())
    checked.digest = digest.digest()
    return checked
