"""Backgrounds cut from the user's frames and photos, with a new crop, flip and tint each time.

A frame of the user's own cell keeps its view and its scale, and moves only by the camera's jitter.
"""

import functools
import math
from collections.abc import Sequence
from random import Random

import cv2
import numba
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.geometry.rotations import up_at
from rgbd_data.synth.assets.lights import random_lights
from rgbd_data.synth.backgrounds.background import Background, camera_jitter, preview_camera
from rgbd_data.synth.backgrounds.cache import BackgroundImage, CachedBackground
from rgbd_data.synth.backgrounds.supports import plane_normals
from rgbd_data.synth.scene import BODY, Backdrop
from rgbd_data.synth.settings import Settings

_KEPT_PIXELS = 40e6  # of decoded pictures, at 8 bytes each
_TRIES = 300
_ENOUGH_SUPPORT = 0.2  # of the crop; falls with each try
_SCOUT_PX = 32


class CapturedBackgrounds:
    def __init__(self, pictures: Sequence[CachedBackground], camera: Camera, settings: Settings) -> None:
        self._pictures, self._camera, self._resting = pictures, camera, settings.placement != "random"
        self._elevation, self._jitter = settings.elevation, settings.jitter
        self._preview, self._scout = preview_camera(camera), camera.resized(_SCOUT_PX, _SCOUT_PX)
        self._to_output = {c: camera.K @ np.linalg.inv(c.K) for c in (camera, self._preview, self._scout)}
        kept = int(_KEPT_PIXELS / (2 * camera.width * camera.height)) + 1
        # Among many more pictures than that, one would seldom be drawn again while it is kept.
        self._load = functools.lru_cache(kept if len(pictures) < 2 * kept else 1)(CachedBackground.load)

    def draw(self, rng: Random) -> Background:
        for attempt in range(_TRIES):
            if attempt % 8 == 0:
                entry = rng.choice(self._pictures)
                picture = self._load(entry)
            to_source = self._jittered(rng, picture) if entry.own_scale else self._crop(rng, picture)
            up = self._up(picture, to_source)
            low, high = self._elevation or (-90, 90)
            if not low <= math.degrees(math.asin(-up[2])) <= high:
                continue
            support = self._geometry(picture, to_source, self._scout)[1]
            if (
                not (self._resting and len(picture.planes))
                or entry.own_scale
                or (support >= 0).mean() >= _ENOUGH_SUPPORT - 0.005 * attempt
            ):
                return self._cut(rng, picture, to_source, up, entry)
        raise InputError(
            f"--elevation {low:g}:{high:g}: too few of the backgrounds are seen from that angle; widen it"
        )

    def _crop(self, rng: Random, picture: BackgroundImage) -> np.ndarray:
        """A random affine crop, as a (3, 3) map from output pixels to the picture's."""
        size = np.array((self._camera.width, self._camera.height)) - 1.0
        room = np.array(picture.support.shape[::-1]) - 1.0
        angle, flip = rng.gauss(0, 0.06), rng.choice((-1, 1))
        linear = np.array(
            ((flip * math.cos(angle), -math.sin(angle)), (flip * math.sin(angle), math.cos(angle)))
        )
        linear *= (room / (np.abs(linear) @ size)).min() * rng.uniform(0.45, 1)
        reach = np.abs(linear) @ size / 2
        # Drawn from beyond the limits and clipped, so that the picture's margins are seen too.
        middle = np.clip(room * (rng.uniform(0.15, 0.85), rng.uniform(0.15, 0.85)), reach, room - reach)
        return np.vstack([np.column_stack([linear, middle - linear @ size / 2]), (0, 0, 1)])

    def _jittered(self, rng: Random, picture: BackgroundImage) -> np.ndarray:
        """As `_crop`, for the whole frame. A small turn of the camera shifts and turns its picture."""
        camera, (height, width) = self._camera, picture.support.shape
        turn = camera_jitter(rng, self._jitter)
        turn[2] = 0, 0, 1
        scale = min(width / camera.width, height / camera.height)
        left, top = (np.array((width, height)) - 1 - scale * (np.array(camera.size) - 1)) / 2
        return (
            np.array(((scale, 0, left), (0, scale, top), (0, 0, 1)))
            @ camera.K
            @ turn
            @ np.linalg.inv(camera.K)
        )

    def _up(self, picture: BackgroundImage, to_source: np.ndarray) -> np.ndarray:
        if not len(picture.planes):
            return up_at(math.radians(np.mean(self._elevation or 30)))
        return plane_normals(picture.planes[0] @ to_source, self._camera)[0]

    def _cut(
        self,
        rng: Random,
        picture: BackgroundImage,
        to_source: np.ndarray,
        up: np.ndarray,
        entry: CachedBackground,
    ) -> Background:
        tint = _tint(rng)
        rgb = self._colour(picture, to_source, self._preview, tint)
        inverse_depth, support = self._geometry(picture, to_source, self._preview)
        stage = inverse_depth[support >= 0] if self._resting else inverse_depth[:0]
        known = stage[stage > 0] if stage.any() else inverse_depth[inverse_depth > 0]
        typical = float(np.median(known)) if known.size else 1.0

        def cut_backdrop(scale: float) -> Backdrop:
            full_size = self._geometry(picture, to_source, self._camera)[0]
            return Backdrop(
                self._colour(picture, to_source, self._camera, tint), full_size / (typical * scale)
            )

        planes = np.column_stack(plane_normals(picture.planes @ to_source / typical, self._camera))
        lights = random_lights(rng, up, brightness=0.45 + float(rgb.mean()) / 255)
        return Background(
            self._preview,
            rgb,
            inverse_depth / typical,
            support,
            planes,
            up,
            lights,
            np.zeros(0, BODY),
            cut_backdrop,
            metric=entry.metric,
            true_distance_mm=1 / typical if entry.own_scale else None,
        )

    def _geometry(
        self, picture: BackgroundImage, to_source: np.ndarray, camera: Camera
    ) -> tuple[np.ndarray, np.ndarray]:
        matrix = to_source @ self._to_output[camera]
        return _resample(
            picture.inverse_depth, picture.support, picture.planes, matrix, camera.width, camera.height
        )

    def _colour(
        self, picture: BackgroundImage, to_source: np.ndarray, camera: Camera, tint: np.ndarray
    ) -> np.ndarray:
        matrix, flags = (to_source @ self._to_output[camera])[:2], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        size = camera.width, camera.height
        return cv2.transform(
            cv2.warpAffine(picture.rgb, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE), tint
        )


