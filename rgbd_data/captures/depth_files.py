"""Depth as cameras' tools save it: in any unit, as a picture, an array or bare 16-bit values."""

from pathlib import Path

import numpy as np

from rgbd_data.camera.model import Size
from rgbd_data.errors import InputError
from rgbd_data.images import quantise_relative, read_unchanged
from rgbd_data.runtime.files import BAD_ARRAY_ERRORS
from rgbd_data.runtime.limits import MAX_PIXELS, check_pixels
from rgbd_data.runtime.muting import muted_stdout

ARRAY_SUFFIXES = frozenset({".exr", ".npy", ".npz", ".pfm", ".raw"})  # files that hold nothing but depth
NEAREST_SCENE_MM = 20  # no depth camera works nearer, so smaller numbers are in another unit
_NO_READING = 65535  # as some Kinect recordings mark it


def read_depth_values(path: Path, size: Size, data: bytes | None = None) -> np.ndarray:
    """One channel, as stored in `path` or in `data`. `size` is that of a `.raw` file, which states none."""
    suffix = "" if data else path.suffix.lower()
    if suffix == ".raw":
        if path.stat().st_size != 2 * size[0] * size[1]:
            sizes = "{} x {}".format(*size)
            raise InputError(f"{path}: is not {sizes} 16-bit values, as its photo is; align depth to colour")
        return np.fromfile(path, "<u2").reshape(size[::-1])
    if suffix in (".npy", ".npz"):
        values = _array(path)
    else:
        values = _exr(path) if suffix == ".exr" else read_unchanged(path, data)
    # Renderers write one value to all three channels.
    if values.ndim == 3 and values.size and values.dtype.itemsize > 1:
        channels = values[..., :3]
        if np.array_equal(
            channels, np.broadcast_to(values[..., :1], channels.shape), values.dtype.kind == "f"
        ):
            values = values[..., 0]
    if values.ndim != 2 or values.dtype.itemsize == 1 or values.dtype.kind not in "fiu" or not values.size:
        kind = "a colour picture" if values.ndim == 3 else f"{values.dtype.itemsize * 8}-bit {values.dtype}"
        raise InputError(f"{path}: depth must be one 16-bit channel, but this is {kind}; save the raw depth")
    return values


def as_millimetres(values: np.ndarray, mm_per_unit: float | None, place: object) -> np.ndarray:
    """(H, W) uint16, with 0 for no reading. Floats that are too small to be millimetres are metres."""
    if values.dtype == np.uint16 and values.min() == 1 and values.max() == _NO_READING:
        raise InputError(f"{place}: spans 1 to 65535, as relative depth does; give --depth-kind relative")
    readings = (values > 0) & (values < np.inf) & (values != _NO_READING)
    if values.dtype.kind == "f" and mm_per_unit in (None, 1) and readings.any():
        mm_per_unit = 1000 if np.median(values[readings][::16]) < NEAREST_SCENE_MM else 1
    scale = mm_per_unit or 1
    with np.errstate(over="ignore", invalid="ignore"):
        depth = values.astype(np.float32) * np.float32(scale)
    kept = readings & (depth < 65534.5)
    depth = np.where(kept, depth, np.float32(0))
    if 0 < depth.max() < NEAREST_SCENE_MM or np.count_nonzero(kept) < np.count_nonzero(readings) / 10:
        raise InputError(
            f"{place}: its typical depth would be {float(np.median(values[readings])) * scale:.3g} mm; give "
            "--depth-scale as the millimetres in one unit: 1 for most cameras, 0.2 for TUM, 1000 for metres"
        )
    return np.rint(depth).astype(np.uint16)


def as_relative(values: np.ndarray, place: object) -> np.ndarray:
    """Inverse depth of any scale as a dataset's `relative` depth."""
    if not np.isfinite(values).all():
        raise InputError(f"{place}: relative depth has no holes, but this has values that are not numbers")
    return values if values.dtype == np.uint16 and values.min() == 1 else quantise_relative(values)


def _array(path: Path) -> np.ndarray:
    """NumPy unpickles nothing unless it is told to."""
    try:
        stored = np.load(path, mmap_mode="r")
        if isinstance(stored, np.ndarray):
            check_pixels(path, stored.size)
            return np.array(stored)
        with stored:
            names = [name for name in stored if "depth" in name.lower()] or list(stored)
            if len(names) != 1:
                raise ValueError(f"it holds {', '.join(stored) or 'nothing'}; name one array depth")
            if stored.zip.getinfo(f"{names[0]}.npy").file_size > 8 * MAX_PIXELS:
                raise ValueError(f"the limit is {MAX_PIXELS // 10**6} megapixels")
            return stored[names[0]]
    except (*BAD_ARRAY_ERRORS, KeyError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as an array of numbers: {error}") from error


def _exr(path: Path) -> np.ndarray:
    import OpenEXR

    try:
        with OpenEXR.File(str(path), header_only=True) as file:
            low, high = file.header()["dataWindow"]
            check_pixels(path, int(np.prod(high.astype(np.int64) - low + 1)))
        with muted_stdout(), OpenEXR.File(str(path)) as file:  # it prints, not raises, if pixels are missing
            if not file.parts:
                raise ValueError("it is cut short or damaged")
            channels = {name: channel.pixels for name, channel in file.channels().items()}
    except (IndexError, RuntimeError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as an EXR picture: {error}") from error
    names = [name for name in channels if name == "Z" or "depth" in name.lower()] or list(channels)
    if len(names) != 1:
        raise InputError(f"{path}: has the channels {', '.join(channels)}; name one of them Z")
    return channels[names[0]]
