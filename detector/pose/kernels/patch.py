"""The evidence around one detection, as a pinhole camera aimed at its middle would see it.

That camera undoes the lens's distortion, and gives parts of every size about the same number of pixels.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.detector.pose.kernels.support import depth_blur, depth_noise, support_plane
from rgbd_data.geometry.rotations import frame_about
from rgbd_data.geometry.vectors import Vector, shared

DEPTH, NEAREST, FARTHEST, MASK, DISTANCE, EDGE_X, EDGE_Y = range(7)
OUTSIDE = -1.0  # as a depth: beyond the frame
_PART_PX = 64, 128  # the least and the most that a part's diameter spans
_BLUR_PX = 2.0, 5.0  # of the frame, over which a depth camera mixes the two sides of an edge
_NOISE_GRAIN_PX = 6
_TOLERANCE_SIGMAS, _TOLERANCE_RADII = 2.3, 0.07
# Of the distance. Blurred depth flattens a part, and its errors do not show as noise.
_BLURRED_TOLERANCE = 0.009
_LEAST_READINGS = 0.05


class Patch(NamedTuple):
    """`planes` holds, for each pixel: its depth; the least and the most depth around it; how likely it is to
    show the object; how far outside the mask it is; and the colour's gradient."""

    planes: np.ndarray  # (side, side, 7) float32
    focal_px: float
    frame_px: float  # the pixels here that one of the frame's spans
    centre: np.ndarray  # (3,) of the masked surface
    area_px: float  # of the mask
    tolerance_mm: float  # within which two depths agree
    support: np.ndarray  # (4,): times (x, y, z, 1), the height over what the object lies on; 0 if unknown
    trust: float  # in the mask's outline: 1 for a network's
    blur: float  # of the depth, from 0 to 1
    relief: float  # tolerances by which the masked surface stands off the support; infinite with none
    depth_and_mask: np.ndarray  # those two planes, packed for the search


class Observation(NamedTuple):
    rgb: np.ndarray
    z: np.ndarray  # float32 mm, 0 for no reading
    camera: Camera
    taken: np.ndarray  # uint8: 1 where a part that has its pose explains the pixel


