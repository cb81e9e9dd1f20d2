"""Depth files as cameras' tools save them: in any unit, as a picture, a NumPy array or bare 16-bit values."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.images import read_unchanged
from rgbd_data.runtime.limits import check_pixels

NEAREST_SCENE_MM = 20  # no depth camera works nearer, so smaller numbers are in another unit
_NO_READING = 65535  # as some Kinect recordings mark it


def read_depth_mm(path: Path, mm_per_unit: float, width: int, height: int) -> np.ndarray:
    """(H, W) uint16, with 0 for no reading. The size is used only for a `.raw` file, which states none."""
    values = _values(path, width, height)
    if values.ndim != 2 or values.dtype.itemsize == 1 or values.dtype.kind not in "fiu":
        kind = "a colour picture" if values.ndim == 3 else f"{values.dtype.itemsize * 8}-bit {values.dtype}"
        raise InputError(f"{path}: depth must be one 16-bit channel, but this is {kind}; save the raw depth")
    depth = values.astype(np.float32) * np.float32(mm_per_unit)
    readings = (depth > 0) & np.isfinite(depth) & (values != _NO_READING)
    kept = readings & (depth < 65535.5)
    depth = np.where(kept, depth, np.float32(0))
    if 0 < depth.max() < NEAREST_SCENE_MM or np.count_nonzero(kept) < np.count_nonzero(readings) / 10:
        typical = float(np.median(values[readings])) * mm_per_unit
        raise InputError(
            f"{path}: its typical depth would be {typical:.3g} mm; give --depth-scale as the millimetres "
            "in one unit: 1 for most cameras, 0.2 for TUM, 1000 for metres"
        )
    return np.rint(depth).astype(np.uint16)


def _values(path: Path, width: int, height: int) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        try:
            values = np.lib.format.open_memmap(path, "r")  # never unpickles
        except (SyntaxError, TokenError, ValueError) as error:
            raise InputError(f"{path}: cannot be read as an array of numbers: {error}") from error
        check_pixels(path, values.size)
        return np.array(values[..., 0] if values.shape[2:] == (1,) else values)
    if path.suffix.lower() == ".raw":
        if path.stat().st_size != 2 * width * height:
            raise InputError(
                f"{path}: is not {width} x {height} 16-bit values, as its photo needs; align depth to colour"
            )
        return np.fromfile(path, "<u2").reshape(height, width)
    return read_unchanged(path)
