"""What the depth around an object tells: how noisy it is, and the plane that the object lies on."""

import numpy as np

from rgbd_data.detector.pose.views import kernel
from rgbd_data.geometry.vectors import cross, dot, subtract, times, unit, vector

_SAMPLES_A_SIDE = 28
_TRIALS = 60
_LEAST_SHARE = 0.2
_ROUNDING_MM = 0.3  # the deviation of depth that comes in whole millimetres


@kernel
def depth_noise(z: np.ndarray, grain_px: int) -> float:
    """The deviation of the readings, from second differences over the sensor's grain."""
    step, bends = len(z) // _SAMPLES_A_SIDE + 1, [0.0]
    for y in range(grain_px, len(z) - grain_px, step):
        for x in range(grain_px, len(z) - grain_px, step):
            for dy, dx in ((0, grain_px), (grain_px, 0)):
                if min(z[y, x], z[y - dy, x - dx], z[y + dy, x + dx]) > 0:
                    bends.append(abs(z[y - dy, x - dx] - 2.0 * z[y, x] + z[y + dy, x + dx]))
    return max(np.median(np.array(bends)) / (0.6745 * 6**0.5), _ROUNDING_MM)


@kernel
def support_plane(z: np.ndarray, mask: np.ndarray, focal: float, within_mm: float) -> np.ndarray:
    """The plane that much of what is outside the mask lies on, and hardly anything under; else zeros.

    Its product with (x, y, z, 1) is a point's height. The camera's axis goes through the middle of `z`.
    """
    step, middle = len(z) // _SAMPLES_A_SIDE + 1, len(z) // 2
    points, count = np.empty((_SAMPLES_A_SIDE**2, 3)), 0
    for y in range(0, len(z), step):
        for x in range(0, len(z), step):
            if z[y, x] > 0 and mask[y, x] < 0.2:
                points[count] = times(((x - middle) / focal, (y - middle) / focal, 1.0), z[y, x])
                count += 1
    plane, most = np.zeros(4), max(_LEAST_SHARE * count, 12)
    for trial in range(_TRIALS if count > most else 0):
        a = vector(points[int(trial * 0.8191725 % 1 * count)])
        b = vector(points[int((0.3 + trial * 0.6710436) % 1 * count)])
        c = vector(points[int((0.7 + trial * 0.5497005) % 1 * count)])
        normal = unit(cross(subtract(b, a), subtract(c, a)))
        normal = times(normal, -1.0 if dot(normal, a) > 0 else 1.0)
        offset, votes = -dot(normal, a), 0.0
        for at in range(count):
            height = (dot(normal, vector(points[at])) + offset) / within_mm
            votes += -3 if height < -2.5 else 1 - 0.5 * height**2 if abs(height) < 1 else 0
        if votes > most and normal[2] < -0.15:
            most, plane = votes, np.array((normal[0], normal[1], normal[2], offset))
    return plane
