"""The noise of a stereo or structured-light camera, added to exact depth. `synth` and training both use it.

The noise is added to disparity, f b / z, as the cameras measure it. `docs/generating.md` gives the sources
of the constants.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numba
import numpy as np


@dataclass(frozen=True)
class Sensor:
    baseline_mm: float
    focal_px: float  # of the sensor's own imager, which sets its depth resolution
    disparity_step_px: float
    disparity_sigma_px: float
    grain_px: float  # size of the patches that share their noise
    lateral_sigma_px: float
    range_mm: tuple[float, float]
    blur_rad: tuple[float, float] | None = None  # range of the smoothing's deviation, if it fills its holes


SENSORS = {
    "kinect": Sensor(75, 580, 1 / 8, 0.07, 3, 0.6, (400, 6000)),
    "realsense": Sensor(50, 424, 1 / 32, 0.08, 7, 0.8, (200, 10000)),
    "smoothed": Sensor(50, 424, 1 / 32, 0.13, 24, 1.5, (150, 10000), (0.003, 0.011)),
}
_GRAZING_COSINES = math.cos(math.radians(70)), math.cos(math.radians(85))
_FROM_BLACK, _FROM_METAL = 0.15, 0.25  # of the light that a pale, matt surface returns
_PALE_LEVEL = 60  # of 255


class Surfaces(NamedTuple):
    """What each pixel shows, which decides how much of the projector's light it sends back."""

    rgb: np.ndarray
    instance_id: np.ndarray  # (H, W) index into `materials`
    materials: Sequence[str | None]  # None for a captured surface, which has lost its own readings already

    def returned_light(self) -> np.ndarray:
        """From 0 to 1. Dark surfaces absorb the light, and metal reflects it away."""
        paleness = np.minimum(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY) * np.float32(1 / _PALE_LEVEL), 1)
        from_pale = np.array([_FROM_METAL if name == "metal" else 1 for name in self.materials], np.float32)
        from_black = np.where([name is None for name in self.materials], 1, _FROM_BLACK * from_pale)
        dark, pale = (table.take(self.instance_id) for table in (from_black.astype(np.float32), from_pale))
        return dark + (pale - dark) * paleness


def add_sensor_noise(
    depth_mm: np.ndarray,
    focal_px: float,
    sensor: str,
    rng: np.random.Generator,
    scale: float = 1.0,
    surfaces: Surfaces | None = None,
    severity: float = 1.0,
) -> np.ndarray:
    """uint16 depth as the `sensor` would report it; 0 stays no reading.

    `focal_px` is that of the picture. `scale` multiplies the sensor's baseline and range, for a scene that
    was brought nearer or farther than such a camera works. Dark and metal `surfaces` lose their readings at a
    smaller slant; a `severity` from 1 down to 0 weakens that.
    """
    returned = surfaces.returned_light() ** np.float32(severity) if surfaces else 1.0
    model = SENSORS[sensor]
    height, width = depth_mm.shape
    coarse = (math.ceil(height / model.grain_px) + 1, math.ceil(width / model.grain_px) + 1, 4)
    # Linear interpolation leaves 2/3 of the deviation.
    noise = cv2.resize(rng.standard_normal(coarse, np.float32) * np.float32(1.5), (width, height))
    depth = depth_mm.astype(np.float32)
    baseline_mm = model.baseline_mm * scale
    if model.blur_rad:
        blur_px = focal_px * rng.uniform(*model.blur_rad)
        return _smoothed(depth, returned, noise, blur_px, model, scale)
    return _measure(
        depth,
        _incidence_cosines(depth, focal_px) * returned,
        noise,
        focal_px * baseline_mm,
        model.focal_px * baseline_mm,
        model.disparity_step_px,
        model.disparity_sigma_px,
        model.lateral_sigma_px,
        model.range_mm[0] * scale,
        model.range_mm[1] * scale,
    )


