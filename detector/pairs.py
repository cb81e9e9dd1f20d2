"""A colour picture with its depth: reading the pair, checking it, and depth as the networks take it."""

import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.images import RELATIVE_RANGE
from rgbd_data.sample import DepthKind, Sample


def depth_from_relative(inverse_depth: np.ndarray) -> np.ndarray:
    """float32 depth of unknown scale, from inverse depth of any scale and offset."""
    inverse_depth = inverse_depth.astype(np.float32)
    low, high = inverse_depth.min(), inverse_depth.max()
    return 1 / (1 + (inverse_depth - low) * ((RELATIVE_RANGE - 1) / (high - low) if high > low else 0))


def depth_as_z(depth: np.ndarray, kind: DepthKind | None, scale: float = 1.0) -> np.ndarray:
    """float32 z with 0 for no reading. Metric depth times `scale` is in millimetres."""
    z = depth.astype(np.float32, order="C")
    if depth.dtype.kind != "u":
        np.nan_to_num(z, copy=False, posinf=0, neginf=0)
    if kind == "relative":
        return depth_from_relative(z)
    z[(z < 0) | (z == 65535)] = 0  # some cameras mark no reading with the largest value
    z *= scale
    return z


def check_pair(rgb: np.ndarray, depth: np.ndarray | None) -> None:
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8 or not rgb.size:
        raise InputError(f"colour must be (height, width, 3) uint8, not {rgb.shape} {rgb.dtype}")
    if depth is None:
        return
    if depth.ndim != 2:
        raise InputError(f"depth must be one channel, not {depth.shape}; pass raw depth, not a colour map")
    if depth.dtype.itemsize < 2:
        raise InputError("depth is 8-bit, which cannot hold distances; pass the camera's raw 16-bit depth")
    if depth.shape != rgb.shape[:2]:
        raise InputError(
            f"colour is {rgb.shape[1]} x {rgb.shape[0]} but depth is {depth.shape[1]} x {depth.shape[0]}; "
            "register the depth to the colour camera first"
        )


def read_pair(sample: Sample, with_depth: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """A sample's pictures, once they are known to have the size that its boxes were drawn for."""
    rgb, depth = sample.rgb(), sample.depth() if with_depth else None
    for path, picture in ((sample.rgb_path, rgb), (sample.depth_path, depth)):
        if picture is not None:
            sample.check_size(path, picture)
    return rgb, depth
