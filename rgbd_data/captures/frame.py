"""One colour picture with its depth and its camera, wherever it is stored."""

import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from rgbd_data.camera import Calibration, Camera, read_calibration
from rgbd_data.camera.model import Size, same_shape
from rgbd_data.captures.depth_files import as_millimetres, as_relative, read_depth_values
from rgbd_data.captures.registration import Registration
from rgbd_data.errors import InputError
from rgbd_data.images import encode_depth, encode_jpeg, read_rgb
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import file_hash
from rgbd_data.sample import DepthKind

log = logging.getLogger(__name__)

Skip = Callable[[Path | str, str], None]  # is told of each file or frame that is left out, and the cause


def warn(place: Path | str, cause: str) -> None:
    log.warning("Skipped %s: %s", place, cause.removeprefix(f"{place}: "))


def refusal(place: Path | str, cause: str) -> InputError:
    """What `warn` would say, as the error of a source that has no usable frame."""
    return InputError(cause if cause.startswith(str(place)) else f"{place}: {cause}")


@dataclass(frozen=True)
class FrameOptions:
    """What the user says of some frames. It wins over what their files say."""

    camera: str | Path | None = None  # a calibration file
    depth_scale: float | None = None  # millimetres in one unit
    depth_kind: DepthKind = "metric"
    aligned: bool = False  # depth is aligned with colour already, so do not test or register it
    every: int = 1
    topics: Sequence[str] = ()  # of a recording: colour, and then depth
    at_most: int | None = None  # frames: the first of a live camera, or evenly spread over a recording
    # For a use that needs no intrinsics: pass over a calibration that does not fit, and take depth of another
    # resolution unless its edges show that it is not aligned.
    lenient: bool = False

    def __post_init__(self) -> None:
        if self.depth_scale is not None and not 0 < self.depth_scale < math.inf:
            raise InputError(f"--depth-scale must be a positive number, not {self.depth_scale}")
        if self.every < 1 or self.depth_kind not in ("metric", "relative") or len(self.topics) > 2:
            raise InputError("--every is 1 or more, --depth-kind metric or relative, and --topics one or two")

    def calibration(self) -> Calibration | None:
        return read_calibration(self.camera) if self.camera else None

    def unit(self, *calibrations: Calibration | None) -> float | None:
        """The millimetres in one unit of depth, as the user or else the first calibration states them."""
        return self.depth_scale or next(
            (one.mm_per_unit for one in calibrations if one and one.mm_per_unit), None
        )


@dataclass(frozen=True, kw_only=True)
class Frame:
    """Its pixels are decoded only when asked for, and any thread may ask."""

    name: str  # a relative path, which no other frame of the source has
    path: Path  # the file that holds its colour
    size: Size
    camera: Camera | None = None
    depth_kind: DepthKind | None = None  # None if it has no depth
    true_scale: bool = True  # as in `Sample`
    mm_per_unit: float | None = None
    registration: Registration | None = None
    resampled: bool = False  # its depth is aligned, but may have another resolution

    @property
    def place(self) -> str:
        """What to call it in a message."""
        return str(self.path)

    def rgb(self, least_side: int | None = None) -> np.ndarray:
        """(H, W, 3) uint8. A JPEG may shrink to `least_side`, to save time."""
        return read_rgb(Path(self.place), self.rgb_file(), least_side)

    def depth(self, full_size: bool = True) -> np.ndarray | None:
        """(H, W) uint16 as a dataset holds it, aligned with the colour."""
        return None if self.depth_kind is None else self.depth_from(self.depth_values(), full_size)

    def depth_from(self, values: np.ndarray, full_size: bool = True) -> np.ndarray:
        """`depth`, given `depth_values`."""
        depth = self.in_dataset_units(values)
        size = depth.shape[1], depth.shape[0]
        if self.registration and size == self.registration.depth.size:
            return self.registration(depth)
        if size == self.size and not self.registration:
            return depth
        if self.resampled and same_shape(size, self.size):
            return cv2.resize(depth, self.size, interpolation=cv2.INTER_NEAREST_EXACT) if full_size else depth
        sizes = "is {} x {}, but its colour picture is {} x {}".format(*size, *self.size)
        raise InputError(
            f"{self.depth_place}: {sizes}; align depth to colour, or give a --camera file with both cameras"
        )

    def in_dataset_units(self, values: np.ndarray) -> np.ndarray:
        if self.depth_kind == "relative":
            return as_relative(values, self.depth_place)
        return as_millimetres(values, self.mm_per_unit, self.depth_place)

    def packed(self) -> Frame:
        """The same frame in few enough bytes to keep."""
        return self

    @property
    def depth_place(self) -> str:
        raise NotImplementedError

    @property
    def depth_file(self) -> Path | bytes | None:
        """The file that `depth_values` reads, or its bytes."""
        raise NotImplementedError

    def rgb_file(self) -> bytes:
        """The colour as the bytes of a picture file."""
        raise NotImplementedError

    def depth_values(self) -> np.ndarray:
        """The depth as it is stored."""
        raise NotImplementedError

    def hashes(self) -> tuple[str, str | None]:
        """Of the stored colour, and of the stored depth."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class FileFrame(Frame):
    depth_path: Path | None = None

    @property
    def depth_place(self) -> str:
        return str(self.depth_path)

    @property
    def depth_file(self) -> Path | None:
        return self.depth_path

    def rgb(self, least_side: int | None = None) -> np.ndarray:
        return read_rgb(self.path, least_side=least_side)

    def rgb_file(self) -> bytes:
        return self.path.read_bytes()

    def depth_values(self) -> np.ndarray:
        assert self.depth_path
        own = self.registration.depth.size if self.registration else self.size
        values = read_depth_values(self.depth_path, own)
        if self.size[0] != self.size[1] and values.shape == self.size:  # stored sideways, as the photo may be
            return np.ascontiguousarray(PhotoHeader.read(self.path).upright_pixels(values))
        return values

    def hashes(self) -> tuple[str, str | None]:
        return file_hash(self.path), file_hash(self.depth_path) if self.depth_path else None


@dataclass(frozen=True, kw_only=True)
class MemoryFrame(Frame):
    """A frame of a recording, a live camera or a point cloud. Each picture is an array or a file's bytes."""

    colour: np.ndarray | bytes = field(repr=False)
    values: np.ndarray | bytes | None = field(default=None, repr=False)
    number: int | None = None  # in its recording, from 1

    @property
    def place(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}, frame {self.number}"

    @property
    def depth_place(self) -> str:
        return f"{self.place}'s depth"

    @property
    def depth_file(self) -> bytes | None:
        return self.values if isinstance(self.values, bytes) else None

    def rgb(self, least_side: int | None = None) -> np.ndarray:
        return super().rgb(least_side) if isinstance(self.colour, bytes) else self.colour

    def rgb_file(self) -> bytes:
        return self.colour if isinstance(self.colour, bytes) else encode_jpeg(self.colour)

    def depth_values(self) -> np.ndarray:
        assert self.values is not None
        if isinstance(self.values, bytes):
            return read_depth_values(Path(self.depth_place), self.size, self.values)
        return self.values

    def packed(self) -> MemoryFrame:
        png = None if (depth := self.depth()) is None else encode_depth(depth)
        return replace(self, colour=self.rgb_file(), values=png, mm_per_unit=1, registration=None)

    def hashes(self) -> tuple[str, str | None]:
        return _hash(self.colour), None if self.values is None else _hash(self.values)


def _hash(picture: np.ndarray | bytes) -> str:
    return hashlib.sha256(picture if isinstance(picture, bytes) else picture.tobytes()).hexdigest()
