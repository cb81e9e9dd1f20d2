"""YOLO labels with 8-bit TIFFs of four pages: red, green, blue and depth, as Ultralytics reads them.

A model trained on these needs each new frame's depth mapped in the same way: call `four_channels`.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageSequence

from rgbd_data.captures.depth_files import NEAREST_SCENE_MM
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import EmbeddedSample
from rgbd_data.formats.source import Contents, Source
from rgbd_data.formats.target import Target, stem, write_bytes
from rgbd_data.formats.yolo import reader, writer
from rgbd_data.images import open_picture, quantise_relative
from rgbd_data.runtime.files import read_document
from rgbd_data.runtime.limits import check_pixels
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import DepthKind, Sample

_FRAMES_SURVEYED = 200
_CLIPPED_PERCENT = 0.5  # of the readings, at each end
# LZW's files are about half as large, but it takes longer than all the rest of the export.
_PACKBITS = [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_PACKBITS]


@dataclass(frozen=True)
class DepthMapping:
    """Depth as one byte: 0 is no reading, 1 the farthest and 255 the nearest.

    `metric`: 1 + 254 log(far_mm / z) / log(far_mm / near_mm), clipped, so each step is the same share of z.
    `relative`: inverse depth, stretched over 1..255 in each frame.
    """

    kind: DepthKind
    near_mm: float | None = None
    far_mm: float | None = None

    def __post_init__(self) -> None:
        if self.kind != "relative" and not (
            self.kind == "metric" and 0 < (self.near_mm or 0) < (self.far_mm or 0) < math.inf
        ):
            raise InputError("a depth range must be MIN:MAX in mm, with 0 < MIN < MAX")

    @classmethod
    def read(cls, data_yaml: str | Path) -> DepthMapping:
        document = read_document(Path(data_yaml))
        try:
            return cls(**document["depth_mapping"])
        except InputError, KeyError, TypeError:
            raise InputError(
                f"{data_yaml}: needs a line such as 'depth_mapping: {{kind: metric, near_mm: 300, far_mm: "
                "3000}' or 'depth_mapping: {kind: relative}', as `export yolo-rgbd` writes it"
            ) from None

    def to_bytes(self, depth: np.ndarray, kind: DepthKind = "metric") -> np.ndarray:
        """(H, W) uint8, from millimetres or, if `relative`, from inverse depth of any scale."""
        if self.kind == "relative":
            return _stretched(depth, kind)
        if kind != "metric":
            raise InputError("this mapping is of metric depth, so it cannot take relative depth")
        return self._table[depth] if depth.dtype == np.uint16 else self._logarithmic(depth)

    def from_bytes(self, channel: np.ndarray) -> np.ndarray:
        """(H, W) uint16, as a dataset stores depth of this kind."""
        if self.kind == "relative":
            return quantise_relative(np.maximum(channel, 1))
        assert self.near_mm and self.far_mm
        steps = np.geomspace(self.far_mm, self.near_mm, 255).round().clip(1, 65535)
        return np.append(0, steps).astype(np.uint16)[channel]

    @cached_property
    def _table(self) -> np.ndarray:
        return self._logarithmic(np.arange(1 << 16))

    def _logarithmic(self, depth_mm: np.ndarray) -> np.ndarray:
        assert self.near_mm and self.far_mm
        z = depth_mm.astype(np.float64)
        readings = np.isfinite(z) & (z > 0)
        z = np.where(readings, z, 1).clip(self.near_mm, self.far_mm)
        levels = 1.5 + 254 * np.log(self.far_mm / z) / math.log(self.far_mm / self.near_mm)
        return (levels * readings).astype(np.uint8)


def _stretched(depth: np.ndarray, kind: DepthKind) -> np.ndarray:
    readings = np.isfinite(depth) & ((depth > 0) | (kind == "relative"))
    channel = np.zeros(depth.shape, np.uint8)
    if readings.any():
        values = depth[readings].astype(np.float32)
        channel[readings] = 1.5 + quantise_relative(1 / values if kind == "metric" else values) * (
            254 / 65535
        )
    return channel


def four_channels(
    rgb: np.ndarray,
    depth: np.ndarray | None,
    mapping: DepthMapping | str | Path,
    *,
    depth_kind: DepthKind = "metric",
) -> np.ndarray:
    """A frame as the (H, W, 4) uint8 array that a model trained on an export takes.

    `rgb` is (H, W, 3) uint8 in RGB order. `depth` is (H, W) in millimetres, with 0 for no reading.
    `mapping` is the export's `data.yaml` or, to save reading that for each frame, `DepthMapping.read` of it.
    """
    if not isinstance(mapping, DepthMapping):
        mapping = DepthMapping.read(mapping)
    if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,):
        raise InputError(f"colour must be (H, W, 3) uint8, not {rgb.shape} {rgb.dtype}")
    if depth is None:
        return np.dstack([rgb, np.zeros(rgb.shape[:2], np.uint8)])
    if depth.shape != rgb.shape[:2]:
        raise InputError(f"depth is {depth.shape}, but colour is {rgb.shape[:2]}; align depth to colour")
    is_metric_float = depth_kind == "metric" and depth.dtype.kind == "f"
    if is_metric_float and 0 < depth.max(where=np.isfinite(depth), initial=0) < NEAREST_SCENE_MM:
        raise InputError("depth must be in millimetres, but this looks like metres; multiply it by 1000")
    return np.dstack([rgb, mapping.to_bytes(depth, depth_kind)])


@dataclass
class _Paged(EmbeddedSample):
    mapping: DepthMapping | None = None

    def rgb_file(self) -> bytes:
        return cv2.imencode(".bmp", cv2.merge(_pages(self.rgb_path, 0, 3)[::-1]))[1].tobytes()

    def depth(self) -> np.ndarray | None:
        assert self.mapping
        return self.mapping.from_bytes(*_pages(self.depth_path, 3, 4)) if self.depth_path else None


def _pages(path: Path, start: int, end: int) -> list[np.ndarray]:
    with open_picture(path) as picture:
        for page in itertools.islice(ImageSequence.Iterator(picture), end):
            check_pixels(path, page.width * page.height)
    _, pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED, range=(start, end))
    forms = {(page.shape, page.dtype.name) for page in pages}
    if len(pages) != end - start or forms != {(pages[0].shape[:2], "uint8")}:
        raise InputError(f"{path}: is not a TIFF of four 8-bit pages: red, green, blue and depth")
    return list(pages)


def read(source: Source) -> Contents:
    path = reader.settings_file(source)
    if path is None or path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{source.path}: has no data.yaml, which says what the fourth channel means")
    mapping, contents = DepthMapping.read(path), reader.read_with(source, path)

    def samples() -> Iterator[Sample]:
        for sample in contents.samples:
            own = {field.name: getattr(sample, field.name) for field in fields(Sample)}
            with source.skipping(sample.rgb_path):
                if _pages(sample.rgb_path, 3, 4)[0].any():
                    own |= {"depth_path": sample.rgb_path, "depth_kind": mapping.kind}
                yield _Paged(**own, mapping=mapping)

    return replace(contents, samples=samples())


def write(target: Target, depth_range_mm: tuple[float, float] | None = None) -> None:
    mapping = _fitted_mapping(target, depth_range_mm)

    def write_photo(sample: Sample, folder: Path) -> None:
        rgb, depth = sample.rgb(), sample.depth()
        if depth is not None and depth.shape != rgb.shape[:2]:
            raise InputError(f"{sample.depth_path}: has another size than {sample.rgb_path}")
        channel = np.zeros_like(rgb[..., 0]) if depth is None else mapping.to_bytes(depth, _kind(sample))
        _, tiff = cv2.imencodemulti(".tiff", [*cv2.split(rgb), channel], _PACKBITS)
        write_bytes(folder / f"{stem(sample)}.tiff", tiff.tobytes())

    recorded = {key: value for key, value in asdict(mapping).items() if value is not None}
    writer.write(target, write_photo=write_photo, channels=4, depth_mapping=recorded)
    target.note(sum(not one.depth_path for one in target.samples), "Pictures with no depth, which is 0 there")


def _kind(sample: Sample) -> DepthKind:
    return sample.depth_kind or "metric"


def _fitted_mapping(target: Target, depth_range_mm: tuple[float, float] | None) -> DepthMapping:
    samples = [sample for sample in target.samples if sample.depth_path]
    if not samples:
        raise InputError(f"{target.origin}: has no depth; export it as yolo, or import it with --depth")
    if any(_kind(sample) == "relative" for sample in samples):
        if depth_range_mm:
            raise InputError(f"{target.origin}: holds relative depth, to which --depth-range cannot apply")
        target.notes.append("The set holds relative depth, so each frame's depth is stretched over 1..255")
        return DepthMapping("relative")
    near_mm, far_mm = depth_range_mm or _depth_range_mm(samples)
    target.notes.append(f"Depth is mapped as with --depth-range {near_mm:g}:{far_mm:g}")
    return DepthMapping("metric", float(near_mm), float(far_mm))


def _depth_range_mm(samples: list[Sample]) -> tuple[int, int]:
    surveyed = samples[:: math.ceil(len(samples) / _FRAMES_SURVEYED)]
    depths = (depth for depth in thread_map(Sample.depth, surveyed, chunk_size=8) if depth is not None)
    readings = np.concatenate([depth[depth > 0][::37] for depth in depths])
    if not readings.size:
        raise InputError(
            f"{samples[0].depth_path}: has no reading, like the others tried; give --depth-range"
        )
    near_mm, far_mm = np.percentile(readings, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT])
    return math.floor(near_mm), math.floor(far_mm) + 1
