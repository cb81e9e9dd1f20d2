"""Raw triangles as a welded, outward-wound surface, and that surface as a mesh to draw."""

from dataclasses import dataclass

import numpy as np

from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.normals import split_at_creases
from rgbd_data.geometry.topology import (
    components,
    cone_volumes,
    edge_keys,
    edge_pairs,
    face_normals,
    is_watertight,
    renumber,
    separate_bodies,
)

_WELD_STEPS = 2**21 - 1  # points closer than the longest side over this are one
_DENSE_FACES = 20_000


@dataclass(frozen=True)
class Surface:
    """A wedge is a point with one colour and texture coordinate; a point on a seam has several."""

    points: np.ndarray  # (P, 3) float64
    faces: np.ndarray  # (F, 3) int32, into `points`
    wedges: np.ndarray  # (F, 3) int32, into `colours` and `uv`
    colours: np.ndarray  # (W, 3) uint8
    uv: np.ndarray  # (W, 2) float32
    closed: bool


def build_mesh(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Bare triangles as a mesh: smooth where they curve gently, creased where they do not. Not recentred."""
    return shade(clean_surface(np.asarray(vertices, np.float64), np.asarray(faces)))


def shade(surface: Surface, error_mm: float = 0.0) -> Mesh:
    """Give a surface its normals."""
    corners, normals, faces = split_at_creases(surface.points, surface.faces, surface.wedges, error_mm)
    wedges = surface.wedges.ravel()[corners]
    vertices = surface.points[surface.faces.ravel()[corners]].astype(np.float32)
    return Mesh(
        vertices, normals, surface.colours[wedges], surface.uv[wedges], faces, error_mm, surface.closed
    )


def clean_surface(
    vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None = None, uv: np.ndarray | None = None
) -> Surface:
    """Weld, drop the triangles that draw nothing, and wind the rest outwards.

    Raises ValueError where nothing is left.
    """
    faces = faces[(np.abs(vertices) < 1e30).all(1)[faces].all(1)]
    faces = faces[_drawn(vertices, faces)]
    if len(faces) == 0:
        raise ValueError("none of its triangles has an area")
    points, welded = _weld(vertices, faces)
    keep = _distinct(welded)
    if len(keep) == 0:
        raise ValueError("its triangles are vanishingly thin, or far apart for their size")
    used, welded = renumber(welded[keep], len(points))
    points, faces = points[used], faces[keep]

    flip = _wound_inwards(points - points.mean(0), welded)
    welded[flip], faces[flip] = welded[flip, ::-1], faces[flip, ::-1]
    separate = separate_bodies(welded)
    origin = np.empty(separate.max() + 1, np.int64)
    origin[separate] = welded
    return Surface(points[origin], separate, *_wedges(separate, faces, colours, uv), is_watertight(separate))


def _drawn(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Faces with an area. One without stays if it lies among them: it may be what seals a T-junction."""
    real = face_normals(vertices, faces)[1] > 0
    if real.all() or not real.any():
        return real
    solid, rest = vertices[renumber(faces[real], len(vertices))[0]], vertices[faces[~real]]
    as_bytes = np.dtype((np.void, 24))
    real[~real] = np.isin((rest + 0.0).view(as_bytes), (solid + 0.0).view(as_bytes)).all((1, 2))
    return real


def _weld(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used, faces = renumber(faces, len(vertices))
    vertices = vertices[used]
    low = vertices.min(0)
    # An odd offset keeps round coordinates, such as the middle of the part, off the cells' borders.
    cells = ((vertices - low) * (_WELD_STEPS / (vertices.max(0) - low).max()) + 0.371).astype(np.int64)
    keys = cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return vertices[first], inverse[faces]


def _unique_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and each row's set. Far quicker than `np.unique(axis=0)`."""
    order = np.lexsort(columns[::-1])
    new = np.ones(len(order), bool)
    new[1:] = np.any([column[order[1:]] != column[order[:-1]] for column in columns], axis=0)
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.cumsum(new) - 1
    return order[new], inverse


def _distinct(faces: np.ndarray) -> np.ndarray:
    """The faces that have three corners and repeat no other.

    Back-to-back faces stay where solids touch, and go where a whole model was exported two-sided.
    """
    a, b, c = faces.T
    whole = np.flatnonzero((a != b) & (b != c) & (c != a))
    low, middle, high = np.sort(faces[whole], axis=1).T
    first, group = _unique_rows(low << 32 | middle, high)
    if 0.55 * len(whole) < len(first) < len(whole):
        rising = ((a < b).astype(int) + (b < c) + (c < a))[whole] == 2
        first = np.unique(2 * group + rising, return_index=True)[1]
    return whole[np.sort(first)]


def _wound_inwards(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The faces to turn over, so that neighbours agree and each body has a positive volume."""
    count = len(faces)
    one, other = edge_pairs(faces)
    keys, forward = edge_keys(faces)
    clash = forward[one] == forward[other]
    # Node 2f is face f as it is and node 2f + 1 is that face turned over; links join those that agree.
    here, there = one // 3 * 2, other // 3 * 2 + clash
    sides = components(2 * count, np.r_[here, here ^ 1], np.r_[there, there ^ 1]).reshape(-1, 2)
    patch, flip = sides.min(1), sides[:, 0] > sides[:, 1]
    flip ^= (np.bincount(patch, np.where(flip, 1, -1)) > 0)[patch]  # most of a patch's faces are right

    # A patch with no loose edge is a body by itself; others make a body with all that they touch.
    tags = (keys * 0x2545F4914F6CDD1D >> 36) * np.where(forward ^ np.repeat(flip, 3), 1, -1)
    sealed = np.bincount(np.repeat(patch, 3), tags) == 0  # an edge walked both ways cancels its own hash
    touching = components(len(points), faces[:, :2], faces[:, 1:])[faces[:, 0]]
    body = np.where(sealed[patch], patch, 2 * count + touching)
    volumes = np.bincount(body, np.where(flip, -1, 1) * cone_volumes(points, faces))
    return flip ^ (volumes[body] < 0)


def _wedges(
    welded: np.ndarray, faces: np.ndarray, colours: np.ndarray | None, uv: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Surface.wedges`, `colours` and `uv`, from values at the file's own vertices."""
    count = int(welded.max()) + 1
    if colours is None:
        return welded.copy(), np.full((count, 3), 255, np.uint8), np.zeros((count, 2), np.float32)
    uses, corners = np.unique(welded.astype(np.int64) << 32 | faces, return_inverse=True)
    point, used = uses >> 32, uses & 0xFFFFFFFF
    colours = colours[used]
    keys = [point << 24 | colours.astype(np.int64) @ (1 << 16, 1 << 8, 1)]
    coordinates = np.zeros((len(point), 2), np.float32) if uv is None else uv[used].astype(np.float32)
    if uv is not None:
        keys.append(coordinates.view(np.int64).ravel())
    first, inverse = _unique_rows(*keys)
    if uv is None and len(faces) > _DENSE_FACES and len(first) > 2 * count:
        # A scan with a colour for each face is all seams, and could not be simplified.
        mean = np.stack([np.bincount(point, channel) / np.bincount(point) for channel in colours.T], axis=1)
        return welded.copy(), np.rint(mean).astype(np.uint8), np.zeros((count, 2), np.float32)
    return inverse[corners].reshape(-1, 3), colours[first], coordinates[first]
