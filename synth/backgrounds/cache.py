"""The user's frames and photos, analysed once and cached."""

import hashlib
import logging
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
from rgbd_data.captures.pairing import pair_pictures
from rgbd_data.depth import DepthEstimator
from rgbd_data.depth.estimator import batches_at_once, locate_model
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import PhotoHeader
from rgbd_data.images import RELATIVE_RANGE, encode_jpeg, read_depth, read_rgb
from rgbd_data.runtime.devices import torch_device
from rgbd_data.runtime.files import cache_folder, file_hash, replacing
from rgbd_data.runtime.pretrained import model_digest
from rgbd_data.runtime.threads import chunks, network_map, thread_map, torch_cores
from rgbd_data.synth.backgrounds.supports import find_supports

log = logging.getLogger(__name__)
_VERSION = 4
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

    @property
    def digest(self) -> str:
        return self.path.stem

    def has_support(self) -> bool:
        with safetensors.safe_open(self.path, "numpy") as stored:
            return stored.get_tensor("planes").size > 0

    def load(self) -> BackgroundImage:
        stored = safetensors.numpy.load_file(self.path)
        rgb = cv2.imdecode(stored["rgb"], cv2.IMREAD_COLOR_RGB)
        assert rgb is not None
        support = np.frombuffer(zlib_ng.decompress(stored["support"].data), np.int8).reshape(rgb.shape[:2])
        return BackgroundImage(
            rgb, _inverse(_resized(stored["depth"], rgb), self.metric), support, stored["planes"]
        )


def prepare_backgrounds(
    folder: Path, camera: Camera, depth_model: str, device: str
) -> list[CachedBackground]:
    """Each distinct picture under `folder`, in name order."""
    pairs = pair_pictures(folder)
    photo = next((colour for colour, depth in pairs if depth is None), None)
    try:
        model = locate_model(depth_model) if photo else None
    except InputError as error:
        raise InputError(
            f"{photo}: has no depth picture, so --background-depth must estimate one. {error}"
        ) from error
    weights, cache = model and model_digest(model), cache_folder("backgrounds").absolute()

    def identify(pair: tuple[Path, Path | None]) -> tuple[str, CachedBackground, Path | None]:
        colour, depth = pair
        content = file_hash(colour)
        key = (_VERSION, camera.width, camera.height, content, file_hash(depth) if depth else weights)
        path = cache / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.safetensors"
        return content, CachedBackground(colour, path, bool(depth)), depth

    identified = thread_map(identify, pairs, chunk_size=4)
    distinct = list({content: (entry, depth) for content, entry, depth in identified}.values())
    new = [(entry, depth) for entry, depth in distinct if not entry.path.exists()]
    frames = [(entry, depth) for entry, depth in new if depth]
    stored = thread_map(lambda frame: _store_frame(*frame, camera), frames, chunk_size=4)
    list(tqdm(stored, "Finding surfaces", len(frames), unit="frame", leave=False, disable=not frames))
    if model and (photos := [entry for entry, depth in new if not depth]):
        estimate = DepthEstimator(model, device)
        batches = list(chunks(photos, estimate.batch_size))
        at_once = batches_at_once(torch_device(device), torch_cores())
        done = network_map(lambda batch: _store_photos(batch, estimate, camera), batches, at_once)
        list(tqdm(done, "Estimating depth", len(batches), unit_scale=estimate.batch_size, leave=False))
    return [entry for entry, _ in distinct]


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


def _store_frame(entry: CachedBackground, depth_path: Path, camera: Camera) -> None:
    depth = read_depth(depth_path)
    (width, height), (rows, columns) = PhotoHeader.read(entry.source).size, depth.shape
    if abs(width * rows / (height * columns) - 1) > 0.01:
        raise InputError(
            f"{depth_path}: is {columns} x {rows}, but {entry.source.name} is {width} x {height}; "
            "save the depth aligned to the colour picture"
        )
    rgb = _read_shrunk(entry.source, width, height, camera)
    depth[depth == 65535] = 0  # some cameras mark a missing reading so
    _store(entry, rgb, _resized(depth, rgb) if columns > rgb.shape[1] else depth)


def _store_photos(entries: list[CachedBackground], estimate: DepthEstimator, camera: Camera) -> None:
    rgbs = [_read_shrunk(entry.source, *PhotoHeader.read(entry.source).size, camera) for entry in entries]
    for entry, rgb, depth in zip(entries, rgbs, estimate(rgbs), strict=True):
        _store(entry, rgb, depth)


def _store(entry: CachedBackground, rgb: np.ndarray, depth: np.ndarray) -> None:
    """Write one cache entry. Depth is not compressed, as one may be read for each sample."""
    support, planes = find_supports(_inverse(_resized(depth, rgb), entry.metric))
    files = {"rgb": encode_jpeg(rgb), "support": zlib_ng.compress(support.data, 1)}
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    with replacing(entry.path) as file:
        file.write(safetensors.numpy.save(arrays | {"depth": depth, "planes": planes}))


def _resized(depth: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    return cv2.resize(depth, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _read_shrunk(path: Path, width: int, height: int, camera: Camera) -> np.ndarray:
    scale = min(_OVERSIZE * max(camera.width / width, camera.height / height), 1)
    size = round(width * scale), round(height * scale)
    rgb = read_rgb(path, least_side=min(size))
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
