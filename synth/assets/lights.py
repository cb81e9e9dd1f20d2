"""Random lighting."""

import math
from random import Random

import numpy as np

from rgbd_data.geometry.rotations import frame_about
from rgbd_data.synth.scene import LIGHTS


def random_lights(rng: Random, up: np.ndarray, brightness: float = 1) -> np.ndarray:
    """A key light above the support, a fill light near the camera, and light from the room."""
    height, bearing = math.radians(rng.uniform(32, 82)), rng.uniform(0, 2 * math.pi)
    level = math.cos(height)
    key = frame_about(up) @ (level * math.cos(bearing), level * math.sin(bearing), math.sin(height))
    fill = (rng.gauss(0, 0.7), rng.gauss(-0.3, 0.4), -1.0)
    length = math.hypot(*fill)
    total, direct = brightness * math.exp(rng.gauss(0.15, 0.25)), rng.uniform(0.25, 0.72)
    warmth, room = rng.gauss(0.02, 0.07), total * (1 - direct)
    record = (
        up,
        key,
        _white(total * direct / math.sin(height) ** 0.5, warmth + rng.gauss(0.02, 0.05)),
        [component / length for component in fill],
        _white(total * rng.uniform(0.05, 0.3), rng.gauss(0, 0.12)),
        _white(0.85 * room, warmth + rng.gauss(-0.04, 0.05)),
        _white(room * rng.uniform(0.2, 0.5), warmth + rng.gauss(0.05, 0.1)),
        [rng.gauss(0, 0.8) for _ in range(3)],
        (rng.gauss(0, 0.3), rng.gauss(0, 0.3), 1.5 * rng.random() ** 2),
        rng.uniform(0.4, 1),
        0.85 * direct,
    )
    return np.array([record], LIGHTS)


def _white(power: float, warmth: float) -> tuple[float, float, float]:
    return power * (1 + warmth), power, power * (1 - 1.3 * warmth)
