"""Finding a mesh's symmetries.

A symmetry keeps the surface's centroid and its second moments. So its axis is a principal axis, unless two
moments are equal: then any half turn across the third axis may be one, and any turn about it.
"""

import itertools
import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from rgbd_data.geometry.rotations import frame_about, rotation_about
from rgbd_data.geometry.symmetries.group import Symmetries, SymmetryAxis, about_point
from rgbd_data.geometry.symmetries.probes import Probes
from rgbd_data.geometry.topology import face_normals, renumber

# A symmetry may move the surface off itself by the larger of these two, so that threads and facets pass,
_TOLERANCE_MM = 0.75
_TOLERANCE_OF_SIZE = 0.005
_TOLERANCE_OF_RADIUS = 0.07  # but by no more than this, so that a thin hexagon is not taken for a circle
_EQUAL_MOMENTS = 0.1
_MAX_ORDER = 120  # a gear's teeth
_MAX_POLYHEDRAL = 60  # an icosahedron's rotations
_SAME_ROTATION = 0.05  # in every entry of the matrix
_ANY_ANGLES = math.pi * (3 - math.sqrt(5)) * np.arange(1, 7)  # golden angles, which divide no circle evenly


def search_mesh(vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None) -> Symmetries:
    vertices = np.asarray(vertices, float)
    faces = np.asarray(faces)[face_normals(vertices, np.asarray(faces))[1] > 0]
    if not len(faces):
        return Symmetries()
    used, faces = renumber(faces, len(vertices))
    search = _AxisSearch(vertices[used], faces, None if colours is None else np.asarray(colours)[used, :3])
    axes = search.candidate_axes()
    free = list(itertools.islice(filter(search.is_round, axes), 3))
    if free := free if len(free) == 3 else free[:1]:  # only a ball has several
        across = frame_about(free[0])[:, 0].copy()
        flip = rotation_about(across, math.pi)
        rotations = [flip] if search.keeps(flip[None], across) else []
    else:
        rotations, *others = sorted(map(search.group_about, axes), key=len, reverse=True)
        for other in others if search.is_isotropic else ():
            rotations = _closure(rotations, other[1:]) or rotations
        rotations = rotations[1:]
    discrete = np.array([about_point(rotation, search.centre) for rotation in rotations]).reshape(-1, 4, 4)
    return Symmetries(discrete, tuple(SymmetryAxis(axis, search.centre) for axis in free))


