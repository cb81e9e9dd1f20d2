"""Masks as compressed COCO run lengths."""

import cv2
import numpy as np
import pycocotools.mask

from rgbd_data.sample import Box, Rle


def encode_mask(pixels: np.ndarray) -> Rle:
    """`pixels` is (H, W), and not 0 inside the mask."""
    inside = np.ascontiguousarray(pixels != 0).view(np.uint8)
    return as_text(pycocotools.mask.encode(cv2.transpose(inside).T))  # faster than NumPy's change of order


def decode_mask(mask: Rle, size: tuple[int, int] | None = None) -> np.ndarray:
    """(H, W) bool. Raises ValueError if the mask is not of `size`, as (W, H)."""
    if size and tuple(mask["size"]) != size[::-1]:
        raise ValueError("a mask has another size than its picture")
    return cv2.transpose(pycocotools.mask.decode(mask).T).view(bool)


def encode_window(pixels: np.ndarray, window: tuple[slice, slice], shape: tuple[int, ...]) -> Rle:
    """The mask that is `pixels` in a window of a picture of `shape`, and empty elsewhere."""
    (height, width), (rows, columns) = shape, window
    column, row = np.diff(pixels.T != 0, prepend=False, append=False).nonzero()
    changes = (column + columns.start) * height + row + rows.start
    # A run that leaves the foot of one column and enters the head of the next is one run.
    places, counts = np.unique(changes, return_counts=True)
    runs = np.diff(places[(counts == 1) & (places < height * width)], prepend=0, append=height * width)
    return as_text(pycocotools.mask.frPyObjects({"size": [height, width], "counts": runs}, height, width))


def as_text(mask: Rle) -> Rle:
    """One of pycocotools' masks, fit for JSON."""
    counts = mask["counts"]
    return {"size": list(mask["size"]), "counts": counts.decode() if isinstance(counts, bytes) else counts}


def mask_box(mask: Rle) -> Box:
    """All 0 for an empty mask."""
    x, y, width, height = pycocotools.mask.toBbox(mask).tolist()
    return x, y, x + width, y + height


def mask_area(mask: Rle) -> int:
    return int(pycocotools.mask.area(mask))
