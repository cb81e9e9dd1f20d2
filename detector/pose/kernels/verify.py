"""How well a posed part explains a patch."""

import math
from typing import NamedTuple

import numpy as np

from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.detector.pose.kernels.patch import (
    DEPTH,
    FARTHEST,
    MASK,
    NEAREST,
    Patch,
    edge_across,
    interior,
    nearest_pixel,
    pixel_of,
)
from rgbd_data.detector.pose.kernels.views import Solid, View, place_and_normal
from rgbd_data.geometry.vectors import dot, rotate, transform, unit, vector


class Agreement(NamedTuple):
    explained: float  # the share of the mask that it explains, less what contradicts it; at most about 1
    depth: float  # how well the readings on it agree, from 0 to 1
    readings: float  # the share of what shows of it that has a reading
    covered: float  # the share of the mask that it covers
    shown: float  # the share of it that nothing hides
    sunk: float  # how far it reaches under the support, from 0 to 1
    roughness: float  # the log of the readings' spread about it, in tolerances, whatever their offset


class EdgeSupport(NamedTuple):
    outline: float  # how much of it that nothing hides lies on colour edges, from 0 to 1
    creases: float
    crease_share: float  # their length over the outline's, up to 1
    detached: float  # how much of the outline the surface that is seen does not run on past
    width_px: float  # the silhouette's mean width, in the frame


@kernel
def agreement(
    patch: Patch, pose: np.ndarray, solid: Solid, surface: np.ndarray, area_mm2: float
) -> Agreement:
    planes, inverse = patch.planes, 1 / patch.tolerance_mm
    score = agreeing = readings = covered = shown = weights = gaps = squares = 0.0
    for at in range(len(surface)):
        point = transform(pose, place_and_normal(surface, at)[0])
        u, v = pixel_of(patch, point)
        y, x = nearest_pixel(patch, u, v)
        depth, share = planes[y, x, DEPTH], planes[y, x, MASK]
        covered += share
        if depth == 0:
            score, shown = score + 0.8 * share - 0.35 * (1 - share), shown + share
        elif depth > 0:
            gap = (depth - point[2]) * inverse
            # Beside an edge, a reading may belong to either side, or lie between the two.
            beyond = max(planes[y, x, NEAREST] - point[2], point[2] - planes[y, x, FARTHEST], 0) * inverse
            miss = min(abs(gap), 0.9 + beyond)
            own = 2 / (1 + (miss / 1.3) ** 2) - 1
            score += share * own - (1 - share) * min(max(0.4 + 0.4 * math.copysign(miss, gap), 0.1), 1)
            weight, bounded = share**2 * interior(patch, y, x) ** 2, gap / math.sqrt(1 + gap * gap)
            weights, gaps, squares = weights + weight, gaps + weight * bounded, squares + weight * bounded**2
            counts = share if gap < -1 else 1.0
            agreeing, readings, shown = agreeing + counts / (1 + miss**4), readings + counts, shown + counts
    lowest = 0.0
    for corner in solid.corners:
        lowest = min(lowest, dot(vector(patch.support), transform(pose, vector(corner))) + patch.support[3])
    sunk = min(max(-lowest * inverse - 1.2, 0) / 3, 1)
    each = area_mm2 * (patch.focal_px / pose[2, 3]) ** 2 / patch.area_px / max(len(surface), 1)
    return Agreement(
        score * each,
        agreeing / max(readings, 1),
        readings / max(shown, 1),
        covered * each,
        shown / max(len(surface), 1),
        sunk,
        math.log(0.01 + (squares + 0.5) / (weights + 2) - (gaps / (weights + 2)) ** 2) + 2.5,
    )


@kernel
def edge_support(patch: Patch, pose: np.ndarray, view: View) -> EdgeSupport:
    outline, creases = on_edges(patch, pose, view.outline, 0.8), on_edges(patch, pose, view.creases, 0.8)
    outline_mm = max(view.outline_mm, 1e-9)
    width_px = 2 * view.area_mm2 / outline_mm * patch.focal_px / (pose[2, 3] * patch.frame_px)
    return EdgeSupport(
        outline,
        creases,
        min(view.creases_mm / outline_mm, 1.0),
        _detached(patch, pose, view.outline),
        width_px,
    )


@kernel
def _detached(patch: Patch, pose: np.ndarray, outline: np.ndarray) -> float:
    reach_px, total = (3 + 4 * patch.blur) * patch.frame_px, 0.0
    for at in range(len(outline)):
        place, normal = place_and_normal(outline, at)
        point, normal = transform(pose, place), rotate(pose, normal)
        u, v = pixel_of(patch, point)
        y, x = nearest_pixel(patch, u + reach_px * normal[0], v + reach_px * normal[1])
        depth = patch.planes[y, x, DEPTH]
        total += min(abs(depth - point[2]) / (1.5 * patch.tolerance_mm), 1) if depth > 0 else 0.6
    return total / max(len(outline), 1)


@kernel
def on_edges(patch: Patch, pose: np.ndarray, rows: np.ndarray, within_px: float) -> float:
    """How many of these edge points, of those that nothing hides, lie on colour edges: from 0 to 1."""
    stride, total, count = within_px * max(patch.frame_px, 1.0), 0.0, 0
    for at in range(len(rows)):
        place, normal = place_and_normal(rows, at)
        point, normal = transform(pose, place), rotate(pose, normal)
        u, v = pixel_of(patch, point)
        y, x = nearest_pixel(patch, u, v)
        depth = patch.planes[y, x, DEPTH]
        if depth < 0 or (patch.planes[y, x, MASK] < 0.3 and 0 < depth < point[2] - patch.tolerance_mm):
            continue
        nx, ny, _ = unit((normal[0], normal[1], 0.0))
        edge = 0.0
        for shift in (-stride, 0.0, stride):
            edge = max(
                edge, edge_across(patch, u + shift * nx, v + shift * ny, nx, ny) * (0.7 if shift else 1)
            )
        total, count = total + edge * edge / (edge * edge + 0.25), count + 1
    return total / max(count, 1)
