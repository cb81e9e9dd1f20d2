"""Cut-outs of a generated picture's parts, and swatches of its background, for copy-paste."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from pycocotools import mask as rle

from rgbd_data.detector.data.canvas import Canvas, visible_boxes
from rgbd_data.errors import InputError
from rgbd_data.sample import Instance, Sample

SWATCH_PX = 96
_SWATCH_TRIES, _SWATCHES = 10, 2
_INTACT = 0.6  # share of a part that shows


@dataclass(frozen=True)
class Cutout:
    """The visible pixels of one part, in a frame one pixel wider than its box."""

    label: str
    material: str | None
    rgb: np.ndarray
    mask: np.ndarray  # uint8, 0 or 255
    relief: np.ndarray  # float32: depth behind its mean, in pixel widths
    pixel_mm: float  # that width; 0 if there is no depth
    focal_px: float
    colour: np.ndarray  # (3,) its mean
    whole_px: float  # the area of its silhouette, hidden or not
    intact: bool  # enough to be pasted elsewhere

    @cached_property
    def grain(self) -> np.ndarray:
        """Its high-frequency detail, as a float32 factor on smooth shading; 1 outside the mask."""
        grey = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY) + np.float32(8)
        inside = cv2.erode(self.mask, np.ones((3, 3), np.uint8)) * np.float32(1 / 255)
        total, weight = (cv2.blur(plane, (13, 13)) for plane in (grey * inside, inside))
        return 1 + inside * (grey * weight / (total + 1e-3) - 1)


def has_masks(sample: Sample) -> bool:
    """Whether every instance is one object, with a mask of the picture's size."""
    size = [sample.height, sample.width]
    return all(
        isinstance(instance.mask, dict) and instance.mask["size"] == size and not instance.crowd
        for instance in sample.instances
    )


def instance_map(sample: Sample) -> np.ndarray:
    """Which instance shows at each pixel, counted from 1."""
    instance_id = np.zeros((sample.height, sample.width), np.int16)
    for number, instance in enumerate(sample.instances, 1):
        x0, y0, x1, y1 = (max(round(edge), 0) for edge in instance.box_xyxy)
        try:
            instance_id[y0:y1, x0:x1][rle.decode(instance.mask)[y0:y1, x0:x1] > 0] = number
        except ValueError as error:
            raise InputError(f"{sample.rgb_path}: the mask of a '{instance.label}' is damaged") from error
    return instance_id


def cut_out(instances: Sequence[Instance], picture: Canvas, focal_px: float) -> list[Cutout]:
    (height, width), cutouts = picture.instance_id.shape, []
    boxes, areas = visible_boxes(picture.instance_id, len(instances))
    for index, instance in enumerate(instances):
        x0, y0, x1, y1 = map(int, boxes[index]) if areas[index] else (0, 0, 0, 0)
        rgb, depth, instance_id = (
            plane[max(y0 - 1, 0) : y1 + 1, max(x0 - 1, 0) : x1 + 1] for plane in picture
        )
        mask = (instance_id == index + 1) * np.uint8(255)
        known = (depth > 0) * mask
        middle, visible = cv2.mean(depth, known)[0], instance.visible_fraction or 1
        cutouts.append(
            Cutout(
                instance.label,
                instance.material,
                rgb.copy(),
                mask,
                (depth - middle) * (depth > 0) * np.float32(focal_px / max(middle, 1e-6)),
                middle / focal_px,
                focal_px,
                np.array(cv2.mean(rgb, mask)[:3]),
                areas[index] / visible,
                intact=visible > _INTACT and min(x0, y0, width - x1, height - y1) > 0,
            )
        )
    return cutouts


def cut_swatches(picture: Canvas, rng: np.random.Generator) -> list[np.ndarray]:
    """The highest-contrast squares among a few random ones that show no part."""
    (height, width), swatches = picture.instance_id.shape, []
    for size, across, down in rng.random((_SWATCH_TRIES, 3)).tolist():
        side = max(int(min(height, width) * (0.15 + 0.45 * size)), 1)
        top, left = int(down * (height - side)), int(across * (width - side))
        region = np.s_[top : top + side, left : left + side]
        if not picture.instance_id[region].any():
            swatches.append(cv2.resize(picture.rgb[region], (SWATCH_PX, SWATCH_PX)))
    return sorted(swatches, key=lambda swatch: -cv2.meanStdDev(swatch)[1].sum())[:_SWATCHES]
