"""Changes to colour and depth that another camera, or another light, could make.

None turns a hue or rescales depth by more than a few percent, so parts that differ only in colour or in size
stay distinct.
"""

import cv2
import numpy as np

from rgbd_data.depth.sensor import SENSORS, add_sensor_noise, returned_light
from rgbd_data.detector.data.pairs import depth_from_relative

AS_RELATIVE, EXACT_DEPTH, PATCHY = 0.16, 0.2, 0.2  # shares of the crops that have depth
EXPOSURE, GAMMA, SATURATION, BALANCE = (-0.5, 0.35), 0.35, (0.7, 1.6), 0.08
SHADED = 0.7  # share of the generated crops
SIZE_DOUBT = 0.04  # of the logarithm of the metric scale
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
LUMA = np.array([[0.299, 0.587, 0.114]] * 3)
_CHROMA = np.eye(3) - LUMA


def saturating(factor: float) -> np.ndarray:
    """The colour matrix that multiplies saturation."""
    return LUMA + factor * _CHROMA


def vary_colour(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Exposure, white balance, tone curve, saturation, blur and grain."""
    gain = np.exp(rng.uniform(*EXPOSURE) + rng.uniform(-BALANCE, BALANCE, 3))
    curve = _LEVELS ** np.exp(rng.uniform(-GAMMA, GAMMA)) * gain + rng.uniform(-0.08, 0.04)
    rgb = cv2.LUT(rgb, np.clip(255 * curve + 0.5, 0, 255).astype(np.uint8)[None])
    rgb = cv2.transform(rgb, saturating(rng.uniform(*SATURATION)))
    focus = rng.random()
    if focus < 0.35:
        rgb = cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.4, 1.3))
    elif focus < 0.65:  # as cameras sharpen
        amount = rng.uniform(0.3, 1.5)
        rgb = cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (5, 5), 1.2), -amount, 0)
    if rng.random() < 0.3:
        grain, strength = np.frombuffer(rng.bytes(rgb.size), np.uint8), rng.uniform(0.01, 0.09)
        rgb = cv2.addWeighted(rgb, 1, grain.reshape(rgb.shape), strength, -127.5 * strength)
    return rgb


def shade(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shadows of things outside the picture, soft or sharp, which fall across parts and background alike."""
    if rng.random() >= SHADED:
        return rgb
    cells = rng.integers(3, 10)
    coarse = rng.standard_normal((cells, cells), np.float32) * np.float32(np.exp(rng.uniform(-0.5, 2.5)))
    field = np.tanh(cv2.resize(coarse, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC))
    light = cv2.convertScaleAbs(field, alpha=128 * rng.uniform(0.05, 0.3), beta=128 * 0.92)
    return cv2.multiply(rgb, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=1 / 128)


def as_measured(
    depth_mm: np.ndarray,
    rgb: np.ndarray,
    metal: np.ndarray | float,
    focal_px: float,
    true_distances: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Exact depth as one of the generator's sensors would report it, or at times as it is."""
    readings = depth_mm[::8, ::8][depth_mm[::8, ::8] > 0]
    if rng.random() < EXACT_DEPTH or not readings.size:
        return depth_mm
    sensor, middle_mm = list(SENSORS)[rng.integers(len(SENSORS))], float(np.median(readings))
    near_mm, far_mm = SENSORS[sensor].range_mm
    in_range = true_distances and near_mm < middle_mm < far_mm
    scale = 1.0 if in_range else middle_mm / rng.uniform(600, 1400)
    # What is dark to the eye need not be so in the infrared.
    returned = returned_light(rgb, metal) ** np.float32(rng.random())
    return add_sensor_noise(depth_mm, focal_px, sensor, rng, scale, returned)


def vary_depth(z: np.ndarray, metric: bool, rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """float32 depth with patches lost, a slightly wrong scale, or as smooth and unscaled as an estimate."""
    if metric and rng.random() < AS_RELATIVE and z.any():
        inverse_depth = 1 / np.where(z > 0, z, z.max())
        # A crop spans only a part of its picture's range.
        spread = depth_from_relative(cv2.GaussianBlur(inverse_depth, (0, 0), rng.uniform(0.5, 2)))
        return spread ** np.float32(rng.uniform(0.2, 1)), False
    z = z * np.float32(np.exp(rng.uniform(-SIZE_DOUBT, SIZE_DOUBT)))
    if rng.random() < PATCHY:
        for _ in range(rng.integers(1, 6)):
            centre, axes = rng.uniform(0, z.shape[::-1]), rng.uniform(0.02, 0.3, 2) * max(z.shape)
            cv2.ellipse(z, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), 0, cv2.FILLED)
    return z, metric
