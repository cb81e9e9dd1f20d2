"""Refining many of the search's poses a little, on the stored views, to find the few that are worth more."""

import math

import numpy as np

from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.detector.pose.kernels.patch import Patch
from rgbd_data.detector.pose.kernels.refine import refine
from rgbd_data.detector.pose.kernels.verify import agreement, on_edges
from rgbd_data.detector.pose.kernels.views import Solid, Views
from rgbd_data.geometry.vectors import dot, rotate, vector

_LOOSENESS = np.array([3, 2.3, 1.7, 1.3, 1.0])
_POINTS = 64
_SAME_TURN, _SAME_PLACE = math.radians(18), 0.3  # the second in radii
_SUNK_LOSS, _EDGE_GAIN = 0.4, 0.4


@kernel
def refine_roughly(
    patch: Patch, view_of: np.ndarray, poses: np.ndarray, count: int, views: Views, solid: Solid
) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` different `poses`, refined, and their scores."""
    chosen, refined = np.empty(count, np.int64), 0
    for at in range(len(poses)):
        new = refined < count
        for other in chosen[:refined]:
            new = new and not same_pose(poses[at], poses[other], solid, 1.0)
        if new:
            chosen[refined], refined = at, refined + 1
    scores = np.empty(refined)
    for rank in range(refined):
        pose, view = poses[chosen[rank]], view_of[chosen[rank]]
        surface, outline = views.surface[view], views.outline[view]
        refine(
            patch, pose, solid, surface[:_POINTS], outline, outline[:0], _LOOSENESS.copy(), np.bool_(False)
        )
        found = agreement(patch, pose, solid, surface, views.area_mm2[view])
        scores[rank] = (
            found.explained - _SUNK_LOSS * found.sunk + _EDGE_GAIN * on_edges(patch, pose, outline, 1.8)
        )
    return chosen[:refined], scores


@kernel
def roughly_explained(patch: Patch, pose: np.ndarray, views: Views, solid: Solid) -> float:
    """`Agreement.explained` of any pose, by the stored view that is nearest to it."""
    sight, best, view, turn = np.zeros(3), -1e30, 0, 0
    for k in range(3):
        sight[k] = pose[0, k] * pose[0, 3] + pose[1, k] * pose[1, 3] + pose[2, k] * pose[2, 3]
    for at in range(len(solid.turns)):
        turned = rotate(solid.turns[at], vector(sight))
        for other in range(len(views.rotation)):
            nearness = dot(turned, vector(views.rotation[other, 2]))
            if nearness > best:
                best, view, turn = nearness, other, at
    alike = pose.copy()
    for row in range(3):
        for k in range(3):
            alike[row, k] = dot(vector(solid.turns[turn, k]), vector(pose[row]))
    return agreement(patch, alike, solid, views.surface[view], views.area_mm2[view]).explained


@kernel
def same_pose(a: np.ndarray, b: np.ndarray, solid: Solid, reach: float) -> bool:
    """Whether two poses of a part would be refined to one. A smaller `reach` asks that they be closer."""
    apart = math.sqrt((a[0, 3] - b[0, 3]) ** 2 + (a[1, 3] - b[1, 3]) ** 2 + (a[2, 3] - b[2, 3]) ** 2)
    if apart > reach * _SAME_PLACE * solid.radius_mm:
        return False
    least = 1 + 2 * math.cos(reach * _SAME_TURN)
    for turn in solid.turns:
        trace = 0.0
        for i in range(3):
            for j in range(3):
                trace += turn[i, j] * (a[0, i] * b[0, j] + a[1, i] * b[1, j] + a[2, i] * b[2, j])
        if trace > least:
            return True
    return False
