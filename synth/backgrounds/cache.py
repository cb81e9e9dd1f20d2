"""The user's frames and photos, analysed once and cached."""

import hashlib
import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numba
import numpy as np
import safetensors.numpy
from tqdm import tqdm
from zlib_ng import zlib_ng

from rgbd_data.camera import Camera
from rgbd_data.captures.frame import Frame, refusal, warn
from rgbd_data.captures.reader import is_live, read_frames
from rgbd_data.depth import DepthEstimator
from rgbd_data.depth.estimator import batches_at_once, locate_model
from rgbd_data.errors import InputError
from rgbd_data.images import RELATIVE_RANGE, encode_jpeg
from rgbd_data.runtime.devices import torch_device
from rgbd_data.runtime.files import cache_folder, replacing
from rgbd_data.runtime.pretrained import model_digest
from rgbd_data.runtime.threads import network_map, thread_map, torch_cores
from rgbd_data.synth.backgrounds.floor import find_floor
from rgbd_data.synth.backgrounds.supports import find_supports

log = logging.getLogger(__name__)
MAX_RECORDED = 1000  # frames of one recording; neighbours add little, and each takes 2 MB of the cache
_VERSION = 4
_FAULTS_SHOWN = 10
_OVERSIZE = 1.5  # a stored picture covers the output this many times, which leaves room to crop


class BackgroundImage(NamedTuple):
    rgb: np.ndarray
    inverse_depth: np.ndarray  # float32, of any scale; 0 where unknown
    support: np.ndarray  # int8: the row of `planes`, or -1
    planes: np.ndarray  # (k, 3), as `find_supports` gives them


@dataclass(frozen=True)
class CachedBackground:
    source: Path
    path: Path  # in the cache
    metric: bool
    own_scale: bool = False  # it shows the user's cell, and its one support is the floor there
    camera: Camera | None = None  # of such a frame, where known

    @property
    def digest(self) -> str:
        return self.path.stem

    def has_support(self) -> bool:
        with safetensors.safe_open(self.path, "numpy") as stored:
            return stored.get_tensor("planes").size > 0

    def floor_mm(self) -> float:
        """The median depth of the floor, for a frame that keeps its own scale."""
        with safetensors.safe_open(self.path, "numpy") as stored:
            return float(stored.get_tensor("floor_mm")[0])

    def load(self) -> BackgroundImage:
        stored = safetensors.numpy.load_file(self.path)
        rgb = cv2.imdecode(stored["rgb"], cv2.IMREAD_COLOR_RGB)
        assert rgb is not None
        support = np.frombuffer(zlib_ng.decompress(stored["support"].data), np.int8).reshape(rgb.shape[:2])
        return BackgroundImage(
            rgb, _inverse(_resized(stored["depth"], rgb), self.metric), support, stored["planes"]
        )


def prepare_backgrounds(
    source: Path,
    camera: Camera,
    depth_model: str,
    device: str,
    own_scale: bool = False,
    calibration: Path | None = None,
) -> list[CachedBackground]:
    """Each distinct frame of `source`, in order. Those that cannot be read are left out, with a warning.

    With `own_scale`, those with metric depth are the user's cell, as the camera of `calibration` took it.
    """
    if is_live(source):
        raise InputError(
            f"--backgrounds {source}: first save its frames, with `import rgbd {source} --n 100`"
        )
    cache, faults = cache_folder("backgrounds").absolute(), list[tuple[Path | str, str]]()

    def entry_for(frame: Frame, content: str, depth: object) -> CachedBackground:
        metric = frame.depth_kind == "metric"
        cell = (True, frame.camera) if own_scale and metric else ()
        key = (_VERSION, camera.width, camera.height, content, depth, *cell)
        path = cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.safetensors"
        return CachedBackground(Path(frame.place), path, metric, *cell)

    def prepare(frame: Frame) -> tuple[str, CachedBackground | Frame] | None:
        """A photo stays a frame, until its depth is estimated."""
        try:
            content, depth = frame.hashes()
            if depth is None:
                return content, frame.packed()
            entry = entry_for(
                frame, content, (depth, frame.depth_kind, frame.mm_per_unit, frame.registration)
            )
            if not entry.path.exists():
                _store_frame(entry, frame, camera)
            return content, entry
        except InputError as error:
            faults.append((frame.place, str(error)))
            return None

    frames = read_frames(
        source,
        skip=lambda *fault: faults.append(fault),
        camera=calibration if own_scale else None,
        at_most=MAX_RECORDED,
        lenient=True,
    )
    prepared = tqdm(
        thread_map(prepare, frames), "Finding surfaces", unit=" frames", leave=False, disable=None
    )
    distinct = dict(filter(None, prepared))
    if not distinct:
        raise refusal(*min(faults, key=str, default=(source, "holds no colour pictures")))
    for fault in sorted(faults, key=str)[:_FAULTS_SHOWN]:
        warn(*fault)
    entries = {content: one for content, one in distinct.items() if isinstance(one, CachedBackground)}
    if photos := {content: one for content, one in distinct.items() if isinstance(one, Frame)}:
        model = _locate(depth_model, next(iter(photos.values())))
        weights = model_digest(model)
        entries |= {content: entry_for(photo, content, weights) for content, photo in photos.items()}
        new = [
            (entries[content], photo)
            for content, photo in photos.items()
            if not entries[content].path.exists()
        ]
        _estimate(new, model, device, camera)
    return [entries[content] for content in distinct]


