"""Statistics of a depth picture, for the checks in `depth_findings`."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import pycocotools.mask

from rgbd_data.audit.parts import Parts
from rgbd_data.sample import Instance, Sample

_GRID = 32  # readings along the shorter side that stand for a picture
_PARTS_ASKED = 3
_POSE_SLACK = 1.3  # far above any sensor's error, and far below the step between two units
_MIN_READINGS = 25


class DepthMeasures(NamedTuple):
    """Of the stored values, with holes left out."""

    least: int
    median: int
    most: int
    holes: float  # as a share of the picture
    holes_on_objects: float  # measured only if most of the picture is holes; else the same as `holes`
    stretched_bytes: bool  # 8-bit values, multiplied to fill 16 bits
    pose_ratio: float | None  # depth over that of the posed parts; exactly 1 if they agree
    flat_parts: bool  # the posed parts are so thin that one depth for the whole picture is right


def measure_depth(depth: np.ndarray, sample: Sample, parts: Parts) -> DepthMeasures:
    holes = 1 - cv2.countNonZero(depth) / depth.size
    least, most = int((depth - np.uint16(1)).min()) + 1, int(depth.max())  # a hole wraps round to the top
    step = max(min(depth.shape) // _GRID, 1) if holes < 0.9 else 1
    readings = _readings(depth[::step, ::step])
    ranges = [
        (one, *parts[one.pose.model].depth_range_mm(one.pose))
        for one in sorted(sample.instances, key=_area, reverse=True)[:_PARTS_ASKED]
        if one.pose and one.pose.model in parts and not one.crowd and sample.depth_kind == "metric"
    ]
    return DepthMeasures(
        least=min(least, most),
        median=_median(readings) if readings.size else most,
        most=most,
        holes=holes,
        holes_on_objects=_holes_on_objects(depth, sample) if holes > 0.5 and sample.instances else holes,
        stretched_bytes=_stretched_bytes(depth, most),
        pose_ratio=_pose_ratio(depth, ranges),
        flat_parts=bool(ranges) and all(most - 2 < near and far < most + 2 for _, near, far in ranges),
    )


def object_distances_mm(depth: np.ndarray | None, sample: Sample, parts: Parts) -> list[float]:
    """Each object's depth: of its centre if it is posed, else the median amid its box, else NaN."""
    distances = []
    for one in sample.instances:
        if one.pose and one.pose.model in parts:
            distances.append(sum(parts[one.pose.model].depth_range_mm(one.pose)) / 2)
        elif depth is not None and sample.depth_kind == "metric":
            box = _box_pixels(depth, one)
            top, left = (side // 4 for side in box.shape)
            readings = _readings(box[top : box.shape[0] - top, left : box.shape[1] - left])
            distances.append(_median(readings) if readings.size else math.nan)
        else:
            distances.append(math.nan)
    return distances


def decoded_mask(instance: Instance) -> np.ndarray | None:
    """(H, W) uint8, or None if there is no mask or its runs do not fit its size."""
    try:
        return pycocotools.mask.decode(instance.mask) if instance.mask else None
    except ValueError:
        return None


def _pose_ratio(depth: np.ndarray, ranges: list[tuple[Instance, float, float]]) -> float | None:
    """One part that agrees is enough, as others may be glass, or too thin for the sensor."""
    ratio = None
    for instance, near_mm, far_mm in ranges:
        low, high = near_mm / _POSE_SLACK, far_mm * _POSE_SLACK
        readings = _readings(_box_pixels(depth, instance))
        if readings.size < _MIN_READINGS or near_mm <= 0:
            continue
        if low <= _median(readings) <= high:
            return 1.0
        pixels = _object_pixels(depth, instance)
        readings = _readings(pixels)
        if readings.size >= max(_MIN_READINGS, pixels.size / 2):
            if ((low <= readings) & (readings <= high)).mean() > 0.1:
                return 1.0
            ratio = ratio or 2 * _median(readings) / (near_mm + far_mm)
    return ratio


def _stretched_bytes(depth: np.ndarray, most: int) -> bool:
    if most < 256 or (most % 256 and most % 257):
        return False
    rows = depth[:: max(len(depth) // _GRID, 1)]
    return any(not (rows % factor).any() for factor in (256, 257)) and len(np.unique(rows)) > 4


def _holes_on_objects(depth: np.ndarray, sample: Sample) -> float:
    pixels = np.concatenate([_object_pixels(depth, one).ravel() for one in sample.instances])
    return 1 - np.count_nonzero(pixels) / max(pixels.size, 1)


def _object_pixels(depth: np.ndarray, instance: Instance) -> np.ndarray:
    mask = decoded_mask(instance)
    return _box_pixels(depth, instance) if mask is None else depth[mask > 0]


def _box_pixels(depth: np.ndarray, instance: Instance) -> np.ndarray:
    x0, y0, x1, y1 = (max(value, 0) for value in instance.box_xyxy)
    return depth[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]


def _readings(pixels: np.ndarray) -> np.ndarray:
    return pixels[pixels > 0]


def _median(readings: np.ndarray) -> int:
    return int(np.partition(readings, readings.size // 2)[readings.size // 2])


def _area(instance: Instance) -> float:
    x0, y0, x1, y1 = instance.box_xyxy
    return (x1 - x0) * (y1 - y0)
