"""Refining a pose: point-to-plane ICP on the depth, with the outline drawn to the mask or to colour edges."""

import math

import numpy as np

from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.detector.pose.kernels.patch import (
    DEPTH,
    DISTANCE,
    MASK,
    Patch,
    edge_across,
    interior,
    nearest_pixel,
    pixel_of,
)
from rgbd_data.detector.pose.kernels.views import Solid, place_and_normal
from rgbd_data.geometry.rotations import rotation_about
from rgbd_data.geometry.vectors import Vector, cross, dot, rotate, shared, subtract, transform, unit, vector

_MASK_SIGMA_PX, _EDGE_SIGMA_PX = 2.0, 0.8
_MASK_WEIGHT, _CREASE_WEIGHT = 0.4, 0.5  # beside the outline's colour edges
_DEPTH_SIGMAS, _USUAL_PX = 3.0, 90  # in the tolerance, for a part that spans this many pixels
_DAMPING = 0.02
_EDGE_TAPS = 3  # on each side


@kernel
def refine(
    patch: Patch,
    pose: np.ndarray,
    solid: Solid,
    surface: np.ndarray,
    outline: np.ndarray,
    creases: np.ndarray,
    looseness: np.ndarray,
    by_colour: bool,
) -> None:
    """Move `pose`, (3, 4), by one step for each `looseness`, which widens the gates."""
    planes, radius_mm, system = patch.planes, solid.radius_mm, np.empty((6, 7))
    for loose in looseness:
        system[:] = 0
        origin = pose[0, 3], pose[1, 3], pose[2, 3]
        gate, pixel_mm = 1.5 * loose * patch.tolerance_mm, origin[2] / patch.focal_px
        # A camera's errors come in patches, so a small part has few independent readings.
        grains = min(max(2 * radius_mm / (pixel_mm * patch.frame_px) / _USUAL_PX, 0.25), 1.5) * (
            1 - 0.6 * patch.blur
        )
        weight = grains * (_DEPTH_SIGMAS / patch.tolerance_mm) ** 2 / max(len(surface), 1)
        for at in range(len(surface)):
            place, normal = place_and_normal(surface, at)
            point, normal = transform(pose, place), rotate(pose, normal)
            u, v = pixel_of(patch, point)
            y, x = nearest_pixel(patch, u, v)
            gap = planes[y, x, DEPTH] - point[2]
            if planes[y, x, DEPTH] > 0 and abs(gap) < gate:
                robust = (
                    (1 - (gap / gate) ** 2) ** 2 * (0.1 + 0.9 * planes[y, x, MASK]) * interior(patch, y, x)
                )
                _add(
                    system,
                    subtract(point, origin),
                    normal,
                    gap * dot(normal, point) / point[2],
                    weight * robust,
                )

        # Blur flattens a part into its support, which must then hold it up.
        up = vector(patch.support)
        for corner in solid.corners:
            point = transform(pose, vector(corner))
            under = -dot(up, point) - patch.support[3] - 0.2 * patch.tolerance_mm
            if 0 < under < 2 * gate:
                _add(system, subtract(point, origin), up, under, 2 * patch.blur / patch.tolerance_mm**2)

        unit_px = max(patch.frame_px, 1.0)
        for rows, outer in ((outline, True), (creases, False)):
            for at in range(len(rows) if outer or by_colour else 0):
                place, normal = place_and_normal(rows, at)
                point, normal = transform(pose, place), rotate(pose, normal)
                u, v = pixel_of(patch, point)
                y, x = nearest_pixel(patch, u, v)
                depth, outside = planes[y, x, DEPTH], planes[y, x, DISTANCE]
                if depth < 0 or (outside > unit_px and 0 < depth < point[2] - loose * patch.tolerance_mm):
                    continue  # hidden
                nx, ny, _ = unit((normal[0], normal[1], 0.0))
                sideways = nx, ny, -(nx * point[0] + ny * point[1]) / point[2]
                arm, weight = subtract(point, origin), 1 / (len(outline) * (unit_px * pixel_mm) ** 2)
                if outer:
                    shift, pull = _to_mask(patch, u, v, nx, ny, 1.5 * loose * unit_px)
                    pull *= patch.trust * (_MASK_WEIGHT if by_colour else 1) / _MASK_SIGMA_PX**2
                    _add(system, arm, sideways, shift * pixel_mm, weight * pull)
                if by_colour:
                    shift, pull = _to_edge(patch, u, v, nx, ny, 0.5 * loose * unit_px)
                    pull *= (1 if outer else _CREASE_WEIGHT) / _EDGE_SIGMA_PX**2
                    _add(system, arm, sideways, shift * pixel_mm, weight * pull)
        _step(pose, system, radius_mm, _DAMPING / patch.tolerance_mm**2)