def _locate(depth_model: str, photo: Frame) -> Path:
    try:
        return locate_model(depth_model)
    except InputError as error:
        raise InputError(
            f"{photo.place}: has no depth picture, so --background-depth must estimate one. {error}"
        ) from error


def _estimate(photos: list[tuple[CachedBackground, Frame]], model: Path, device: str, camera: Camera) -> None:
    if not photos:
        return
    estimate = DepthEstimator(model, device)

    def store(batch: Sequence[tuple[CachedBackground, Frame]]) -> None:
        rgbs = [_shrunk(photo, camera) for _, photo in batch]
        for (entry, _), rgb, depth in zip(batch, rgbs, estimate(rgbs), strict=True):
            _store(entry, rgb, depth)

    batches = list(itertools.batched(photos, estimate.batch_size, strict=False))
    done = network_map(store, batches, batches_at_once(torch_device(device), torch_cores()))
    list(tqdm(done, "Estimating depth", len(batches), unit_scale=estimate.batch_size, leave=False))


def with_supports(pictures: list[CachedBackground], folder: Path) -> list[CachedBackground]:
    """Drop, with a warning, the RGB-D frames that show no level surface."""
    usable = [picture for picture in pictures if not picture.metric or picture.has_support()]
    if not usable:
        raise InputError(
            f"{folder}: no frame shows a table or floor that parts could rest on; "
            "capture frames that do, or use --placement random"
        )
    if left_out := sorted({picture.source for picture in pictures} - {picture.source for picture in usable}):
        names = ", ".join(path.name for path in left_out[:5]) + (", ..." if len(left_out) > 5 else "")
        log.warning(
            "%d of %d backgrounds show no level surface, and are left out: %s",
            len(left_out),
            len(pictures),
            names,
        )
    return usable


def _store_frame(entry: CachedBackground, frame: Frame, camera: Camera) -> None:
    depth, rgb = frame.depth(full_size=False), _shrunk(frame, camera)
    assert depth is not None
    _store(entry, rgb, _resized(depth, rgb) if depth.shape[1] > rgb.shape[1] else depth)


def _store(entry: CachedBackground, rgb: np.ndarray, depth: np.ndarray) -> None:
    """Write one cache entry. Depth is not compressed, as one may be read for each sample."""
    full_size = _resized(depth, rgb)
    support, planes = (find_floor if entry.own_scale else find_supports)(_inverse(full_size, entry.metric))
    files = {"rgb": encode_jpeg(rgb), "support": zlib_ng.compress(support.data, 1)}
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    if entry.own_scale and len(planes):
        arrays["floor_mm"] = np.array([np.median(full_size[(support == 0) & (full_size > 0)])])
    with replacing(entry.path) as file:
        file.write(safetensors.numpy.save(arrays | {"depth": depth, "planes": planes}))


def _resized(depth: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    return cv2.resize(depth, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _shrunk(frame: Frame, camera: Camera) -> np.ndarray:
    width, height = frame.size
    scale = min(_OVERSIZE * max(camera.width / width, camera.height / height), 1)
    size = round(width * scale), round(height * scale)
    rgb = frame.rgb(least_side=min(size))
    return cv2.resize(
        rgb, size, interpolation=cv2.INTER_AREA if len(rgb) > 1.5 * size[1] else cv2.INTER_LINEAR
    )


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _inverse(depth: np.ndarray, metric: bool) -> np.ndarray:
    inverse, gain = np.empty(depth.shape, np.float32), np.float32((RELATIVE_RANGE - 1) / 65535)
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            value = np.float32(depth[y, x])
            inverse[y, x] = (np.float32(1) / value if value else 0) if metric else 1 + value * gain
    return inverse
