"""ROS image messages as pictures. A compressed one stays the bytes of a picture file."""

import struct
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.images import read_unchanged

# Each encoding's channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row.
_COLOUR = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8uc3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "8uc4": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8uc1": (1, cv2.COLOR_GRAY2RGB),
    "y8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}
_DEPTH = {"16uc1": "u2", "mono16": "u2", "z16": "u2", "32fc1": "f4"}
_DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: a format, and the two numbers that scale floats


def colour_of(message: Any) -> np.ndarray | bytes:
    if hasattr(message, "format"):
        return message.data.tobytes()
    if (encoding := message.encoding.lower()) not in _COLOUR:
        raise InputError(f"its colour is encoded as {message.encoding}; record it as rgb8, or give --topics")
    channels, conversion = _COLOUR[encoding]
    pixels = _rows(message, channels).reshape(message.height, message.width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def depth_of(message: Any) -> np.ndarray | bytes:
    """Whole numbers are in the camera's unit, and floats in metres."""
    if hasattr(message, "format"):
        return _compressed_depth(message.format.lower(), message.data.tobytes())
    if (encoding := message.encoding.lower()) not in _DEPTH:
        raise InputError(f"its depth is encoded as {message.encoding}; give --topics with raw depth")
    dtype = np.dtype(("<", ">")[bool(message.is_bigendian)] + _DEPTH[encoding])
    return (
        np.ascontiguousarray(_rows(message, dtype.itemsize)).view(dtype).astype(_DEPTH[encoding], copy=False)
    )


def _rows(message: Any, pixel_bytes: int) -> np.ndarray:
    if not 0 < message.width * pixel_bytes <= message.step or not 0 < message.height * message.step == len(
        message.data
    ):
        raise InputError("a picture has another number of bytes than its size needs")
    return message.data.reshape(message.height, message.step)[:, : message.width * pixel_bytes]


def _compressed_depth(format: str, data: bytes) -> np.ndarray | bytes:
    if "compresseddepth" not in format:
        return data
    if not (png := data[_DEPTH_HEADER.size :]).startswith(b"\x89PNG"):
        raise InputError("its depth is not compressed as PNG; record it raw, or with the format png")
    if not format.startswith("32fc1"):
        return png
    (_, a, b), inverse = _DEPTH_HEADER.unpack_from(data), read_unchanged(Path("its depth"), png)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(inverse > 0, np.float32(a) / (inverse - np.float32(b)), np.float32(0))
