"""Random lighting."""

import math
from random import Random

import numpy as np

from rgbd_data.geometry.rotations import frame_about
from rgbd_data.synth.scene import Lights


def random_lights(rng: Random, up: np.ndarray, brightness: float = 1) -> Lights:
    """A key light above the support, a fill light near the camera, and ambient light."""
    height, bearing = math.radians(rng.uniform(32, 82)), rng.uniform(0, 2 * math.pi)
    level = math.cos(height)
    key = frame_about(up) @ (level * math.cos(bearing), level * math.sin(bearing), math.sin(height))
    fill = (rng.gauss(0, 0.7), rng.gauss(-0.3, 0.4), -1.0)
    length = math.hypot(*fill)
    total, direct = brightness * math.exp(rng.gauss(0.15, 0.25)), rng.uniform(0.25, 0.72)
    warmth, room = rng.gauss(0.02, 0.07), total * (1 - direct)
    return Lights(
        up=up,
        key_direction=key,
        key_colour=_white(total * direct / math.sin(height) ** 0.5, warmth + rng.gauss(0.02, 0.05)),
        fill_direction=[component / length for component in fill],
        fill_colour=_white(total * rng.uniform(0.05, 0.3), rng.gauss(0, 0.12)),
        sky_colour=_white(0.85 * room, warmth + rng.gauss(-0.04, 0.05)),
        ground_colour=_white(room * rng.uniform(0.2, 0.5), warmth + rng.gauss(0.05, 0.1)),
        strips=[rng.gauss(0, 0.8) for _ in range(3)],
        spotlight=(rng.gauss(0, 0.3), rng.gauss(0, 0.3), 1.5 * rng.random() ** 2),
        ao_strength=rng.uniform(0.4, 1),
        shadow_depth=0.85 * direct,
    )


def _white(power: float, warmth: float) -> tuple[float, float, float]:
    return power * (1 + warmth), power, power * (1 - 1.3 * warmth)
