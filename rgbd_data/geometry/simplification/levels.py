"""Ever coarser copies of a surface, each with a bound on how far it lies from the original."""

import math
from typing import NamedTuple

import numpy as np

from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.simplification.collapse import MAX_FACES, Samples, Star, State, link, sweep
from rgbd_data.geometry.simplification.hausdorff import hausdorff_bound
from rgbd_data.geometry.simplification.proximity import build_tree
from rgbd_data.geometry.surface import Surface, shade
from rgbd_data.geometry.topology import components, edge_pairs, face_normals, renumber

_WORTH_KEEPING = 0.75  # a level has at most this share of the faces of the one before
_TEXTURE_SLIP = 2.0  # a texture may slide by this many tolerances
_SHARP_COSINE = math.cos(math.radians(15))
_MAX_EDGE_SAMPLES = 200_000
_MAX_SWEEPS = 40
_DENSE_FACES = 200_000


class _Pass(NamedTuple):
    share: float  # of the level's error; under 1, to leave room for what lies between the samples
    tries: int  # neighbours to try for each point
    least_yield: float  # sweeps end when one removes a smaller share of the points


_CAREFUL = (_Pass(0.65, 2, 0.05), _Pass(0.92, 5, 0.01))  # cheap collapses first
_QUICK = (_Pass(0.92, 1, 0.1),)


def build_levels(surface: Surface) -> list[Mesh]:
    """`Part.levels`, for a surface in millimetres."""
    diameter = float(np.linalg.norm(np.ptp(surface.points, axis=0)))
    levels = [shade(surface)]
    simplifier, base_mm = _Simplifier(surface, diameter), 0.0
    for aim_mm in _aims_mm(diameter):
        if aim_mm <= base_mm:
            continue
        coarse = simplifier.simplify(aim_mm - base_mm)
        if len(coarse.faces) > _WORTH_KEEPING * len(levels[-1].faces):
            continue
        # Collapses are checked at samples, and now and then something slips between them.
        tree = build_tree(coarse.points, coarse.faces)
        error_mm = base_mm + hausdorff_bound(simplifier.tree, tree, aim_mm - base_mm)
        levels = [*(level for level in levels if level.error_mm < error_mm), shade(coarse, error_mm)]
        # Each level takes time for every face of the original, so a dense one gives way, and errors add.
        if len(simplifier.surface.faces) > max(_DENSE_FACES, 2 * len(coarse.faces)):
            simplifier, base_mm = _Simplifier(coarse, diameter), error_mm
    return levels


def _aims_mm(diameter: float) -> list[float]:
    """Just under powers of two, so that one level makes full use of a limit of 1 mm."""
    finest, coarsest = min(round(math.log2(diameter / 4096)), -2), round(math.log2(diameter / 32))
    return [0.99 * 2.0**power for power in range(finest, coarsest + 1)]


class _Simplifier:
    """Collapses one surface further at each call."""

    def __init__(self, surface: Surface, diameter: float) -> None:
        normals, areas = face_normals(surface.points, surface.faces)
        self.surface, self.tree = surface, build_tree(surface.points, surface.faces)
        self.state = _start(surface, normals, areas)
        self.samples, holders = _samples(surface, normals, areas, diameter)
        link(holders, self.state.first_sample, self.samples.following)
        self.points_left = points = len(surface.points)
        corners, wedges, ring = np.zeros((3, 2 * MAX_FACES), np.int64)
        costs = np.zeros(len(ring))
        self.star = Star(corners, wedges, ring, costs, np.zeros(points, np.int32), np.zeros(points, bool))

    def simplify(self, aim_mm: float) -> Surface:
        state = self.state
        for share, tries, least_yield in _QUICK if len(state.faces) > _DENSE_FACES else _CAREFUL:
            state.due[:] = 0
            for number in range(_MAX_SWEEPS):
                collapsed = sweep(state, self.samples, self.star, self.tree, share * aim_mm, tries, number)
                self.points_left -= collapsed
                if collapsed <= least_yield * self.points_left:
                    break
        points, faces = renumber(state.faces[state.alive], len(state.points))
        kept, wedges = renumber(state.wedges[state.alive], len(self.surface.uv))
        colours, uv = self.surface.colours[kept], self.surface.uv[kept]
        return Surface(state.points[points], faces, wedges, colours, uv, self.surface.closed)


