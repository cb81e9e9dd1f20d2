"""The depth around an object: how noisy and how blurred it is, and the plane that the object lies on."""

import numpy as np

from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.geometry.vectors import cross, dot, subtract, times, unit, vector

_SAMPLES_A_SIDE = 28
_TRIALS = 60
_LEAST_SHARE = 0.2
_PROFILE_STEPS = 4  # of two pixels each, on both sides of an outline
_SHARP, _BLURRED = 0.7, 0.35  # shares of a profile's rise that its steepest step takes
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
    # Around a small part, most of them may span an edge. Those are far above the smallest.
    ordered = np.sort(np.array(bends))
    smooth = (ordered < 8 * (ordered[len(ordered) // 5] + 0.5)).sum()
    return max(ordered[smooth // 2] / (0.6745 * 6**0.5), _ROUNDING_MM)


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


@kernel
def depth_blur(z: np.ndarray, outside_px: np.ndarray, frame_px: float, noise_mm: float) -> float:
    """From 0, where depth steps or breaks off at the mask's outline, to 1, where it slopes over many pixels.

    `outside_px` is the signed distance from that outline.
    """
    last, sharpness, profiles = len(z) - 1, 0.0, 0
    profile = np.empty(2 * _PROFILE_STEPS + 1)
    for y in range(2, last - 1, 2):
        for x in range(2, last - 1):
            if not -1.2 < outside_px[y, x] < 0 or (x + y) % 2:
                continue
            dx, dy = outside_px[y, x + 2] - outside_px[y, x - 2], outside_px[y + 2, x] - outside_px[y - 2, x]
            dx, dy, _ = times(unit((dx, dy, 0.0)), 2 * frame_px)
            for at in range(len(profile)):
                u, v = x + 0.5 + (at - _PROFILE_STEPS) * dx, y + 0.5 + (at - _PROFILE_STEPS) * dy
                profile[at] = z[int(min(max(v, 0), last)), int(min(max(u, 0), last))]
            rise, steepest = profile.max() - profile.min(), 0.0
            for at in range(1, len(profile)):
                steepest = max(steepest, abs(profile[at] - profile[at - 1]))
            if profile.min() >= 0 and rise > 6 * noise_mm:
                sharpness, profiles = sharpness + (steepest / rise if profile.min() else 1), profiles + 1
    return min(max((_SHARP - sharpness / max(profiles, 1)) / (_SHARP - _BLURRED), 0), 1)
