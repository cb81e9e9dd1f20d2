"""Square training crops, in which colour, depth, the focal length and the boxes move together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from pycocotools import mask as rle

from rgbd_data.depth.sensor import Surfaces
from rgbd_data.detector.data.augment import random_sensor_noise, vary_colour, vary_depth
from rgbd_data.detector.data.canvas import Canvas, box_masks
from rgbd_data.detector.data.cutouts import has_masks, instance_map
from rgbd_data.detector.data.sets import TrainingSet
from rgbd_data.detector.model.batch import PADDING_GREY
from rgbd_data.detector.pairs import depth_from_relative, read_pair
from rgbd_data.detector.settings import Augmentation, ModelConfig
from rgbd_data.masks import mask_area, mask_box
from rgbd_data.sample import Instance, Sample

MIN_SIDE_PX = 2
_BACKGROUND_MATERIAL = "plastic"


@dataclass(frozen=True)
class CropSettings:
    config: ModelConfig
    side: int
    augmentation: Augmentation | None = field(default_factory=Augmentation)
    mirror: bool = False


class Crop(NamedTuple):
    rgb: np.ndarray
    depth: np.ndarray
    focal_px: float
    metric: bool
    box_xyxy: np.ndarray
    label: np.ndarray
    ignored: np.ndarray
    labelled: np.ndarray
    mask: np.ndarray


class TrainingImage:
    """A sample, read once for all the crops that are cut from it."""

    def __init__(self, dataset: TrainingSet, sample: Sample, cropping: CropSettings) -> None:
        self.sample, self.cropping = sample, cropping
        config, self.augmentation = cropping.config, cropping.augmentation
        self.rgb, self.depth = read_pair(sample, config.depth != "none")
        if self.depth is not None and sample.depth_kind == "relative":
            self.depth = depth_from_relative(self.depth)
        self.focal_px = (
            sample.camera.fx if sample.camera else config.focal_ratio * max(sample.width, sample.height)
        )
        self.scale = config.size / max(sample.width, sample.height)
        labelled = sample.labelled_classes(dataset.classes, config.classes)
        self.labelled = np.array([name in labelled for name in config.classes])
        self.objects = [instance for instance in sample.instances if instance.label in labelled]

    def crop(self, rng: np.random.Generator) -> Crop:
        cropping, scale = self.cropping, self.scale * self._zoom(rng)
        window = self._window(cropping.side / scale, rng)
        region = np.s_[window[1] : window[3], window[0] : window[2]]
        size = np.clip(np.rint((window[2:] - window[:2]) * scale), 1, cropping.side).astype(int)
        rgb = cv2.resize(
            self.rgb[region], size.tolist(), interpolation=cv2.INTER_AREA if scale < 0.7 else cv2.INTER_LINEAR
        )
        instance_id = _nearest(self._instance_id[region], rgb)
        depth, metric = self._depth(region, rgb, instance_id, self.focal_px * scale, rng)
        rgb = vary_colour(rgb, self.augmentation, rng) if self.augmentation else rgb
        numbers, boxes, labels, ignored = self._boxes(window, size)
        masks = box_masks(instance_id, numbers, boxes)
        crop = Crop(rgb, depth, self.focal_px * scale, metric, boxes, labels, ignored, self.labelled, masks)
        crop = self._random_flip(crop, rng)
        padding = (0, cropping.side - size[1], 0, cropping.side - size[0], cv2.BORDER_CONSTANT)
        return crop._replace(
            rgb=cv2.copyMakeBorder(crop.rgb, *padding, value=[PADDING_GREY] * 3),
            depth=cv2.copyMakeBorder(crop.depth, *padding, value=[0]),
        )

    def _zoom(self, rng: np.random.Generator) -> float:
        if not (settings := self.augmentation):
            return 1.0
        matched = self.sample.generated and self.sample.true_scale
        most = settings.true_scale_log_zoom if matched else settings.log_zoom
        return float(np.exp(rng.uniform(-most, most)))

    def _random_flip(self, crop: Crop, rng: np.random.Generator) -> Crop:
        if not (self.cropping.mirror and rng.random() < 0.5):
            return crop
        crop.box_xyxy[:, [2, 0]] = crop.depth.shape[1] - crop.box_xyxy[:, [0, 2]]
        return crop._replace(rgb=crop.rgb[:, ::-1], depth=crop.depth[:, ::-1], mask=crop.mask[:, :, ::-1])

    def _window(self, side: float, rng: np.random.Generator) -> np.ndarray:
        """Whole pixels x0, y0, x1, y1 of the picture."""
        whole = np.array([self.sample.width, self.sample.height])
        extent = np.clip(round(side), 1, whole)
        corner = rng.uniform(-0.15 * extent, whole - 0.85 * extent)  # past the edges, to see them as often
        if self.objects and rng.random() < (self.augmentation or Augmentation).object_centred_rate:
            box = np.array(self.objects[rng.integers(len(self.objects))].box_xyxy)
            corner = box[:2] + rng.random(2) * (box[2:] - extent - box[:2])
        corner = np.clip(np.rint(corner), 0, whole - extent).astype(int)
        return np.concatenate([corner, corner + extent])

    def _depth(
        self,
        region: tuple[slice, slice],
        rgb: np.ndarray,
        instance_id: np.ndarray,
        focal_px: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, bool]:
        if self.depth is None or (self.augmentation and rng.random() < self.augmentation.no_depth_rate):
            return np.zeros(rgb.shape[:2], np.float32), False
        canvas = Canvas(rgb, _nearest(self.depth[region], rgb), instance_id)
        return self._augment_depth(canvas, [one.material for one in self.sample.instances], focal_px, rng)

    @cached_property
    def _instance_id(self) -> np.ndarray:
        """The instance map where the masks or the sensor model need one, else all background."""
        needed = self.cropping.config.masks or (self.augmentation and self.sample.exact_depth)
        if needed and has_masks(self.sample):
            return instance_map(self.sample)
        return np.zeros(self.rgb.shape[:2], np.int16)

    def _augment_depth(
        self, canvas: Canvas, materials: Sequence[str | None], focal_px: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, bool]:
        """Depth as some camera would give it, and whether it is metric. `materials` are the instances'."""
        settings, depth, metric = self.augmentation, canvas.depth, self.sample.depth_kind == "metric"
        if settings and metric and self.sample.exact_depth:
            guesses = np.where(rng.random(len(materials)) < settings.metal_rate, "metal", "plastic")
            known = [name or guess for name, guess in zip(materials, guesses.tolist(), strict=True)]
            surfaces = Surfaces(canvas.rgb, canvas.instance_id, [_BACKGROUND_MATERIAL, *known])
            depth = random_sensor_noise(depth, surfaces, focal_px, self.sample.true_scale, settings, rng)
        depth = depth.astype(np.float32, copy=False)
        return vary_depth(depth, metric, settings, rng) if settings else (depth, metric)

    def _boxes(self, window: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, ...]:
        """The number in the instance map, the box, the label and whether it is ignored, of each object."""
        numbers, boxes, labels, ignored = [], [], [], []
        min_visible = (self.augmentation or Augmentation).min_visible
        origin, scale = np.tile(window[:2], 2), np.tile(size / (window[2:] - window[:2]), 2)
        labelled = {instance.label for instance in self.objects}
        for number, instance in enumerate(self.sample.instances, 1):
            box, share = _within(instance, window)
            if share > 0 and instance.label in labelled:
                numbers.append(number)
                box = (box - origin) * scale
                visible = share * (1 if instance.visible_fraction is None else instance.visible_fraction)
                boxes.append(box)
                labels.append(self.cropping.config.classes.index(instance.label))
                ignored.append(
                    instance.crowd or visible < min_visible or min(box[2:] - box[:2]) < MIN_SIDE_PX
                )
        return (
            np.array(numbers),
            np.array(boxes, np.float32).reshape(-1, 4),
            np.array(labels, np.int64),
            np.array(ignored, bool),
        )


def _nearest(plane: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, like.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _within(instance: Instance, window: np.ndarray) -> tuple[np.ndarray, float]:
    """The box of what lies in the window, and the share of the object that this is."""
    left, top, right, bottom = window.tolist()
    x0, y0, x1, y1 = instance.box_xyxy
    box = np.array([max(x0, left), max(y0, top), min(x1, right), min(y1, bottom)], np.float64)
    width, height = box[2:] - box[:2]
    if width <= 0 or height <= 0:
        return box, 0.0
    share = width * height / ((x1 - x0) * (y1 - y0))
    if share == 1 or not isinstance(instance.mask, dict):
        return box, share
    # Clipping the box of a slanted rod would leave it far too wide.
    (region,) = rle.frPyObjects(np.array([[*box[:2], width, height]]), *instance.mask["size"])
    part = rle.merge([instance.mask, region], intersect=True)
    return np.array(mask_box(part)), mask_area(part) / max(mask_area(instance.mask), 1)
