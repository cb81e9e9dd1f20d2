"""`--placement heap`: parts are dropped on each other.

The heap is a map of heights over the main support. A part is lowered until it touches that, then tipped and
nudged for as long as this brings its centre of mass down. Forces are not modelled.
"""

import math
from collections.abc import Sequence
from random import Random

import numba
import numpy as np

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import frame_about, rotation_about
from rgbd_data.synth.backgrounds.background import Background
from rgbd_data.synth.placement.floating import FloatingPlacer
from rgbd_data.synth.placement.placer import Composition, depth_range, placed_part
from rgbd_data.synth.projector import ProjectedScene, Projection
from rgbd_data.synth.settings import Range, Settings

_CELLS = 320
_DROPS = 30
_REFUSALS = 6  # of settled poses, after which a bin counts as full
_NUDGES = 70
_ROUGH_POINTS = 400  # enough to choose a pose; all of them then set its height
_NUDGE_SIZES = np.geomspace(0.35, 0.02, _NUDGES)[:, None]  # in radians


class HeapPlacer:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._floating = settings, FloatingPlacer(settings)

    def __call__(self, scenes: Sequence[ProjectedScene]) -> list[Composition]:
        return [self._floating.place(scene) if scene.floating else self.place(scene) for scene in scenes]

    def place(self, scene: ProjectedScene) -> Composition:
        heap = _HeightMap(scene.rng, scene.background, depth_range(scene, self._settings))
        projections, placed, distractors = [*scene.projections, *scene.distractors], [], []
        for at in scene.rng.sample(range(len(projections)), len(projections)):
            if mesh_to_camera := heap.drop(projections[at]):
                part, body = placed_part(scene, projections[at], mesh_to_camera)
                if at < len(scene.projections):
                    placed.append((part, body))
                else:
                    distractors.append(body)
        return Composition.of(scene.background, placed, distractors)


class _HeightMap:
    """The top of all that has been dropped on one background."""

    def __init__(self, rng: Random, background: Background, depth_mm: Range) -> None:
        self._rng, self._depth_mm = np.random.default_rng(rng.getrandbits(64)), depth_mm
        self._background, normal = background, background.planes[0, :3]
        self._floor, to_floor, spots = background.floor()
        spots = spots[(spots[:, 2] >= depth_mm[0]) & (spots[:, 2] <= depth_mm[1])]
        self._origin, self._axes = spots.mean(axis=0) if len(spots) else np.zeros(3), frame_about(normal)
        self._spots = (spots - self._origin) @ self._axes
        self._cell_mm = 2.1 * np.abs(self._spots).max(initial=1) / _CELLS
        self._to_pixel = to_floor[:, :3] @ np.column_stack([self._axes[:, :2], self._origin])
        self._to_pixel[:, 2] += to_floor[:, 3]
        self._heights = np.zeros((_CELLS, _CELLS))

    def drop(self, projection: Projection) -> RigidTransform | None:
        """The part's final `mesh_to_camera`, or None if it does not fit over the support."""
        asset, mesh_to_rest = projection.asset, projection.stable_pose.mesh_to_rest
        rotation = self._axes.T @ projection.rest_to_camera.rotation @ mesh_to_rest.rotation
        refusals = 0
        for _ in range(_DROPS if len(self._spots) else 0):
            # Halfway between two spots on the floor, which gathers the parts towards its middle.
            start = self._spots[self._rng.integers(len(self._spots), size=2)].mean(axis=0)
            nudges = self._rng.standard_normal((_NUDGES, 5)) * _NUDGE_SIZES
            nudges[:, 3:] *= 0.3 * asset.size_mm
            ground = self._heights, self._cell_mm, self._floor, self._to_pixel
            lying, position = _tumble(asset.surface_mm, rotation, start, nudges, *ground)
            if not math.isfinite(position[2]):
                continue
            position[2] = max(position[2], -(asset.part.levels[0].vertices @ lying[2]).min())
            centre = self._axes @ position + self._origin
            if not self._depth_mm[0] <= centre[2] <= self._depth_mm[1]:
                continue
            upright = self._axes @ lying @ mesh_to_rest.rotation.T
            mesh_to_camera = RigidTransform.taking(mesh_to_rest.translation, centre, upright) @ mesh_to_rest
            if self._background.has_room(asset, mesh_to_camera):
                _pile(asset.surface_mm @ lying.T + position, self._heights, self._cell_mm)
                return mesh_to_camera
            if (refusals := refusals + 1) == _REFUSALS:
                break
        return None