def _smoothed(
    depth: np.ndarray,
    returned: np.ndarray | float,
    noise: np.ndarray,
    blur_px: float,
    model: Sensor,
    scale: float,
) -> np.ndarray:
    """Depth from matching wide windows: near things grow, edges become ramps, and no hole is left.

    Where little light returns, patches of a thing sink towards what is behind it.
    """
    seen = (depth >= model.range_mm[0] * scale) & (depth <= model.range_mm[1] * scale)
    sensor_fb = np.float32(model.focal_px * model.baseline_mm * scale)
    disparity = sensor_fb / np.where(seen, depth, np.float32(np.inf))
    behind = cv2.morphologyEx(disparity, cv2.MORPH_OPEN, np.ones((2 * int(4 * blur_px) + 1,) * 2, np.uint8))
    lost = np.clip((np.float32(1.2) - returned) * (np.float32(0.28) + np.float32(0.5) * noise[..., 2]), 0, 1)
    growth = np.ones((2 * round(0.7 * blur_px) + 1,) * 2, np.uint8)
    total, weight = (
        cv2.GaussianBlur(cv2.dilate(plane, growth), (0, 0), blur_px)
        for plane in (disparity + lost * (behind - disparity), seen.astype(np.float32))
    )
    u, v = np.indices(depth.shape, np.float32)[::-1] + model.lateral_sigma_px * noise.transpose(2, 0, 1)[:2]
    shifted = cv2.remap(total / np.maximum(weight, 1e-6), u, v, cv2.INTER_NEAREST, None, cv2.BORDER_REPLICATE)
    z = sensor_fb / np.maximum(shifted + model.disparity_sigma_px * noise[..., 3], 1e-6) + 0.5
    return np.where(seen & (z < 65535), z, 0).astype(np.uint16)


def _incidence_cosines(depth: np.ndarray, focal_px: float) -> np.ndarray:
    """Cosine between each surface and the optical axis; near 0 at depth edges too."""
    dx, dy = (cv2.Sobel(depth, cv2.CV_32F, *axis, ksize=3, scale=focal_px / 8) for axis in ((1, 0), (0, 1)))
    # Whole millimetres make steps that are no slope.
    slope = np.maximum(cv2.magnitude(dx, dy) - np.float32(focal_px * 0.75), 0)
    return depth / (cv2.magnitude(slope, depth) + np.float32(1e-6))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _measure(
    depth: np.ndarray,
    cosines: np.ndarray,
    noise: np.ndarray,
    picture_fb: float,
    sensor_fb: float,
    step_px: float,
    sigma_px: float,
    lateral_px: float,
    near_mm: float,
    far_mm: float,
) -> np.ndarray:
    height, width = depth.shape
    lit = np.zeros((height, width), np.bool_)
    for y in range(height):
        # The projector stands to the right: a point is in shadow if one right of it lands left of it there.
        leftmost = 1e30
        for x in range(width - 1, -1, -1):
            if depth[y, x] > 0:
                column = x - picture_fb / depth[y, x]
                lit[y, x] = column < leftmost + picture_fb / depth[y, x] ** 2
                leftmost = min(leftmost, column)
    measured = np.zeros((height, width), np.uint16)
    safe, lost = _GRAZING_COSINES
    for y in range(height):
        for x in range(width):
            u = min(max(int(x + 0.5 + lateral_px * noise[y, x, 0]), 0), width - 1)
            v = min(max(int(y + 0.5 + lateral_px * noise[y, x, 1]), 0), height - 1)
            z = depth[v, u]
            luck = min(max(0.5 + 0.25 * noise[y, x, 2], 0.0), 1.0)
            if (
                depth[y, x] > 0
                and lit[v, u]
                and near_mm <= z <= far_mm
                and cosines[v, u] > lost + (safe - lost) * luck
            ):
                steps = np.rint((sensor_fb / z + sigma_px * noise[y, x, 3]) / step_px)
                z = sensor_fb / (max(steps, 1.0) * step_px)
                measured[y, x] = int(z + 0.5) if z < 65535 else 0
    return measured
