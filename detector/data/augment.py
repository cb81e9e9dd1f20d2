"""Photometric and depth augmentation: what another camera, or another light, could change."""

import cv2
import numpy as np

from rgbd_data.depth.sensor import SENSORS, Surfaces, add_sensor_noise
from rgbd_data.detector.pairs import depth_from_relative
from rgbd_data.detector.settings import Augmentation

_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
LUMA = np.array([[0.299, 0.587, 0.114]] * 3)
_CHROMA = np.eye(3) - LUMA


def saturation_matrix(factor: float) -> np.ndarray:
    """The colour matrix that multiplies saturation."""
    return LUMA + factor * _CHROMA


def vary_colour(rgb: np.ndarray, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """Exposure, white balance, tone curve, saturation, blur, sharpening and noise."""
    balance, gamma = settings.log_white_balance, settings.log_gamma
    gain = np.exp(rng.uniform(*settings.log_exposure) + rng.uniform(-balance, balance, 3))
    curve = _LEVELS ** np.exp(rng.uniform(-gamma, gamma)) * gain + rng.uniform(-0.08, 0.04)
    rgb = cv2.LUT(rgb, np.clip(255 * curve + 0.5, 0, 255).astype(np.uint8)[None])
    rgb = cv2.transform(rgb, saturation_matrix(rng.uniform(*settings.saturation)))
    focus = rng.random()
    if focus < settings.blur_rate:
        rgb = cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.4, 1.3))
    elif focus < settings.blur_rate + settings.sharpen_rate:
        amount = rng.uniform(0.3, 1.5)
        rgb = cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (5, 5), 1.2), -amount, 0)
    if rng.random() < settings.noise_rate:
        grain, strength = np.frombuffer(rng.bytes(rgb.size), np.uint8), rng.uniform(0.01, 0.09)
        rgb = cv2.addWeighted(rgb, 1, grain.reshape(rgb.shape), strength, -127.5 * strength)
    return rgb


def cast_shadows(rgb: np.ndarray, settings: Augmentation, rng: np.random.Generator) -> np.ndarray:
    """Shadows of things outside the picture, soft or sharp, which fall across parts and background alike."""
    if rng.random() >= settings.shadow_rate:
        return rgb
    cells = rng.integers(3, 10)
    coarse = rng.standard_normal((cells, cells), np.float32) * np.float32(np.exp(rng.uniform(-0.5, 2.5)))
    field = np.tanh(cv2.resize(coarse, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC))
    light = cv2.convertScaleAbs(field, alpha=128 * rng.uniform(0.05, 0.3), beta=128 * 0.92)
    return cv2.multiply(rgb, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=1 / 128)


def random_sensor_noise(
    depth_mm: np.ndarray,
    surfaces: Surfaces,
    focal_px: float,
    true_scale: bool,
    settings: Augmentation,
    rng: np.random.Generator,
) -> np.ndarray:
    """Exact depth as one of the generator's sensors would report it, or at times unchanged."""
    readings = depth_mm[::8, ::8][depth_mm[::8, ::8] > 0]
    if rng.random() < settings.exact_depth_rate or not readings.size:
        return depth_mm
    sensor, middle_mm = list(SENSORS)[rng.integers(len(SENSORS))], float(np.median(readings))
    near_mm, far_mm = SENSORS[sensor].range_mm
    scale = 1.0 if true_scale and near_mm < middle_mm < far_mm else middle_mm / rng.uniform(600, 1400)
    # What is dark or shiny to the eye need not be so in the infrared.
    return add_sensor_noise(depth_mm, focal_px, sensor, rng, scale, surfaces, severity=rng.random())


def vary_depth(
    z: np.ndarray, metric: bool, settings: Augmentation, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Random dropout and scale jitter, or a change to smooth relative depth. Also says if it stays metric."""
    if metric and rng.random() < settings.relative_depth_rate and z.any():
        inverse_depth = 1 / np.where(z > 0, z, z.max())
        # A crop spans only a part of its picture's range.
        spread = depth_from_relative(cv2.GaussianBlur(inverse_depth, (0, 0), rng.uniform(0.5, 2)))
        return spread ** np.float32(rng.uniform(0.2, 1)), False
    z = z * np.float32(np.exp(rng.uniform(-settings.log_depth_scale, settings.log_depth_scale)))
    if rng.random() < settings.depth_dropout_rate:
        for _ in range(rng.integers(1, 6)):
            centre, axes = rng.uniform(0, z.shape[::-1]), rng.uniform(0.02, 0.3, 2) * max(z.shape)
            cv2.ellipse(z, (centre.tolist(), axes.tolist(), rng.uniform(0, 180)), 0, cv2.FILLED)
    return z, metric
