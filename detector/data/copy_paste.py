"""Crowding a generated crop with parts from other pictures, and with clutter.

A real scene is busier than a rendered one, and hides more of each part. A crowded crop also teaches more for
the same arithmetic. Pasted parts keep their hue, their handedness and, in metric depth, their true size.
"""

import colorsys
import math
from dataclasses import dataclass, field
from random import Random

import cv2
import numpy as np

from rgbd_data.detector.data.augment import LUMA, saturating
from rgbd_data.detector.data.canvas import BEHIND, CLUTTER, PRINTED, Canvas, PasteTransform, paste
from rgbd_data.detector.data.cutouts import SWATCH_PX, Cutout
from rgbd_data.detector.data.distractors import distractors
from rgbd_data.detector.data.textures import SHEET_PX, textures

PLAIN = 0.1  # share of the crops that are left as they were rendered
PRINTS, PARTS, DECOYS = (0, 5), (1, 4), (0, 3)  # in a crop
BYSTANDERS = (1, 5)  # distractors that hide no part
PAPERED, DYED = 0.25, 0.4  # shares of the crops whose background becomes a texture, or changes colour
PRINT_SIZE = (0.2, 1.2)  # of the crop's side
DECOY_SIZE = (1, 2.2)  # of a part's; a distractor fills about half of its patch's side
GRAINED = 0.35  # share of the distractors that take a part's colour and its fine detail
SHADED = 0.8  # share of the rest; the others are patterned, as prints are
DOODLED = 0.4  # share of the patterns; the others are swatches
SHADED_AS_PART, PATTERNED_AS_PART = 0.75, 0.3  # shares that take a part's colour
TURN = 0.35  # deviation of a pasted part's turn, in radians
SCALES = (0.7, 1.1)  # of a pasted part
RELIGHTING = (-0.45, 0.25), (-0.2, 0.5), (-0.25, 0.45)  # logarithms of gain, saturation and contrast
CAST = 0.06
_TRIES = 4


