"""Copy-paste augmentation: parts from other generated pictures, and distractors, pasted on a crop.

A real scene is busier than a rendered one, and hides more of each part. A crowded crop also teaches more for
the same arithmetic. Pasted parts keep their hue, their handedness and, in metric depth, their true size.
"""

import colorsys
import math
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import cv2
import numpy as np

from rgbd_data.detector.data.augment import LUMA, saturation_matrix
from rgbd_data.detector.data.canvas import BACKGROUND, BEHIND, DECAL, Canvas, PasteTransform, paste
from rgbd_data.detector.data.cutouts import SWATCH_PX, Cutout
from rgbd_data.detector.data.distractors import distractors
from rgbd_data.detector.data.textures import SHEET_PX, textures
from rgbd_data.detector.settings import Augmentation

_TRIES = 6  # places for one part


@dataclass
class PastePool:
    """Cut-outs and background swatches to paste, from a few pictures of one dataset."""

    parts: list[Cutout] = field(default_factory=list)
    swatches: list[np.ndarray] = field(default_factory=list)
    pasted: Counter[str] = field(default_factory=Counter)  # so far, by class


@dataclass(frozen=True)
class CopyPaste:
    canvas: Canvas
    shown: list[tuple[Cutout, float]]  # each instance on the canvas with its scale; pasting adds to it
    focal_px: float
    metric: bool
    pool: PastePool
    settings: Augmentation
    rng: Random

    def apply(self) -> None:
        rng, settings = self.rng, self.settings
        if rng.random() >= settings.copy_paste_rate or not self.pool.parts:
            return
        self._vary_background()
        for _ in range(rng.randint(*settings.decals)):
            self._paste_distractor(DECAL, rng.uniform(*settings.decal_size) * len(self.canvas.instance_id))
        for _ in range(rng.randint(*settings.distractors)):
            self._paste_distractor(BEHIND, self._distractor_px())
        kinds = [True] * rng.randint(*settings.pasted_parts) + [False] * rng.randint(*settings.occluders)
        for is_part in rng.sample(kinds, len(kinds)):
            if is_part:
                self._paste_part()
            else:
                self._paste_distractor(BACKGROUND, self._distractor_px())

    def _paste_part(self) -> None:
        """Paste a part of the class that has been pasted least, among those that fit some place."""
        rng, pool = self.rng, self.pool
        parts = sorted(rng.sample(pool.parts, len(pool.parts)), key=lambda part: pool.pasted[part.label])
        points = [self._random_point() for _ in range(_TRIES)]
        surfaces = [(x, y, self._nearest_depth(x, y, 0)) for x, y in points]
        for part in parts:
            for x, y, surface in surfaces:
                if transform := self._fit(part, x, y, surface):
                    self.shown.append((part, transform.scale_x))
                    pool.pasted[part.label] += 1
                    edge, light = rng.uniform(1, 2.5), self._relight(part.colour)
                    patch = part.rgb, part.mask, part.relief
                    paste(self.canvas, *patch, transform, light, edge, len(self.shown))
                    return

    def _fit(self, part: Cutout, x: float, y: float, surface: float) -> PasteTransform | None:
        """Lay a part on the scene at a point whose depth is `surface`.

        In metric depth, its true size then sets its scale. None if that is too far from the cut-out's own.
        """
        least, most = (self.focal_px / part.focal_px * limit for limit in self.settings.paste_scale)
        unit_depth = part.pixel_mm * self.focal_px  # at which it would have a scale of 1
        if self.metric and not (surface and 0.8 * least <= unit_depth / surface <= most):
            return None
        scale = unit_depth / surface if self.metric else self.rng.uniform(least, most)
        depth = self._resting_depth(x, y, math.sqrt(part.whole_px) * scale)
        if self.metric and not (depth and least <= (scale := unit_depth / depth) <= most):
            return None
        angle = self.rng.gauss(0, self.settings.paste_roll_sigma)
        return PasteTransform(x, y, angle, scale, scale, depth, depth * scale / self.focal_px)

    def _paste_distractor(self, instance_id: int, size_px: float) -> None:
        rng, (x, y) = self.rng, self._random_point()
        mask, relief, picture = rng.choice(distractors())
        if instance_id != DECAL and rng.random() < self.settings.part_detail_rate:
            picture, tint = self._with_part_detail(picture, size_px)
        elif instance_id != DECAL and rng.random() < self.settings.plain_distractor_rate:
            tint = self._paint()
        elif rng.random() < self.settings.drawn_texture_rate or not self.pool.swatches:
            top, left = (rng.randrange(SHEET_PX - SWATCH_PX) for _ in range(2))
            picture = rng.choice(textures())[top : top + SWATCH_PX, left : left + SWATCH_PX].copy()
            tint = self._recolour(picture, contrast=0.6)
        else:
            tint = self._recolour(picture := rng.choice(self.pool.swatches), contrast=1)
        scale, depth = (
            size_px / SWATCH_PX,
            self._resting_depth(x, y, size_px / 2) if instance_id != DECAL else 0.0,
        )
        angle, squeeze = rng.uniform(0, 2 * math.pi), rng.uniform(0.6, 1)
        transform = PasteTransform(x, y, angle, scale, scale * squeeze, depth, depth * scale / self.focal_px)
        paste(
            self.canvas,
            picture,
            mask,
            relief,
            transform,
            tint,
            rng.uniform(1, 2.5) * max(scale, 1),
            instance_id,
        )

    def _vary_background(self) -> None:
        rng, (rgb, _, instance_id) = self.rng, self.canvas
        kind, side = rng.random(), len(instance_id)
        if kind < self.settings.texture_background_rate:
            middle = [rng.uniform(0.4, 0.6) * SHEET_PX for _ in range(2)]
            matrix = cv2.getRotationMatrix2D(
                middle, rng.uniform(0, 360), rng.uniform(1.4, 3) * side / SHEET_PX
            )
            matrix[:, 2] += side / 2 - np.array(middle)
            new = cv2.warpAffine(rng.choice(textures()), matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
            tint = np.eye(3)[rng.sample(range(3), 3)] * rng.uniform(0.5, 1.1)
        elif kind < self.settings.texture_background_rate + self.settings.recolour_background_rate:
            new, tint = rgb, self._recolour(rgb, contrast=0.9)
        else:
            return
        cv2.copyTo(cv2.transform(new, tint), (instance_id == BACKGROUND).view(np.uint8), rgb)

    def _with_part_detail(self, light: np.ndarray, size_px: float) -> tuple[np.ndarray, np.ndarray]:
        """A distractor's shading and colour matrix, with a part's colour and fine detail.

        Otherwise a network learns a scan's grain, which the real part does not have.
        """
        rng, part, tint = self.rng, self.rng.choice(self.pool.parts), self._paint()
        middle = np.array(part.grain.shape[::-1]) / 2
        matrix = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), SWATCH_PX / size_px)
        matrix[:, 2] += SWATCH_PX / 2 - middle
        grain = cv2.warpAffine(part.grain, matrix, (SWATCH_PX, SWATCH_PX), borderMode=cv2.BORDER_REFLECT)
        tint[:, 0] = self._relight(part.colour) @ (*part.colour, 1) / 160
        return cv2.multiply(light, cv2.merge([grain] * 3), scale=0.8, dtype=cv2.CV_8U), tint

    def _paint(self) -> np.ndarray:
        """A colour matrix for a distractor's light."""
        rng = self.rng
        main = (
            self._part_colour() / 200
            if rng.random() < self.settings.plain_part_colour_rate
            else _any_colour(rng)
        )
        return np.array([main, _any_colour(rng), [0.6 * rng.random() ** 2] * 3, [0] * 3]).T.copy()

    def _recolour(self, pattern: np.ndarray, contrast: float) -> np.ndarray:
        """A colour matrix that gives a pattern other contrast and colours."""
        rng, mean = self.rng, np.array(cv2.mean(pattern)[:3])
        if rng.random() < self.settings.textured_part_colour_rate:
            colour = self._part_colour()
            matrix = contrast * rng.uniform(0.5, 2) / 160 * LUMA * (colour[:, None] + 40)
        else:
            colour = mean * rng.uniform(0.3, 1.3) + rng.random() * 200 * (_any_colour(rng) - 0.35)
            drift = np.array([rng.uniform(-1.2, 1.2) for _ in range(9)]).reshape(3, 3) * rng.random()
            matrix = contrast * rng.uniform(0.8, 2.2) * (np.eye(3) + drift)
        return np.column_stack([matrix, colour - matrix @ mean])

    def _part_colour(self) -> np.ndarray:
        colour = self.rng.choice(self.pool.parts).colour
        return self._relight(colour, 1.5) @ (*colour, 1)

    def _distractor_px(self) -> float:
        return math.sqrt(self.rng.choice(self.pool.parts).whole_px) * self.rng.uniform(
            *self.settings.distractor_size
        )

    def _random_point(self) -> tuple[float, float]:
        side = len(self.canvas.instance_id)
        return self.rng.uniform(0.05, 0.95) * side, self.rng.uniform(0.05, 0.95) * side

    def _resting_depth(self, x: float, y: float, size_px: float) -> float:
        """The depth at which a body of this size would lie on what is there; 0 where nothing is known."""
        lift = self.rng.uniform(0.1, 0.5) * size_px / self.focal_px
        return self._nearest_depth(x, y, size_px) / (1 + lift)

    def _nearest_depth(self, x: float, y: float, size_px: float) -> float:
        reach, step = size_px / 3, int(size_px / 8) + 1
        rows, columns = (slice(max(int(c - reach), 0), int(c + reach) + 1, step) for c in (y, x))
        under = self.canvas.depth[rows, columns]
        under = under[under > 0]
        return float(under.min()) if under.size else 0.0

    def _relight(self, mean: np.ndarray, strength: float = 1) -> np.ndarray:
        """A colour matrix that changes exposure, saturation and the contrast about `mean`, but hardly hue."""
        rng, settings = self.rng, self.settings
        spans = settings.paste_log_gain, settings.paste_log_saturation, settings.paste_log_contrast
        gain, saturation, contrast = (math.exp(strength * rng.uniform(*span)) for span in spans)
        most = settings.paste_colour_cast
        cast = np.array([[gain * (1 + strength * rng.uniform(-most, most))] for _ in range(3)])
        matrix = cast * saturation_matrix(saturation)
        return np.column_stack([contrast * matrix, (1 - contrast) * matrix @ mean])


def _any_colour(rng: Random) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.random(), rng.random()))