@shared
def _to_mask(patch: Patch, u: float, v: float, nx: float, ny: float, scale_px: float) -> tuple[float, float]:
    """How far along the normal the mask's edge is, and how much to believe that."""
    behind_y, behind_x = nearest_pixel(patch, u - 1.5 * nx, v - 1.5 * ny)
    ahead_y, ahead_x = nearest_pixel(patch, u + 1.5 * nx, v + 1.5 * ny)
    behind, ahead = patch.planes[behind_y, behind_x, DISTANCE], patch.planes[ahead_y, ahead_x, DISTANCE]
    outside, facing = (ahead + behind) / 2, min(max((ahead - behind) / 3, 0), 1)
    return -outside, facing / (1 + (outside / scale_px) ** 2)


@kernel
def _to_edge(patch: Patch, u: float, v: float, nx: float, ny: float, stride: float) -> tuple[float, float]:
    """The same for the best colour edge nearby."""
    best = shift = pull = 0.0
    first = -(_EDGE_TAPS + 1) * stride
    before = edge_across(patch, u + first * nx, v + first * ny, nx, ny)
    here = edge_across(patch, u + (first + stride) * nx, v + (first + stride) * ny, nx, ny)
    for tap in range(-_EDGE_TAPS, _EDGE_TAPS + 1):
        after = edge_across(patch, u + (tap + 1) * stride * nx, v + (tap + 1) * stride * ny, nx, ny)
        if here > before and here >= after:
            place = tap + 0.5 * (before - after) / (before - 2 * here + after)
            strength = here * here / (here * here + 0.5) / (1 + (place / 2) ** 2)
            if strength > best:
                best, shift, pull = strength, place * stride, strength
        before, here = here, after
    return shift, pull


@shared
def _add(system: np.ndarray, arm: Vector, normal: Vector, gap: float, weight: float) -> None:
    """Ask that a point, at `arm` from the part's middle, moves by `gap` along `normal`."""
    turn = cross(arm, normal)
    row = (turn[0], turn[1], turn[2], normal[0], normal[1], normal[2], gap)
    for i in range(6):
        for j in range(7):
            system[i, j] += weight * row[i] * row[j]


@kernel
def _step(pose: np.ndarray, system: np.ndarray, radius_mm: float, damping: float) -> None:
    for i in range(6):
        system[i, i] += damping * (radius_mm**2 if i < 3 else 1)
    for i in range(6):  # Gauss-Jordan, which a positive definite matrix allows with no pivoting
        for k in range(6):
            if k != i:
                factor = system[k, i] / system[i, i]
                for j in range(i, 7):
                    system[k, j] -= factor * system[i, j]
    axis = np.empty(3)
    for i in range(3):
        axis[i] = system[i, 6] / system[i, i] + 1e-12
        pose[i, 3] += system[i + 3, 6] / system[i + 3, i + 3]
    turn = rotation_about(axis, min(math.sqrt(axis[0] ** 2 + axis[1] ** 2 + axis[2] ** 2), 0.35))
    for k in range(3):
        pose[0, k], pose[1, k], pose[2, k] = rotate(turn, (pose[0, k], pose[1, k], pose[2, k]))