class _AxisSearch:
    """Axes are unit vectors through `centre`."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None) -> None:
        self._normals, self._areas = face_normals(vertices, faces)
        shares = self._areas / self._areas.sum()
        self.centre = shares @ vertices[faces].mean(1)
        self._points = points = vertices - self.centre
        corners = [points[corner] for corner in faces.T]
        terms = (*corners, corners[0] + corners[1] + corners[2])
        self._moments = np.sum([(p.T * shares) @ p for p in terms], axis=0) / 12  # exact for triangles
        self._squares = np.square(points).sum(1)
        self._tolerance = max(_TOLERANCE_MM, _TOLERANCE_OF_SIZE * 2 * math.sqrt(self._squares.max()))
        self._tolerance = min(self._tolerance, _TOLERANCE_OF_RADIUS * math.sqrt(self._squares.max()))
        self._probes = Probes(points, faces, colours, self._tolerance)
        self.is_isotropic = _are_equal(np.linalg.eigvalsh(self._moments))

    def candidate_axes(self) -> list[np.ndarray]:
        """The principal axes. A cube has none, so there those of its faces and corners are added."""
        axes = [*np.linalg.eigh(self._moments)[1].T]
        if self.is_isotropic:
            axes += [*np.linalg.eigh((self._normals.T * self._areas) @ self._normals)[1].T]
            axes += [*self._normals[np.argsort(-self._areas, kind="stable")[:12]]]
            axes += [*self._points[np.argsort(-self._squares, kind="stable")[:4]]]
        distinct: list[np.ndarray] = []
        for axis in axes:
            axis = axis / np.linalg.norm(axis) * np.sign(axis[np.abs(axis).argmax()])
            if all(abs(axis @ other) < 1 - 1e-6 for other in distinct):
                distinct.append(axis)
        return distinct

    def keeps(self, rotations: np.ndarray, axis: np.ndarray) -> bool:
        return self._probes.kept_by(rotations, self._tolerance_at(self._radius(axis)))

    def is_round(self, axis: np.ndarray) -> bool:
        return self._is_balanced(axis) and self.keeps(_turns(axis, _ANY_ANGLES), axis)

    def group_about(self, axis: np.ndarray) -> list[np.ndarray]:
        """The identity, the turns about `axis`, and the half turns across it."""
        order = self._order(axis)
        turns = _turns(axis, math.tau / order * np.arange(order))
        flip = self._flip(axis, order)
        return [*turns] if flip is None else [*turns, *(turns @ flip)]

    def _order(self, axis: np.ndarray) -> int:
        tolerance = self._tolerance_at(self._radius(axis))
        for order in range(_MAX_ORDER if self._is_balanced(axis) else 2, 1, -1):
            angles = math.tau / order * np.arange(order // 2, 0, -1)  # the rest undo these
            if self._probes.kept_by(_turns(axis, angles), tolerance):
                return order
        return 1

    def _flip(self, axis: np.ndarray, order: int) -> np.ndarray | None:
        """A half turn about an axis at right angles to `axis`."""
        first, second = self._principal_across(axis)[1]
        if not self._is_balanced(axis):
            flips = ((_turns(across, [math.pi]), across) for across in (first, second))
            return next((flip[0] for flip, across in flips if self.keeps(flip, across)), None)

        def flip_at(angle: float) -> np.ndarray:
            return rotation_about(math.cos(angle) * first + math.sin(angle) * second, math.pi)

        # Turning a flip's axis by an angle turns the flipped part about `axis` by twice that.
        radius = self._radius(axis)
        tolerance = self._tolerance_at(radius)
        step = tolerance / radius / 2
        for angle in np.arange(0, math.pi / order, step):
            if self._probes.kept_by(flip_at(angle)[None], tolerance):
                best = minimize_scalar(
                    lambda at: self._probes.misfit(flip_at(at)), bounds=(angle - 4 * step, angle + 4 * step)
                )
                return flip_at(best.x if self._probes.kept_by(flip_at(best.x)[None], tolerance) else angle)
        return None

    def _principal_across(self, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The two moments at right angles to `axis`, and their (2, 3) directions."""
        plane = frame_about(axis)[:, :2]
        moments, directions = np.linalg.eigh(plane.T @ self._moments @ plane)
        return moments, np.ascontiguousarray((plane @ directions).T)

    def _is_balanced(self, axis: np.ndarray) -> bool:
        return _are_equal(self._principal_across(axis)[0])

    def _radius(self, axis: np.ndarray) -> float:
        return math.sqrt(max((self._squares - np.square(self._points @ axis)).max(), 1e-12))

    def _tolerance_at(self, radius: float) -> float:
        return min(self._tolerance, _TOLERANCE_OF_RADIUS * radius)


def _are_equal(rising: np.ndarray) -> bool:
    return bool(rising[-1] - rising[0] <= _EQUAL_MOMENTS * rising[-1])


def _turns(axis: np.ndarray, angles: np.ndarray | list[float]) -> np.ndarray:
    return Rotation.from_rotvec(np.outer(angles, axis)).as_matrix()


def _closure(group: list[np.ndarray], others: list[np.ndarray]) -> list[np.ndarray] | None:
    """A group and its products with `others`; None if those are more rotations than a solid has."""
    found = np.array(group)

    def is_new(rotation: np.ndarray) -> bool:
        return bool(np.abs(found - rotation).max((1, 2)).min() > _SAME_ROTATION)

    if not any(map(is_new, others)):
        return group
    done = 0
    while done < len(found) <= _MAX_POLYHEDRAL:
        for product in filter(is_new, found[done] @ np.array([*group[1:], *others])):
            found = np.concatenate([found, product[None]])
        done += 1
    return [*found] if len(found) <= _MAX_POLYHEDRAL else None