@numba.njit(cache=True)
def _tumble(
    points: np.ndarray,
    rotation: np.ndarray,
    position: np.ndarray,
    nudges: np.ndarray,
    heights: np.ndarray,
    cell_mm: float,
    floor: np.ndarray,
    to_pixel: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    rough = points[:_ROUGH_POINTS]
    lowest = _touch(rough, rotation, position, heights, cell_mm, floor, to_pixel)[1]
    if lowest < math.inf:
        for nudge in nudges:
            turned = rotation_about(nudge[:3], math.sqrt((nudge[:3] ** 2).sum())) @ rotation
            moved = np.array((position[0] + nudge[3], position[1] + nudge[4], 0.0))
            mass_height = _touch(rough, turned, moved, heights, cell_mm, floor, to_pixel)[1]
            if mass_height < lowest:
                rotation, position, lowest = turned, moved, mass_height
    lift = _touch(points, rotation, position, heights, cell_mm, floor, to_pixel)[0]
    return rotation, np.array((position[0], position[1], lift))


@numba.njit(cache=True, error_model="numpy")
def _touch(
    points: np.ndarray,
    R: np.ndarray,
    position: np.ndarray,
    heights: np.ndarray,
    cell_mm: float,
    floor: np.ndarray,
    P: np.ndarray,
) -> tuple[float, float]:
    """The heights of the origin and the mean point at first touch; infinite if a point is off the floor."""
    lift, total = -math.inf, 0.0
    for i in range(len(points)):
        a, b, c = points[i, 0], points[i, 1], points[i, 2]
        x = R[0, 0] * a + R[0, 1] * b + R[0, 2] * c + position[0]
        y = R[1, 0] * a + R[1, 1] * b + R[1, 2] * c + position[1]
        z = R[2, 0] * a + R[2, 1] * b + R[2, 2] * c
        w = 1 / (P[2, 0] * x + P[2, 1] * y + P[2, 2])
        u, v = (P[0, 0] * x + P[0, 1] * y + P[0, 2]) * w, (P[1, 0] * x + P[1, 1] * y + P[1, 2]) * w
        column, row = x / cell_mm + _CELLS / 2, y / cell_mm + _CELLS / 2
        if not (
            0 <= u < floor.shape[1] - 1
            and 0 <= v < floor.shape[0] - 1
            and min(row, column) >= 1
            and max(row, column) < _CELLS - 1
        ):
            return math.inf, math.inf
        left, top = int(u), int(v)
        if not (
            floor[top, left] and floor[top + 1, left] and floor[top, left + 1] and floor[top + 1, left + 1]
        ):
            return math.inf, math.inf
        lift, total = max(lift, heights[int(row), int(column)] - z), total + z
    return lift, lift + total / len(points)


@numba.njit(cache=True)
def _pile(points: np.ndarray, heights: np.ndarray, cell_mm: float) -> None:
    """Raise the height map to a part's points. Each raises four cells, which leaves no gaps."""
    for i in range(len(points)):
        column, row = (
            int(points[i, 0] / cell_mm + (_CELLS - 1) / 2),
            int(points[i, 1] / cell_mm + (_CELLS - 1) / 2),
        )
        for y in range(row, row + 2):
            for x in range(column, column + 2):
                heights[y, x] = max(heights[y, x], points[i, 2])
