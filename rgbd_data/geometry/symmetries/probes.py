"""Whether rotations about the origin take a mesh onto itself, tried at some thousands of points.

Points on the surface must stay on it. Points just off it must stay off it: those find a small hole in a thin
sheet, whose wall is never far from the sheet's two faces.
"""

import numpy as np

from rgbd_data.geometry.exact_vectors import Vector, dot, inlined, kernel, row
from rgbd_data.geometry.simplification.proximity import Tree, build_tree, closest, nearest_face
from rgbd_data.geometry.topology import face_normals

_PROBES = 1000  # of each kind
_MISFIT_PROBES = 200
_STANDOFF = 2.5  # tolerances
_OTHER_COLOUR = 40  # of 255, in any channel
_RECOLOURED_SHARE = 0.01  # of the area; seams between colours account for some


class Probes:
    """A mesh, in mm, and the points at which it is compared with itself. `colours` are of the vertices."""

    def __init__(
        self, points: np.ndarray, faces: np.ndarray, colours: np.ndarray | None, largest_tolerance: float
    ) -> None:
        random = np.random.default_rng(0)
        self._tree = build_tree(points, faces)
        normals, areas = face_normals(points, faces)
        even = np.searchsorted(np.cumsum(areas), (np.arange(_PROBES) + 0.5) / _PROBES * areas.sum())
        self._spread = np.einsum("pc,pcx->px", random.dirichlet((1, 1, 1), _PROBES), points[faces[even]])
        # A detail has many faces for its area, so faces are also drawn by number.
        some = random.permutation(len(faces))[:_PROBES]
        self._middles = points[faces[some]].mean(1)
        standoff = normals[some] * (_STANDOFF * largest_tolerance)
        off = np.concatenate([self._middles + standoff, (self._middles - standoff)[::2]])
        on = np.concatenate([self._spread, self._middles, points[random.permutation(len(points))[:_PROBES]]])
        clearance = np.r_[np.zeros(len(on)), self._nearest(off)[1]]
        self._probes = random.permutation(np.column_stack([np.concatenate([on, off]), clearance]))
        self._colours = None
        if colours is not None and np.ptp(colours, axis=0).max() > _OTHER_COLOUR:
            self._colours = colours.astype(float), self._colours_at(self._spread, colours)

    def kept_by(self, rotations: np.ndarray, tolerance: float) -> bool:
        """Whether every one of the (N, 3, 3) rotations keeps both shape and colours."""
        return _shape_kept(self._tree, self._probes, rotations, tolerance) and all(
            self._recoloured(rotation) <= _RECOLOURED_SHARE for rotation in rotations
        )

    def misfit(self, rotation: np.ndarray) -> float:
        """A smooth measure of how far a rotation moves the surface off itself."""
        return float(np.square(self._nearest(self._middles[:_MISFIT_PROBES] @ rotation.T)[1]).mean())

    def _recoloured(self, rotation: np.ndarray) -> float:
        if self._colours is None:
            return 0.0
        at_vertices, before = self._colours
        after = self._colours_at(self._spread @ rotation.T, at_vertices)
        return float((np.abs(after - before).max(1) > _OTHER_COLOUR).mean())

    def _colours_at(self, points: np.ndarray, colours: np.ndarray) -> np.ndarray:
        faces, _, weights = self._nearest(points)
        return np.einsum("pc,pcx->px", weights, colours[self._tree.faces[faces]])

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point: the tree's nearest face, the distance, and the weights of its corners there."""
        faces, found = np.empty(len(points), np.int64), np.empty((len(points), 3))
        _find_nearest(self._tree, points, faces, found)
        return faces, np.sqrt(found[:, 0]), np.column_stack([1 - found[:, 1:].sum(1), found[:, 1:]])


@kernel
def _find_nearest(tree: Tree, points: np.ndarray, faces: np.ndarray, found: np.ndarray) -> None:
    for at in range(len(points)):
        p = row(points, at)
        faces[at] = face = nearest_face(tree, p, np.inf, 0.0)
        a, b, c = tree.faces[face, 0], tree.faces[face, 1], tree.faces[face, 2]
        found[at, 0], found[at, 1], found[at, 2] = closest(
            p, row(tree.points, a), row(tree.points, b), row(tree.points, c)
        )


@inlined
def _rotated(rotation: np.ndarray, p: Vector) -> Vector:
    return dot(row(rotation, 0), p), dot(row(rotation, 1), p), dot(row(rotation, 2), p)


@kernel
def _shape_kept(tree: Tree, probes: np.ndarray, rotations: np.ndarray, tolerance: float) -> bool:
    """A probe is a point and its distance from the surface. One that fails moves towards the front."""
    for at in range(len(probes)):
        on_surface = probes[at, 3] == 0
        reach = tolerance if on_surface else probes[at, 3] - tolerance
        for turn in range(len(rotations) if reach > 0 else 0):
            near = nearest_face(tree, _rotated(rotations[turn], row(probes, at)), reach, reach) >= 0
            if near != on_surface:
                for k in range(4):
                    probes[at // 8, k], probes[at, k] = probes[at, k], probes[at // 8, k]
                return False
    return True
