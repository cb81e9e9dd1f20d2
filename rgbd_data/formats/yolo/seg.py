"""YOLO segmentation labels: a line `class x1 y1 x2 y2 ...` an object, the outline of its visible pixels."""

from collections.abc import Callable

import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.formats.target import Target
from rgbd_data.formats.yolo import writer
from rgbd_data.formats.yolo.polygons import mask_polygon
from rgbd_data.masks import decode_mask
from rgbd_data.sample import Instance, Sample


def write(target: Target) -> None:
    write_from_masks(target, mask_polygon)


def write_from_masks(target: Target, points_of: Callable[[np.ndarray], np.ndarray]) -> None:
    """Write each object as the (N, 2) points, in pixels, that `points_of` finds for its mask."""

    def shape(instance: Instance, sample: Sample) -> list[float]:
        assert instance.mask
        pixels = decode_mask(instance.mask, (sample.width, sample.height))
        if not pixels.any():
            raise ValueError(f"the mask of a '{instance.label}' is empty")
        return (points_of(pixels) / (sample.width, sample.height)).ravel().tolist()

    # An object with no line would be learnt as background, and its box is not its outline.
    kept = [sample for sample in target.samples if all(one.mask or one.crowd for one in sample.instances)]
    left_out = len(target.samples) - len(kept)
    if left_out and not any(one.mask for sample in kept for one in sample.instances):
        raise InputError(f"{target.origin}: no picture has a mask for each of its objects; export it as yolo")
    target.note(left_out, "Pictures left out, as an object in them has no mask")
    target.samples = kept
    writer.write(target, shape=shape)
