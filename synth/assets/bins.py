"""The user's bin: its shape, and where its floor and rim are. It says nothing of how parts come to rest.

The `bin` frame has its origin in the middle of the floor's top, z up, and x along the bin's length.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.geometry.depth_image import render_depth
from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import frame_about, rotation_z
from rgbd_data.synth.cad import Part, load_parts

_CELLS = 256  # along the longer side of a map seen from above
_WALL = 0.015  # the thickness of a plain bin's walls and floor, as a share of its shorter side
_SLOT_CELLS = 9  # narrower slots and holes count as floor
_FAR = 1000  # in sizes of the mesh: a view from there is as good as orthographic
_LEVEL_MM = 1.0  # a floor may be this uneven
_LEAST_FLOOR = 0.1  # of the area between the walls
_AXES = np.vstack([np.eye(3)[::-1], -np.eye(3)[::-1]])  # the likeliest first


@dataclass(frozen=True)
class Bin:
    inner_mm: tuple[float, float, float]  # the floor's length and width, and the rim's height above it
    bounds_mm: np.ndarray  # (2, 3): the lowest and the highest corner of its outside
    floor: np.ndarray  # (rows, columns) bool: flat and open to the sky. Its corner cells lie on the floor's.
    part: Part | None = None  # its CAD file; None for five plain boards
    mesh_to_bin: RigidTransform | None = None  # of that file

    @classmethod
    def of_size(cls, length_mm: float, width_mm: float, height_mm: float) -> Bin:
        wall = _WALL * min(length_mm, width_mm)
        x, y = length_mm / 2 + wall, width_mm / 2 + wall
        bounds = np.array(((-x, -y, -wall), (x, y, height_mm)))
        return cls((length_mm, width_mm, height_mm), bounds, np.ones((_CELLS, _CELLS), bool))

    @classmethod
    def from_file(cls, path: Path, units: str | None) -> Bin:
        """It stands as `up` in `parts.toml` says, or else on the side on which it holds the most."""
        if not path.is_file():
            raise InputError(f"--bin {path}: no such file; give one CAD file, or a size such as 400x300x150")
        (part,) = load_parts(path, units)
        ups = part.rest_up if len(part.rest_up) == 1 else _AXES
        views = [_TopView.of(part.levels[0], up) for up in ups]
        most_mm3 = max(view.volume_mm3 for view in views)
        # One with an open front holds as much on its back, so the likelier axis wins where they are close.
        view = next(view for view in views if view.volume_mm3 >= 0.9 * most_mm3)
        hollow = view.depth_mm > _LEVEL_MM
        if not hollow.any():
            raise InputError(f"{path}: has no hollow for parts to lie in; export the bin without its lid")
        levels, counts = np.unique(np.round(view.heights_mm[hollow] / _LEVEL_MM), return_counts=True)
        floor = hollow & (np.abs(view.heights_mm - levels[counts.argmax()] * _LEVEL_MM) <= _LEVEL_MM)
        rows, columns = np.nonzero(floor)
        if floor.sum() < _LEAST_FLOOR * hollow.sum() or min(np.ptp(rows), np.ptp(columns)) < _SLOT_CELLS:
            raise InputError(f"{path}: has no flat floor; set its up in parts.toml, or give --bin LxWxH")

        cells = np.array(((columns.min(), rows.min()), (columns.max(), rows.max())))
        length_mm, width_mm = (np.ptp(cells, axis=0) * view.cell_mm).tolist()
        floor_mm = float(view.heights_mm[floor].max())
        middle = np.append((cells.mean(axis=0) - view.middle_cell) * view.cell_mm, floor_mm)
        mesh_to_bin = RigidTransform(view.mesh_to_map.rotation, view.mesh_to_map.translation - middle)
        vertices = mesh_to_bin.apply(part.levels[0].vertices)
        return cls(
            (length_mm, width_mm, float(np.median(view.depth_mm[floor]))),
            np.array((vertices.min(axis=0), vertices.max(axis=0))),
            floor[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1].copy(),
            part,
            mesh_to_bin,
        )

    @property
    def to_cell(self) -> np.ndarray:
        """(3, 4): takes (x, y, z, 1) to the (column, row, 1) of `floor` beneath it."""
        (length, width, _), (rows, columns) = self.inner_mm, np.subtract(self.floor.shape, 1)
        return np.array(((columns / length, 0, 0, columns / 2), (0, rows / width, 0, rows / 2), (0, 0, 0, 1)))

    def floor_points(self) -> np.ndarray:
        """(N, 3) points spread evenly over the floor."""
        rows, columns = np.nonzero(self.floor[::3, ::3])
        shares = 3 * np.column_stack([columns, rows]) / np.subtract(self.floor.shape[::-1], 1) - 0.5
        return np.column_stack([shares * self.inner_mm[:2], np.zeros(len(rows))])

    def over_floor(self, points: np.ndarray) -> np.ndarray:
        """Whether each of (..., 3) points has the floor straight beneath it."""
        cells = points @ self.to_cell[:2, :3].T + self.to_cell[:2, 3]
        inside = ((cells >= 0) & (cells <= np.subtract(self.floor.shape[::-1], 1))).all(axis=-1)
        cells = np.rint(cells * inside[..., None]).astype(int)
        return inside & self.floor[cells[..., 1], cells[..., 0]]


class _TopView(NamedTuple):
    """A mesh seen from above, with its longer side along x. Rows run along y."""

    mesh_to_map: RigidTransform
    cell_mm: float
    middle_cell: float  # the row and the column that lie over the origin
    heights_mm: np.ndarray
    depth_mm: np.ndarray  # of each cell under the walls around it

    @property
    def volume_mm3(self) -> float:
        return float(self.depth_mm.sum()) * self.cell_mm**2

    @classmethod
    def of(cls, mesh: Mesh, up: np.ndarray) -> _TopView:
        rotation = frame_about(up).T
        length, width, _ = np.ptp(mesh.vertices @ rotation.T, axis=0)
        rotation = rotation_z(math.pi / 2 * (width > length)) @ rotation
        vertices = mesh.vertices @ rotation.T
        mesh_to_map = RigidTransform(rotation, -(vertices.min(axis=0) + vertices.max(axis=0)) / 2)
        size_mm = float(np.ptp(vertices, axis=0).max())
        cell_mm, far_mm, middle = float(max(length, width)) / _CELLS, _FAR * size_mm, (_CELLS - 1) / 2
        K = np.array(((far_mm / cell_mm, 0, middle), (0, far_mm / cell_mm, middle), (0, 0, 1)))
        map_to_camera = RigidTransform(np.diag((1.0, -1, -1)), np.array((0, 0, far_mm)))
        z = render_depth(mesh.vertices, mesh.faces, map_to_camera @ mesh_to_map, K, (_CELLS, _CELLS))[::-1]
        heights = np.where(z > 0, far_mm - z.astype(float), -size_mm)
        heights = cv2.morphologyEx(heights, cv2.MORPH_CLOSE, np.ones((_SLOT_CELLS, _SLOT_CELLS), np.uint8))
        # The highest point in each of four directions. Three walls are enough, as a bin's front may be open.
        walls = [np.rot90(np.maximum.accumulate(np.rot90(heights, k)), -k) for k in range(4)]
        depth = (np.sort(walls, axis=0)[1] - heights) * (heights > -size_mm)
        return cls(mesh_to_map, cell_mm, middle, heights, depth)


class PlacedBin(NamedTuple):
    bin: Bin
    bin_to_camera: RigidTransform

    def holds(self, points: np.ndarray) -> bool:
        """Whether a body, as (N, 3) points in the camera frame, is over the floor and not above the rim."""
        points = self.bin_to_camera.inverse().apply(points)
        return bool(points[:, 2].min() < self.bin.inner_mm[2] and self.bin.over_floor(points).all())
