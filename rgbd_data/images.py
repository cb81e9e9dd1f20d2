"""Colour and depth pictures, to and from files.

Colour is (H, W, 3) uint8 sRGB in RGB order. Stored depth is (H, W) uint16.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from zlib_ng import zlib_ng

from rgbd_data.errors import InputError
from rgbd_data.runtime.limits import MAX_PIXELS, check_pixels

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".avif", ".tif", ".tiff", ".ppm", ".pgm"}
)
JPEG_QUALITY = 92
# Relative depth says nothing of the scene's extent. Its farthest point is taken to be this many times as far
# as its nearest.
RELATIVE_RANGE = 5


@contextmanager
def open_picture(path: Path, data: bytes | None = None) -> Iterator[Image.Image]:
    """Open a picture, or `data` embedded in that file. A failure to read it, even later, names the file."""
    try:
        with Image.open(path if data is None else io.BytesIO(data)) as picture:
            check_pixels(path, picture.width * picture.height)
            yield picture
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: cannot be read as a picture: not a known picture format") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: is too large; the limit is {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read as a picture: {cause}") from error


def read_rgb(path: Path, data: bytes | None = None, least_side: int | None = None) -> np.ndarray:
    """A photo, turned upright by its EXIF orientation. A JPEG may shrink to `least_side`, to save time."""
    with open_picture(path, data) as picture:
        if least_side:
            picture.draft(None, (least_side, least_side))
        if is_deep(picture):
            return _narrowed(path, data or path.read_bytes())
        ImageOps.exif_transpose(picture, in_place=True)
        return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))


def is_deep(picture: Image.Image) -> bool:
    """Whether a picture, not loaded yet, has 16 bits a channel, of which Pillow would keep the top 8."""
    return any(";16" in str(tile.args) for tile in getattr(picture, "tile", ())) and picture.format != "BMP"


def _narrowed(path: Path, data: bytes) -> np.ndarray:
    """Cameras put 10, 12 or 14 bits into a 16-bit file, and only the largest value tells which."""
    rgb = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if rgb is None:
        raise InputError(f"{path}: cannot be read as a picture")
    bits = max(int(rgb.max()).bit_length(), 8)
    return np.right_shift(rgb, bits + bits % 2 - 8).astype(np.uint8)


def read_unchanged(path: Path, data: bytes | None = None) -> np.ndarray:
    """The values of a picture, or of `data` embedded in that file, as stored and in any number of bits."""
    if not (data or path.is_file()):
        raise InputError(f"{path}: no such file")
    with open_picture(path, data):  # reads the header alone, and refuses a picture that is too large
        values = cv2.imdecode(np.frombuffer(data or path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise InputError(f"{path}: cannot be read as a picture")
    return values


def read_depth(path: Path) -> np.ndarray:
    """A 16-bit depth picture, as stored."""
    depth = read_unchanged(path)
    if depth.ndim != 2 or depth.dtype != np.uint16:
        kind = "a colour picture" if depth.ndim != 2 else f"{depth.dtype.itemsize * 8}-bit {depth.dtype.name}"
        raise InputError(f"{path}: depth must be one 16-bit channel, but this is {kind}; save the raw depth")
    return depth


def encode_jpeg(rgb: np.ndarray) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def encode_depth(depth: np.ndarray) -> bytes:
    """A 16-bit PNG, in about half of OpenCV's time and a fifth smaller."""
    height, width = depth.shape
    values = depth.astype(">u2", order="C", casting="safe").view(np.uint8)
    rows = np.ones((height, 1 + 2 * width), np.uint8)  # filter 1: each byte less the one a pixel to its left
    rows[:, 1:3] = values[:, :2]
    np.subtract(values[:, 2:], values[:, :-2], out=rows[:, 3:])
    header = struct.pack(">IIB4x", width, height, 16)
    chunks = b"IHDR" + header, b"IDAT" + zlib_ng.compress(rows.data, 2), b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib_ng.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def quantise_relative(inverse_depth: np.ndarray) -> np.ndarray:
    """Inverse depth of any scale as stored `relative` depth: 1 is the farthest pixel, 65535 the nearest."""
    low, high = float(inverse_depth.min()), float(inverse_depth.max())
    gain = 65534 / (high - low) if high > low else 0.0
    return ((inverse_depth.astype(np.float32, copy=False) - low) * gain + 1.5).astype(np.uint16)