def _tint(rng: Random) -> np.ndarray:
    """A (3, 4) colour matrix: saturation, a drift of hue, exposure and a cast."""
    saturation, gain = rng.uniform(0.5, 1.5), rng.uniform(0.7, 1.3)
    drift = np.array([rng.gauss(0, 0.15) for _ in range(9)]).reshape(3, 3)
    matrix = saturation * np.eye(3) + (1 - saturation) / 3 + drift - drift.mean(axis=1, keepdims=True)
    cast = np.array([[gain * rng.gauss(1, 0.06)] for _ in range(3)])
    return np.column_stack([cast * matrix, np.full(3, rng.uniform(-15, 15))])


@numba.njit(cache=True, fastmath=True)
def _resample(
    inverse_depth: np.ndarray,
    support: np.ndarray,
    planes: np.ndarray,
    to_source: np.ndarray,
    width: int,
    height: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Warp depth and supports by nearest neighbour. A support gets its plane's exact depth."""
    depths, supports = np.empty((height, width), np.float32), np.empty((height, width), np.int16)
    rows, columns = support.shape
    (a, b, c), (d, e, f) = to_source[0], to_source[1]
    for y in range(height):
        for x in range(width):
            u, v = a * x + (b * y + c), d * x + (e * y + f)
            row, column = (
                np.uint32(min(max(v + 0.5, 0), rows - 1.0)),
                np.uint32(min(max(u + 0.5, 0), columns - 1.0)),
            )
            k, w = support[row, column], inverse_depth[row, column]
            if k >= 0 and w > 0:
                own = np.uint8(k)
                w = np.float32(max(planes[own, 0] * u + planes[own, 1] * v + planes[own, 2], 0.0))
            depths[y, x], supports[y, x] = w, k
    return depths, supports
