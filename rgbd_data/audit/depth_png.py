"""Undoing `images.encode_depth`, faster than libpng does. Reading depth is half of a check's work."""

import struct
from pathlib import Path

import numba
import numpy as np
from zlib_ng import zlib_ng

from rgbd_data.images import read_depth

_SIGNATURE, _ENDING = b"\x89PNG\r\n\x1a\n", b"\0\0\0\0IEND\xaeB`\x82"


def read_stored_depth(path: Path, width: int, height: int) -> np.ndarray:
    """What `read_depth` gives. Any file but a whole one of our own, of this size, is left to it."""
    depth = _decode(path.read_bytes(), width, height) if path.is_file() else None
    return read_depth(path) if depth is None else depth


def _decode(data: bytes, width: int, height: int) -> np.ndarray | None:
    if len(data) < 57 or not data.startswith(_SIGNATURE) or not data.endswith(_ENDING):
        return None
    header, pixels = data[12:29], memoryview(data)[37:-16]
    fields = struct.unpack(">I4sIIB4sII4s", data[8:41])
    crcs = zlib_ng.crc32(header), zlib_ng.crc32(pixels)
    expected = 13, b"IHDR", width, height, 16, bytes(4), crcs[0], len(pixels) - 4, b"IDAT"
    if fields != expected or int.from_bytes(data[-16:-12]) != crcs[1]:
        return None
    size, stream = height * (1 + 2 * width), zlib_ng.decompressobj()
    try:
        rows = np.frombuffer(stream.decompress(pixels[4:], size + 1), np.uint8)
    except zlib_ng.error:  # type: ignore[misc]  # its stub declares an instance
        return None
    if not stream.eof or rows.size != size or (rows[:: 1 + 2 * width] != 1).any():
        return None
    return _summed(rows.reshape(height, -1))


@numba.njit(cache=True, nogil=True)
def _summed(rows: np.ndarray) -> np.ndarray:
    """PNG's filter 1 stores each byte less the one a pixel to its left."""
    depth = np.empty((len(rows), rows.shape[1] // 2), np.uint16)
    for y in range(len(rows)):
        high = low = 0
        for x in range(depth.shape[1]):
            high += rows[y, 1 + 2 * x]
            low += rows[y, 2 + 2 * x]
            depth[y, x] = (high & 255) << 8 | low & 255
    return depth
