"""A mesh made ready for the search: its views from all sides, less those that its symmetries repeat."""

import math
from functools import cached_property
from itertools import permutations, product

import numpy as np

from rgbd_data.detector.pose.kernels.views import Solid, Views, view_from
from rgbd_data.detector.pose.meshes import PartMesh
from rgbd_data.geometry.rotations import frame_about
from rgbd_data.geometry.topology import face_normals

_SURFACE_POINTS, _OUTLINE_POINTS = 192, 48
_VIEW_SPACING = math.radians(11.5)  # no direction is farther than this from a view
_DIRECTIONS = 3000
_SIDE_PX = 72
_DISTANCE = 14  # radii
_CORNERS = 60
_TURNS = 24  # that stand for a continuous symmetry
_ALIKE, _MOST_ALIKE = 0.2, 7  # radii by which two bounding boxes may differ; turns to try
_SAME_SHAPE = 0.01  # radii
_AXIS_SWAPS = [
    np.eye(3)[list(order)] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)
]
_CUBE_TURNS = np.array([one for one in _AXIS_SWAPS if np.linalg.det(one) > 0])


class Template:
    """Its views are made when they are first needed, so that classes which never show cost nothing."""

    def __init__(self, mesh: PartMesh) -> None:
        self.mesh = mesh
        low, high = mesh.vertices.min(0), mesh.vertices.max(0)
        self.centre_mm, self.extents_mm = (low + high) / 2, high - low
        self._look_alike: dict[Template, list[np.ndarray]] = {}
        self._same_shape: dict[Template, bool] = {}

    @cached_property
    def solid(self) -> Solid:
        points, faces = self.mesh.vertices - self.centre_mm, np.ascontiguousarray(self.mesh.faces, np.int32)
        normals = face_normals(points, faces)[0].astype(np.float32)
        radius = float(np.linalg.norm(points, axis=1).max())
        corners = points[np.unique((_sphere(_CORNERS) @ points.T).argmax(1))]
        turns = np.ascontiguousarray(self.mesh.symmetries.transforms(_TURNS)[:, :3, :3])
        return Solid(
            points.astype(np.float32), faces, normals, bool(self.mesh.closed), radius, corners, turns
        )

    def look_alike_turns(self, other: Template) -> list[np.ndarray]:
        """The quarter and half turns that fit `other`'s bounding box to this one, and that look different."""
        if other not in self._look_alike:
            gaps = np.abs(np.abs(_CUBE_TURNS) @ other.extents_mm - self.extents_mm).max(1)
            kept = [np.eye(3)] if other is self else []
            for turn in _CUBE_TURNS[
                np.argsort(gaps, kind="stable")[: (gaps < _ALIKE * self.solid.radius_mm).sum()]
            ]:
                if not any(
                    np.einsum("ij,nij->n", one.T @ turn, other.solid.turns).max() > 2.9 for one in kept
                ):
                    kept.append(turn)
            self._look_alike[other] = kept[other is self :][:_MOST_ALIKE]
        return self._look_alike[other]

    def same_shape(self, other: Template) -> bool:
        """Whether some turn makes one mesh the other, so that only colour or the way up tells them apart."""
        if other not in self._same_shape:
            from scipy.spatial import KDTree

            own, within_mm = self.solid.vertices, _SAME_SHAPE * self.solid.radius_mm
            turned = (other.solid.vertices @ turn.T for turn in self.look_alike_turns(other))
            self._same_shape[other] = any(
                all(KDTree(a).query(b)[0].max() < within_mm for a, b in ((own, one), (one, own)))
                for one in turned
            )
        return self._same_shape[other]

    @cached_property
    def views(self) -> Views:
        solid, directions = self.solid, _sphere(_DIRECTIONS)
        nearness, rows = np.full(_DIRECTIONS, -1.0), []
        while nearness.min() < math.cos(_VIEW_SPACING):
            towards = directions[nearness.argmin()]
            nearness = np.maximum(nearness, (solid.turns @ towards @ directions.T).max(0))
            eye = -_DISTANCE * solid.radius_mm * towards
            view = view_from(solid, eye, _SIDE_PX, _SURFACE_POINTS, _OUTLINE_POINTS)
            if len(view.outline):
                rotation = frame_about(towards).T
                seen = view.surface[:, :3] @ rotation.T
                flat = (seen - seen.mean(0)).astype(np.float32)
                rows.append((rotation, seen.mean(0), flat, view.surface, view.outline, view.area_mm2))
        return Views(*(np.ascontiguousarray(column) for column in zip(*rows, strict=True)))


def _sphere(count: int) -> np.ndarray:
    """Evenly spread unit vectors."""
    z, turn = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * math.pi * (3 - math.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])