@dataclass
class PastePool:
    """What some pictures of one dataset have to give."""

    parts: list[Cutout] = field(default_factory=list)
    swatches: list[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class CopyPaste:
    canvas: Canvas
    shown: list[
        tuple[Cutout, float]
    ]  # each instance_id of the canvas with its scale; grows as parts are pasted
    focal_px: float
    metric: bool
    pool: PastePool
    rng: Random

    def crowd(self) -> None:
        rng = self.rng
        if rng.random() < PLAIN or not self.pool.parts:
            return
        self._redo_background()
        for _ in range(rng.randint(*PRINTS)):
            self._add_clutter(PRINTED, rng.uniform(*PRINT_SIZE) * len(self.canvas.instance_id))
        for _ in range(rng.randint(*BYSTANDERS)):
            self._add_clutter(BEHIND, self._distractor_px())
        kinds = [True] * rng.randint(*PARTS) + [False] * rng.randint(*DECOYS)
        for is_part in rng.sample(kinds, len(kinds)):
            if is_part:
                self._add_part()
            else:
                self._add_clutter(CLUTTER, self._distractor_px())

    def _add_part(self) -> None:
        """In metric depth a part must stand before what it hides, and its depth sets its scale."""
        rng = self.rng
        for part in rng.choices(self.pool.parts, k=_TRIES):
            (x, y), zoom = self._place(), self.focal_px / part.focal_px
            scale = zoom * rng.uniform(*SCALES)
            depth = self._in_front(x, y, math.sqrt(part.whole_px) * scale)
            if self.metric:
                scale = max(part.pixel_mm * self.focal_px / depth, zoom * SCALES[0]) if depth else scale
                depth = part.pixel_mm * self.focal_px / scale
            if scale <= zoom * SCALES[1]:
                self.shown.append((part, scale))
                transform = PasteTransform(
                    x, y, rng.gauss(0, TURN), scale, scale, depth, depth * scale / self.focal_px
                )
                edge, light = rng.uniform(1, 2.5), _relit(rng, part.colour)
                paste(self.canvas, part.rgb, part.mask, part.relief, transform, light, edge, len(self.shown))
                return

    def _add_clutter(self, instance_id: int, size_px: float) -> None:
        rng, (x, y) = self.rng, self._place()
        mask, relief, picture = rng.choice(distractors())
        if instance_id != PRINTED and rng.random() < GRAINED:
            picture, tint = self._disguised(picture, size_px)
        elif instance_id != PRINTED and rng.random() < SHADED:
            tint = self._paint()
        elif rng.random() < DOODLED or not self.pool.swatches:
            top, left = (rng.randrange(SHEET_PX - SWATCH_PX) for _ in range(2))
            picture = rng.choice(textures())[top : top + SWATCH_PX, left : left + SWATCH_PX].copy()
            tint = self._dye(picture, contrast=0.6)
        else:
            tint = self._dye(picture := rng.choice(self.pool.swatches), contrast=1)
        scale, depth = (
            size_px / SWATCH_PX,
            self._in_front(x, y, size_px / 2) if instance_id != PRINTED else 0.0,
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

    def _redo_background(self) -> None:
        rng, (rgb, _, instance_id) = self.rng, self.canvas
        kind, side = rng.random(), len(instance_id)
        if kind < PAPERED:
            middle = [rng.uniform(0.4, 0.6) * SHEET_PX for _ in range(2)]
            matrix = cv2.getRotationMatrix2D(
                middle, rng.uniform(0, 360), rng.uniform(1.4, 3) * side / SHEET_PX
            )
            matrix[:, 2] += side / 2 - np.array(middle)
            new = cv2.warpAffine(rng.choice(textures()), matrix, (side, side), borderMode=cv2.BORDER_REFLECT)
            tint = np.eye(3)[rng.sample(range(3), 3)] * rng.uniform(0.5, 1.1)
        elif kind < PAPERED + DYED:
            new, tint = rgb, self._dye(rgb, contrast=0.9)
        else:
            return
        cv2.copyTo(cv2.transform(new, tint), (instance_id == CLUTTER).view(np.uint8), rgb)

    def _disguised(self, light: np.ndarray, size_px: float) -> tuple[np.ndarray, np.ndarray]:
        """A distractor's light and colour matrix, made so that only its shape tells it from a part.

        Otherwise a network learns a scan's grain, which the real part does not have.
        """
        rng, part, tint = self.rng, self.rng.choice(self.pool.parts), self._paint()
        middle = np.array(part.grain.shape[::-1]) / 2
        matrix = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), SWATCH_PX / size_px)
        matrix[:, 2] += SWATCH_PX / 2 - middle
        grain = cv2.warpAffine(part.grain, matrix, (SWATCH_PX, SWATCH_PX), borderMode=cv2.BORDER_REFLECT)
        tint[:, 0] = _relit(rng, part.colour) @ (*part.colour, 1) / 160
        return cv2.multiply(light, cv2.merge([grain] * 3), scale=0.8, dtype=cv2.CV_8U), tint

    def _paint(self) -> np.ndarray:
        """A colour matrix for a distractor's light."""
        rng = self.rng
        main = self._part_colour() / 200 if rng.random() < SHADED_AS_PART else _any_colour(rng)
        return np.array([main, _any_colour(rng), [0.6 * rng.random() ** 2] * 3, [0] * 3]).T.copy()

    def _dye(self, pattern: np.ndarray, contrast: float) -> np.ndarray:
        """A colour matrix that gives a pattern other contrast and colours."""
        rng, mean = self.rng, np.array(cv2.mean(pattern)[:3])
        if rng.random() < PATTERNED_AS_PART:
            colour = self._part_colour()
            matrix = contrast * rng.uniform(0.5, 2) / 160 * LUMA * (colour[:, None] + 40)
        else:
            colour = mean * rng.uniform(0.3, 1.3) + rng.random() * 200 * (_any_colour(rng) - 0.35)
            drift = np.array([rng.uniform(-1.2, 1.2) for _ in range(9)]).reshape(3, 3) * rng.random()
            matrix = contrast * rng.uniform(0.8, 2.2) * (np.eye(3) + drift)
        return np.column_stack([matrix, colour - matrix @ mean])

    def _part_colour(self) -> np.ndarray:
        colour = self.rng.choice(self.pool.parts).colour
        return _relit(self.rng, colour, 1.5) @ (*colour, 1)

    def _distractor_px(self) -> float:
        return math.sqrt(self.rng.choice(self.pool.parts).whole_px) * self.rng.uniform(*DECOY_SIZE)

    def _place(self) -> tuple[float, float]:
        side = len(self.canvas.instance_id)
        return self.rng.uniform(0.05, 0.95) * side, self.rng.uniform(0.05, 0.95) * side

    def _in_front(self, x: float, y: float, size_px: float) -> float:
        """The depth at which a body of this size would lie on what is there; 0 where nothing is known."""
        reach, step = size_px / 3, int(size_px / 8) + 1
        rows, columns = (slice(max(int(c - reach), 0), int(c + reach) + 1, step) for c in (y, x))
        under = self.canvas.depth[rows, columns]
        under = under[under > 0]
        lift = self.rng.uniform(0.1, 0.5) * size_px / self.focal_px
        return float(under.min()) / (1 + lift) if under.size else 0.0


def _any_colour(rng: Random) -> np.ndarray:
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.random(), rng.random()))


def _relit(rng: Random, mean: np.ndarray, boldness: float = 1) -> np.ndarray:
    """A colour matrix that changes exposure, saturation and the contrast about `mean`, and hardly the hue."""
    gain, saturation, contrast = (math.exp(boldness * rng.uniform(*span)) for span in RELIGHTING)
    cast = np.array([[gain * (1 + boldness * rng.uniform(-CAST, CAST))] for _ in range(3)])
    matrix = cast * saturating(saturation)
    return np.column_stack([contrast * matrix, (1 - contrast) * matrix @ mean])
