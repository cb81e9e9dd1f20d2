"""Distractor sprites to paste on crops: ray-marched blocks, cups, balls, rings and unions of them."""

from functools import cache
from typing import NamedTuple

import cv2
import numba
import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_data.detector.data.cutouts import SWATCH_PX

_SPRITES = 768
_BOX, _CYLINDER, _CUP, _BALL, _RING = range(5)
_SHARES = (0.3, 0.2, 0.15, 0.25, 0.1)
_PIECE = np.dtype(
    [("kind", "i4"), ("axes", "f4", (3, 3)), ("centre", "f4", 3), ("half", "f4", 3)], align=True
)


class DistractorSprite(NamedTuple):
    mask: np.ndarray  # uint8, 0 or 255
    relief: np.ndarray  # float32 depth, in pixel widths
    light: np.ndarray  # uint8; its channels weigh a main colour, a second one, and the highlights


@cache
def distractors() -> list[DistractorSprite]:
    rng = np.random.default_rng(0)
    return [_distractor(rng) for _ in range(_SPRITES)]


def _distractor(rng: np.random.Generator) -> DistractorSprite:
    pieces = np.zeros(rng.choice((1, 1, 2, 3, 4, 6)), _PIECE)
    count, lesser = len(pieces), np.arange(len(pieces))[:, None] > 0
    pieces["kind"] = rng.choice(len(_SHARES), count, p=_SHARES)
    turns = Rotation.from_quat(rng.normal(size=(count, 4))).as_matrix()
    pieces["axes"] = np.where(rng.random((count, 1, 1)) < 0.6, turns[0], turns)
    pieces["centre"] = rng.uniform(-0.4, 0.4, (count, 3)) * lesser
    pieces["half"] = np.where(lesser, rng.uniform(0.04, 0.4, (count, 3)), rng.uniform(0.25, 0.62, (count, 3)))
    relief, nearest = _trace(pieces, rng.uniform(0.01, 0.25), SWATCH_PX)
    inside = nearest >= 0
    relief = np.where(inside, relief, cv2.erode(relief, np.ones((5, 5), np.uint8)) + 2)
    dx, dy = (cv2.Sobel(relief, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0))
    x, y = rng.normal(0, 0.7, 2).tolist()
    facing = ((x * dx + y * dy + 1) / np.sqrt((dx * dx + dy * dy + 1) * (x * x + y * y + 1))).clip(0, 1)
    creases = (1 - 0.05 * (relief - cv2.blur(relief, (21, 21)))).clip(0.4, 1)
    diffuse = (1 - rng.uniform(0.3, 0.75) * (1 - facing)) * creases
    second = (lesser[:, 0] & (rng.random(count) < 0.3))[nearest]
    light = np.dstack([diffuse * ~second, diffuse * second, facing ** float(rng.uniform(10, 200))])
    return DistractorSprite(inside * np.uint8(255), relief, (255 * light).astype(np.uint8))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _trace(pieces: np.ndarray, blend: float, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Depth in pixels and the piece that shows, or -1, by marching rays through a cube from -1 to 1."""
    depth, nearest = np.full((side, side), side / 2, np.float32), np.full((side, side), -1, np.int8)
    for row in range(1, side - 1):
        for column in range(1, side - 1):
            x, y, z = 2 * column / side - 1, 2 * row / side - 1, -1.0
            while z < 1:
                gap, least, which = 9.0, 9.0, 0
                for k in range(len(pieces)):
                    own = _distance(pieces[k], x, y, z)
                    if own < least:
                        least, which = own, k
                    gap = min(gap, own) - max(blend - abs(gap - own), 0) ** 2 / (4 * blend)
                z += gap
                if gap < 0.002:
                    depth[row, column], nearest[row, column] = z * side / 2, which
                    break
    return depth, nearest


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _distance(piece: np.void, x: float, y: float, z: float) -> float:
    """A lower bound on the signed distance to one primitive."""
    axes, centre, half = piece["axes"], piece["centre"], piece["half"]
    x, y, z = x - centre[0], y - centre[1], z - centre[2]
    a = axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z
    b = axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z
    c = axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z
    if piece["kind"] == _BOX:
        return max(abs(a) - half[0], abs(b) - half[1], abs(c) - half[2])
    if piece["kind"] == _BALL:
        radius = ((a / half[0]) ** 2 + (b / half[1]) ** 2 + (c / half[2]) ** 2) ** 0.5
        return (radius - 1.25) * min(half[0], half[1], half[2])
    outward = (a * a + b * b) ** 0.5 - half[0]
    if piece["kind"] == _RING:
        return (outward * outward + c * c) ** 0.5 - 0.3 * half[1]
    if piece["kind"] == _CYLINDER:
        return max(outward, abs(c) - half[2])
    wall = 0.95 * (outward - 0.4 * (half[1] - 0.2) * c)
    return max(wall, abs(c) - half[2], min(-wall - 0.05, c + half[2] - 0.05))