def cut_patch(frame: Observation, proposal: Proposal, radius_mm: float) -> tuple[Patch, np.ndarray] | None:
    """The patch, and the rotation from its camera to the frame's. None if the object has no readings."""
    camera, mask, (x0, y0, x1, y1) = frame.camera, proposal.mask, proposal.box_xyxy.tolist()
    grid = np.ones((16, 16), np.float32) if mask is None else mask
    steps = (np.arange(len(grid)) + 0.5) / len(grid)
    readings = frame.z[(y0 + steps * (y1 - y0)).astype(int)[:, None], (x0 + steps * (x1 - x0)).astype(int)]
    readings = readings[grid > 0.5]
    if np.count_nonzero(readings) <= _LEAST_READINGS * len(readings):
        return None
    rays = camera.rays_at(np.array([(x0 + x1) / 2, x0, x1]) - 0.5, np.array([(y0 + y1) / 2, y0, y1]) - 0.5)
    axes = frame_about(rays[0] / np.linalg.norm(rays[0]))
    distance = float(np.median(readings[readings > 0])) / axes[2, 2]
    box_angle = float(np.abs(rays[2] - rays[1]).max()) * axes[2, 2]
    part_angle = min(max(2 * radius_mm / distance, box_angle), 3 * box_angle + 0.02)
    focal = float(np.clip(camera.fx * part_angle, *_PART_PX)) / part_angle
    side = 2 * math.ceil(focal * max(0.65 * part_angle, 0.5 * box_angle + 0.25 * part_angle)) + 1
    u, v = _places_in_frame(camera, axes, focal, side)

    z = cv2.remap(frame.z, u, v, cv2.INTER_NEAREST, borderValue=[OUTSIDE])
    _along_axis(z, axes[2], focal)
    frame_px = focal / camera.fx
    colour = cv2.remap(frame.rgb, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    likely = proposal.likelihood_at(u, v)
    noise_mm = depth_noise(z, max(min(round(_NOISE_GRAIN_PX * frame_px), side // 8), 2))
    tolerance_mm = max(_TOLERANCE_SIGMAS * noise_mm, _TOLERANCE_RADII * radius_mm)
    support = support_plane(z, likely, focal, max(2.5 * noise_mm, 0.4 * tolerance_mm))
    if mask is None:
        _guess_mask(likely, z, support, focal, 0.7 * tolerance_mm)
    likely *= 1 - cv2.remap(frame.taken, u, v, cv2.INTER_NEAREST)

    inside = (likely > 0.5).view(np.uint8)
    outer, inner = (cv2.distanceTransform(side_, cv2.DIST_L2, 3) for side_ in (1 - inside, inside))
    planes = np.empty((side, side, 7), np.float32)
    outside_px = outer - inner
    blur = depth_blur(z, outside_px, frame_px, noise_mm)
    tolerance_mm = math.hypot(tolerance_mm, blur * _BLURRED_TOLERANCE * distance)
    reach = np.ones((2 * max(round(np.interp(blur, (0, 1), _BLUR_PX) * frame_px), 1) + 1,) * 2, np.uint8)
    nearest, farthest = cv2.erode(np.where(z > 0, z, np.float32(1e9)), reach), cv2.dilate(z, reach)
    smooth = cv2.GaussianBlur(colour.astype(np.float32), (5, 5), 0.6 * max(frame_px, 1))
    centre, area = _fill(planes, z, nearest, farthest, likely, outside_px, smooth, focal, max(frame_px, 1.0))
    if not centre[2] > radius_mm:
        return None
    relief = float(support[:3] @ centre + support[3]) / tolerance_mm if support.any() else math.inf
    return Patch(
        planes,
        focal,
        frame_px,
        centre,
        area,
        tolerance_mm,
        support,
        0.3 if mask is None else 1.0,
        blur,
        relief,
        cv2.merge([z, likely]),
    ), axes


def _places_in_frame(
    camera: Camera, axes: np.ndarray, focal: float, side: int
) -> tuple[np.ndarray, np.ndarray]:
    K = Camera(focal, focal, side // 2, side // 2, side, side).K
    make = cv2.fisheye.initUndistortRectifyMap if camera.fisheye else cv2.initUndistortRectifyMap
    return make(camera.K, camera.coefficients, axes.T, K, (side, side), cv2.CV_32FC1)


@kernel
def _along_axis(z: np.ndarray, frame_axis: np.ndarray, focal: float) -> None:
    """Turn depth along the frame's axis into depth along the patch's."""
    middle = len(z) // 2
    for y in range(len(z)):
        for x in range(len(z)):
            z[y, x] /= (frame_axis[0] * (x - middle) + frame_axis[1] * (y - middle)) / focal + frame_axis[2]


@kernel
def _guess_mask(box: np.ndarray, z: np.ndarray, support: np.ndarray, focal: float, least_mm: float) -> None:
    """With no mask from the network, the object is what stands on the support, inside the box."""
    middle, raised = len(z) // 2, np.zeros_like(box)
    for y in range(len(z)):
        for x in range(len(z)):
            slope = (support[0] * (x - middle) + support[1] * (y - middle)) / focal + support[2]
            high = slope * z[y, x] + support[3] > least_mm
            raised[y, x] = box[y, x] * (0.55 if z[y, x] <= 0 else 0.9 if high else 0.1)
    if (raised > 0.6).sum() > 0.1 * box.sum():
        box[:] = raised
    else:
        box *= 0.6


@kernel
def _fill(
    planes: np.ndarray,
    z: np.ndarray,
    nearest: np.ndarray,
    farthest: np.ndarray,
    likely: np.ndarray,
    distance: np.ndarray,
    colour: np.ndarray,
    focal: float,
    step_px: float,
) -> tuple[np.ndarray, float]:
    side = len(z)
    area = across = down = depth = readings = busy = 0.0
    for y in range(side):
        above, below = max(y - 1, 0), min(y + 1, side - 1)
        for x in range(side):
            left, right = max(x - 1, 0), min(x + 1, side - 1)
            gx = gy = np.float32(0)
            for channel in range(3):  # the one that changes most
                dx = colour[y, right, channel] - colour[y, left, channel]
                dy = colour[below, x, channel] - colour[above, x, channel]
                if dx * dx + dy * dy > gx * gx + gy * gy:
                    gx, gy = dx, dy
            grey = (colour[y, x, 0] + colour[y, x, 1] + colour[y, x, 2]) / 3
            contrast = step_px / (12 + 0.12 * grey)  # 1 for an edge that is plain to see
            share = likely[y, x]
            planes[y, x, DEPTH], planes[y, x, NEAREST], planes[y, x, FARTHEST] = (
                z[y, x],
                nearest[y, x],
                farthest[y, x],
            )
            planes[y, x, MASK], planes[y, x, DISTANCE] = (
                share,
                distance[y, x] - math.copysign(0.5, distance[y, x]),
            )
            planes[y, x, EDGE_X], planes[y, x, EDGE_Y] = gx * contrast, gy * contrast
            busy += (gx * gx + gy * gy) * contrast**2 > 0.25
            area, across, down = area + share, across + share * x, down + share * y
            if share > 0.5 and z[y, x] > 0:
                depth, readings = depth + z[y, x], readings + 1
    # In a texture that is edges all over, any outline would find some.
    planes[:, :, EDGE_X:] *= min(4 * (1 - busy / side**2), 1) ** 2
    depth, area = depth / max(readings, 1), max(area, 1e-6)
    scale = depth / focal
    return np.array(((across / area - side // 2) * scale, (down / area - side // 2) * scale, depth)), area


@shared
def pixel_of(patch: Patch, point: Vector) -> tuple[float, float]:
    scale, middle = patch.focal_px / max(point[2], 1e-3), len(patch.planes) // 2
    return point[0] * scale + middle, point[1] * scale + middle


@shared
def nearest_pixel(patch: Patch, u: float, v: float) -> tuple[np.uint64, np.uint64]:
    """Its row and its column. Beyond the patch, those of its rim."""
    last = len(patch.planes) - 1
    return np.uint64(min(max(v + 0.5, 0), last)), np.uint64(min(max(u + 0.5, 0), last))


@shared
def edge_across(patch: Patch, u: float, v: float, nx: float, ny: float) -> float:
    """The colour's contrast at a place, along a unit vector, less some of that along the other way."""
    planes, last = patch.planes, len(patch.planes) - 1.001
    u, v = min(max(u, 0), last), min(max(v, 0), last)
    x, y = int(u), int(v)
    total = 0.0
    for row, down in ((y, y + 1 - v), (y + 1, v - y)):
        for column, across in ((x, x + 1 - u), (x + 1, u - x)):
            gx, gy = planes[row, column, EDGE_X], planes[row, column, EDGE_Y]
            total += down * across * max(abs(gx * nx + gy * ny) - 0.5 * abs(gx * ny - gy * nx), 0)
    return total


@shared
def interior(patch: Patch, y: np.uint64, x: np.uint64) -> float:
    """1 where a reading is the object's own, and down to 0.1 where blur mixes it with what is around."""
    return 1 - 0.9 * patch.blur * min(
        max(1 + patch.planes[y, x, DISTANCE] / (_BLUR_PX[1] * patch.frame_px), 0), 1
    )