def _start(surface: Surface, normals: np.ndarray, areas: np.ndarray) -> State:
    points, faces = len(surface.points), len(surface.faces)
    x, y, z = normals.T
    offset = -np.einsum("ij,ij->i", normals, surface.points[surface.faces[:, 0]])
    pairs = ((x, x), (y, y), (z, z), (x, y), (y, z), (z, x), (x, offset), (y, offset), (z, offset))
    quadrics = [np.bincount(surface.faces.ravel(), np.repeat(a * b * areas, 3), points) for a, b in pairs]
    state = State(
        points=surface.points,
        faces=surface.faces.copy(),
        wedges=surface.wedges.copy(),
        alive=np.ones(faces, bool),
        first_sample=np.full(faces, -1, np.int32),
        drift=np.zeros(faces),
        first_corner=np.full(points, -1, np.int32),
        next_corner=np.empty(3 * faces, np.int32),
        quadrics=np.stack(quadrics, axis=1),
        due=np.zeros(points, np.int32),
    )
    link(state.faces.ravel(), state.first_corner, state.next_corner)
    return state


def _samples(
    surface: Surface, normals: np.ndarray, areas: np.ndarray, diameter: float
) -> tuple[Samples, np.ndarray]:
    """Every wedge, and places along long creases and borders; and the face that holds each."""
    wedges, count = surface.wedges.ravel(), len(surface.colours)
    corner = np.empty(count, np.int64)
    corner[wedges] = np.arange(len(wedges))
    points = surface.points[surface.faces.ravel()[corner]]
    chart = components(count, surface.wedges[:, :2], surface.wedges[:, 1:])
    following = surface.wedges[:, [1, 2, 0]].ravel()
    lengths = np.linalg.norm(points[following] - points[wedges], axis=1)
    uv = surface.uv.astype(np.float64)
    if uv.any():
        uv_lengths = np.bincount(chart[wedges], np.linalg.norm(uv[following] - uv[wedges], axis=1))
        mm_per_uv = np.bincount(chart[wedges], lengths) / np.where(uv_lengths > 0, uv_lengths, np.inf)
        uv *= mm_per_uv[chart, None] / _TEXTURE_SLIP

    edges, share = _along_creases(surface, normals, lengths, diameter)
    start, end = wedges[edges], following[edges]

    def extended(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, values[start] * (1 - share) + values[end] * share])

    area = np.bincount(wedges, np.repeat(areas / 3, 3), count + len(edges))
    links = np.empty((2, len(area)), np.int32)
    samples = Samples(
        extended(points), extended(surface.colours), extended(uv), np.r_[chart, chart[start]], area, *links
    )
    return samples, (np.r_[corner, edges] // 3).astype(np.int32)


def _along_creases(
    surface: Surface, normals: np.ndarray, lengths: np.ndarray, diameter: float
) -> tuple[np.ndarray, np.ndarray]:
    """Corners whose edges get samples, once for each, and how far along the edge each lies (a column)."""
    one, other = edge_pairs(surface.faces)
    wanted = np.ones(len(lengths), bool)
    wanted[one] = np.einsum("ij,ij->i", normals[one // 3], normals[other // 3]) < _SHARP_COSINE
    wanted[other] = False
    spacing = max(diameter / 128, lengths[wanted].sum() / _MAX_EDGE_SAMPLES)
    counts = (lengths * wanted / spacing).astype(np.int64)
    edges = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(len(edges)) - (np.cumsum(counts) - counts)[edges]
    return edges, ((rank + 1) / (counts[edges] + 1))[:, None]
