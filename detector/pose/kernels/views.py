"""What a mesh shows from one viewpoint: points of its surface, of its outline and of its inner edges.

Each point is a row of six: its place and its normal, in the `mesh` frame. An edge's normal points across the
edge as it is seen.
"""

import math
from typing import NamedTuple

import numpy as np

from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.geometry.depth_image import draw_mesh
from rgbd_data.geometry.raster import corner_of
from rgbd_data.geometry.rotations import frame_about
from rgbd_data.geometry.vectors import Vector, dot, rotate, shared, subtract, times, unit, vector

_CREASE_COSINE = math.cos(math.radians(40))
_STEP_SHARE = 0.06  # of the radius: a neighbour this far off a pixel's plane is another surface
_GOLDEN, _PLASTIC = 0.6180339887, 1.3247179572  # whose multiples spread evenly over a line, and a square
_RIM = 3  # empty pixels around the picture


class Solid(NamedTuple):
    """A mesh about the middle of its bounding box, as the kernels take it."""

    vertices: np.ndarray  # (V, 3) float32
    faces: np.ndarray  # (F, 3) int32
    normals: np.ndarray  # (F, 3) float32
    closed: bool
    radius_mm: float
    corners: np.ndarray  # (N, 3): the farthest vertices in many directions
    turns: np.ndarray  # (N, 3, 3): the rotations that leave it looking the same


class View(NamedTuple):
    surface: np.ndarray  # spread evenly over the silhouette, as are its first few rows
    outline: np.ndarray
    creases: np.ndarray
    area_mm2: float  # of the silhouette, at the distance of the mesh's middle
    outline_mm: float  # its length
    creases_mm: float


class Views(NamedTuple):
    """V views."""

    rotation: np.ndarray  # (V, 3, 3) from the mesh's axes to the camera's
    middle: np.ndarray  # (V, 3) of the surface that shows, along the camera's axes
    flat: np.ndarray  # (V, N, 3) float32: that surface about its middle, along those axes
    surface: np.ndarray  # (V, N, 6), as in `View`
    outline: np.ndarray  # (V, M, 6)
    area_mm2: np.ndarray  # (V,)


