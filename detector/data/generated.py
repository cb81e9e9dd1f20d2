"""Training crops of generated pictures, whose masks let a crop be turned and pasted on with exact boxes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from random import Random

import cv2
import numpy as np

from rgbd_data.detector.data.augment import cast_shadows, vary_colour
from rgbd_data.detector.data.canvas import Canvas, box_masks, visible_boxes
from rgbd_data.detector.data.copy_paste import CopyPaste, PastePool
from rgbd_data.detector.data.crops import MIN_SIDE_PX, Crop, CropSettings, TrainingImage
from rgbd_data.detector.data.cutouts import cut_out, cut_swatches, has_masks, instance_map
from rgbd_data.detector.data.sets import TrainingSet
from rgbd_data.detector.model.batch import PADDING_GREY
from rgbd_data.detector.settings import PAPER, Augmentation
from rgbd_data.sample import Sample


def read_images(
    entries: Sequence[tuple[TrainingSet, Sample]], cropping: CropSettings, rng: np.random.Generator
) -> list[TrainingImage]:
    """Generated pictures share a paste pool if they have one dataset, kind of depth and list of classes."""
    pools: dict[object, PastePool] = defaultdict(PastePool)
    images: list[TrainingImage] = []
    for dataset, sample in entries:
        labelled = frozenset(sample.labelled_classes(dataset.classes))
        if (
            cropping.augmentation
            and cropping.config.model != PAPER
            and sample.generated
            and has_masks(sample)
            and labelled.issuperset(instance.label for instance in sample.instances)
        ):
            images.append(
                GeneratedImage(
                    dataset, sample, cropping, pools[dataset.root, sample.depth_kind, labelled], rng
                )
            )
        else:
            images.append(TrainingImage(dataset, sample, cropping))
    return images


class GeneratedImage(TrainingImage):
    """A generated picture, scaled to the size that the network sees, with its parts cut out."""

    augmentation: Augmentation

    def __init__(
        self,
        dataset: TrainingSet,
        sample: Sample,
        cropping: CropSettings,
        pool: PastePool,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(dataset, sample, cropping)
        instance_id = instance_map(sample)
        self.whole = Canvas(self.rgb, np.zeros_like(instance_id, np.float32), instance_id)
        if self.depth is not None:
            self.whole.depth[:] = self.depth
        if self.scale != 1:
            self.whole = self.whole.scaled(self.scale)
        self.cutouts = cut_out(self.objects, self.whole, self.focal_px * self.scale)
        self.pool = pool
        pool.parts += [cutout for cutout in self.cutouts if cutout.intact]
        pool.swatches += cut_swatches(self.whole, rng)

    def crop(self, rng: np.random.Generator) -> Crop:
        settings, zoom = self.augmentation, self._zoom(rng)
        with_depth = self.depth is not None and rng.random() >= settings.generated_no_depth_rate
        canvas, focal_px = self._view(zoom, with_depth, rng), self.focal_px * self.scale * zoom
        shown = [(cutout, zoom) for cutout in self.cutouts]
        metric = with_depth and self.sample.depth_kind == "metric"
        CopyPaste(canvas, shown, focal_px, metric, self.pool, settings, Random(rng.random())).apply()

        boxes, areas = visible_boxes(canvas.instance_id, len(shown))
        visible = areas / np.array([max(cutout.whole_px, 1) * scale**2 for cutout, scale in shown])
        labels = np.array([self.cropping.config.classes.index(cutout.label) for cutout, _ in shown], np.int64)
        ignored = (visible < settings.generated_min_visible) | (
            (boxes[:, 2:] - boxes[:, :2]).min(1) < MIN_SIDE_PX
        )
        depth = canvas.depth
        if with_depth:
            depth, metric = self._augment_depth(
                canvas, [cutout.material for cutout, _ in shown], focal_px, rng
            )
        rgb, seen = vary_colour(cast_shadows(canvas.rgb, settings, rng), settings, rng), areas > 0
        boxes, labels, ignored = boxes[seen], labels[seen], ignored[seen]
        masks = box_masks(canvas.instance_id, np.flatnonzero(seen) + 1, boxes)
        crop = Crop(rgb, depth, focal_px, metric, boxes, labels, ignored, self.labelled, masks)
        return self._random_flip(crop, rng)

    def _view(self, zoom: float, with_depth: bool, rng: np.random.Generator) -> Canvas:
        side = self.cropping.side
        window = self._window(side / (self.scale * zoom), rng) * self.scale
        centre = (window[:2] + window[2:] - 1) / 2
        roll = rng.normal(0, self.augmentation.roll_sigma)
        matrix = cv2.getRotationMatrix2D(centre.tolist(), math.degrees(roll), zoom)
        matrix[:, 2] += (side - 1) / 2 - centre

        def nearest(plane: np.ndarray) -> np.ndarray:
            return cv2.warpAffine(plane, matrix, (side, side), flags=cv2.INTER_NEAREST)

        return Canvas(
            cv2.warpAffine(self.whole.rgb, matrix, (side, side), borderValue=[PADDING_GREY] * 3),
            nearest(self.whole.depth) if with_depth else np.zeros((side, side), np.float32),
            nearest(self.whole.instance_id),
        )