@kernel
def view_from(solid: Solid, eye: np.ndarray, side: int, surface_points: int, edge_points: int) -> View:
    """Render `side` pixels square from `eye`, and sample that. It has no points if nothing shows."""
    distance = math.sqrt(dot(vector(eye), vector(eye)))
    axes = frame_about(-eye / distance)
    radius, middle = solid.radius_mm, (side - 1) / 2
    focal = (middle - _RIM) * math.sqrt(max(distance**2 - radius**2, 0.1 * radius**2)) / radius
    matrix = np.empty((3, 4))
    for k in range(3):
        matrix[2, k] = axes[k, 2]
        matrix[0, k] = focal * axes[k, 0] + middle * axes[k, 2]
        matrix[1, k] = focal * axes[k, 1] + middle * axes[k, 2]
    matrix[0, 3], matrix[1, 3], matrix[2, 3] = middle * distance, middle * distance, distance
    inverse_z, face = np.zeros((side, side), np.float32), np.zeros((side, side), np.int32)
    draw_mesh(inverse_z, face, matrix, solid.vertices, solid.faces, solid.closed)
    picture = inverse_z, face, solid.normals, axes, focal, _STEP_SHARE * radius

    outline, creases = np.empty((side * side, 2), np.int32), np.empty((side * side, 2), np.int32)
    area = outlined = creased = x1 = y1 = 0
    x0 = y0 = side
    for y in range(2, side - 2):
        for x in range(2, side - 2):
            if inverse_z[y, x] == 0:
                continue
            area, x0, x1, y0, y1 = area + 1, min(x0, x), max(x1, x + 1), min(y0, y), y + 1
            if min(inverse_z[y - 1, x], inverse_z[y + 1, x], inverse_z[y, x - 1], inverse_z[y, x + 1]) == 0:
                outline[outlined, 0], outline[outlined, 1] = x, y
                outlined += 1
            elif (face[y, x] != face[y, x + 1] or face[y, x] != face[y + 1, x]) and (
                _apart(picture, x, y, x + 1, y) or _apart(picture, x, y, x, y + 1)
            ):
                creases[creased, 0], creases[creased, 1] = x, y
                creased += 1

    surface, tried = np.empty((surface_points if area else 0, 6), np.float32), 0
    for row in surface:
        while True:
            tried += 1
            across, down = tried * (1 / _PLASTIC), tried * (1 / _PLASTIC**2)
            x, y = x0 + int((across - int(across)) * (x1 - x0)), y0 + int((down - int(down)) * (y1 - y0))
            if inverse_z[y, x] > 0:
                break
        point, normal = _point(picture, x, y, inverse_z[y, x]), corner_of(solid.normals, face[y, x])
        _store(row, eye, point, times(normal, -1.0 if dot(normal, point) > 0 else 1.0))
    pixel_mm = distance / focal
    return View(
        surface,
        _edge_rows(picture, eye, outline[:outlined], edge_points, np.bool_(True)),
        _edge_rows(picture, eye, creases[:creased], min(edge_points, creased // 2), np.bool_(False)),
        area * pixel_mm**2,
        outlined * pixel_mm,
        creased * pixel_mm,
    )


@kernel
def _edge_rows(picture: tuple, eye: np.ndarray, pixels: np.ndarray, count: int, outer: bool) -> np.ndarray:
    inverse_z, _, _, axes, _, _ = picture
    rows = np.empty((count if len(pixels) else 0, 6), np.float32)
    for number in range(len(rows)):
        at = int((number + 1) * _GOLDEN % 1 * len(pixels))
        x, y = pixels[at, 0], pixels[at, 1]
        across = down = 0.0
        for dy in range(-2, 3):
            for dx in range(-2, 3):
                if inverse_z[y + dy, x + dx] == 0 if outer else _apart(picture, x, y, x + dx, y + dy):
                    weight = 1 / (2 + dx * dx + dy * dy)
                    across, down = across + weight * dx, down + weight * dy
        across, down, _ = unit((across + 1e-6, down, 0.0))
        outward = 0.5 * max(abs(across), abs(down))  # from the centre of the last pixel to the edge
        point = _point(picture, x + outward * across, y + outward * down, inverse_z[y, x])
        _store(rows[number], eye, point, rotate(axes, (across, down, 0.0)))
    return rows


@shared
def _apart(picture: tuple, x: int, y: int, other_x: int, other_y: int) -> bool:
    """Whether a crease or a step lies between two pixels."""
    inverse_z, face, normals, _, _, step_mm = picture
    normal, other_normal = corner_of(normals, face[y, x]), corner_of(normals, face[other_y, other_x])
    other = _point(picture, other_x, other_y, max(inverse_z[other_y, other_x], 1e-9))
    step = abs(dot(normal, subtract(other, _point(picture, x, y, inverse_z[y, x])))) > step_mm
    return (inverse_z[other_y, other_x] > 0) & (step | (abs(dot(normal, other_normal)) < _CREASE_COSINE))


@shared
def _point(picture: tuple, x: float, y: float, inverse_depth: float) -> Vector:
    """From the eye, along the mesh's axes."""
    inverse_z, _, _, axes, focal, _ = picture
    middle = (len(inverse_z) - 1) / 2
    return times(rotate(axes, ((x - middle) / focal, (y - middle) / focal, 1.0)), 1 / inverse_depth)


@shared
def _store(row: np.ndarray, eye: np.ndarray, point: Vector, normal: Vector) -> None:
    row[0], row[1], row[2] = point[0] + eye[0], point[1] + eye[1], point[2] + eye[2]
    row[3], row[4], row[5] = normal


@shared
def place_and_normal(rows: np.ndarray, at: int) -> tuple[Vector, Vector]:
    return (rows[at, 0], rows[at, 1], rows[at, 2]), (rows[at, 3], rows[at, 4], rows[at, 5])
