"""An upper bound on the Hausdorff distance between two meshes, by branch and bound.

Distance to one triangle is convex, so a piece whose corners are all near one face is near it throughout.
Each triangle is cut up until that holds for all its pieces.
"""

import numpy as np

from rgbd_data.geometry.exact_vectors import Vector, along, apart, cross, dot, inlined, kernel, minus, row
from rgbd_data.geometry.simplification.proximity import Tree, nearest_face, to_face

_GUIDED_CUTS = 40  # past this depth pieces are only halved, which is sure to end
_STACK = 512


def hausdorff_bound(one: Tree, other: Tree, at_least: float) -> float:
    """No point of either mesh is farther than this from the other.

    It is `at_least` where that holds with a little to spare, and otherwise up to a tenth above the truth.
    """
    pieces = np.empty((4 * _STACK, 3))  # for each: three corners, then its depth
    return _farthest(other, one, _farthest(one, other, float(at_least), pieces), pieces)


@kernel
def _farthest(source: Tree, target: Tree, bound: float, pieces: np.ndarray) -> float:
    near, points, faces = 0, source.points, source.faces
    for face in range(len(faces)):
        a, b, c = row(points, faces[face, 0]), row(points, faces[face, 1]), row(points, faces[face, 2])
        top = _push(pieces, 0, a, b, c, 0.0)
        while top:
            top -= 4
            a, b, c, depth = row(pieces, top), row(pieces, top + 1), row(pieces, top + 2), pieces[top + 3, 0]
            if _covers(target, near, a, b, c, bound):
                continue
            middle = along(along(a, minus(b, a), 1 / 3), minus(c, a), 1 / 3)
            distance = np.sqrt(to_face(target, near, middle))
            nearer = nearest_face(target, middle, distance, bound / 2)
            if nearer >= 0:
                near, distance = nearer, np.sqrt(to_face(target, nearer, middle))
            if distance > 0.97 * bound:
                bound = 1.1 * distance
            radius = np.sqrt(max(apart(a, middle), apart(b, middle), apart(c, middle)))
            if distance + radius > bound and not _covers(target, near, a, b, c, bound):
                spare = bound - distance if depth < _GUIDED_CUTS else np.inf
                top = _cut(pieces, top, a, b, c, depth + 1, _overhang(target, near, a, b, c, spare))
    return bound


@inlined
def _push(pieces: np.ndarray, top: int, a: Vector, b: Vector, c: Vector, depth: float) -> int:
    for k in range(3):
        pieces[top, k], pieces[top + 1, k], pieces[top + 2, k] = a[k], b[k], c[k]
    pieces[top + 3, 0] = depth
    return top + 4


@inlined
def _covers(tree: Tree, face: int, a: Vector, b: Vector, c: Vector, reach: float) -> bool:
    limit = reach * reach
    return (
        to_face(tree, face, a) <= limit
        and to_face(tree, face, b) <= limit
        and to_face(tree, face, c) <= limit
    )


@inlined
def _overhang(tree: Tree, face: int, a: Vector, b: Vector, c: Vector, spare: float) -> Vector:
    """How far a, b and c lie beyond the edge of `face` that is worth cutting along; zeros if none is."""
    best = 0.0, 0.0, 0.0
    for edge in range(3):
        start = row(tree.points, tree.faces[face, edge])
        side = minus(row(tree.points, tree.faces[face, (edge + 1) % 3]), start)
        outward = cross(side, cross(side, minus(row(tree.points, tree.faces[face, (edge + 2) % 3]), start)))
        scale = 1 / (np.sqrt(dot(outward, outward)) + 1e-150)
        beyond = dot(outward, minus(a, start)), dot(outward, minus(b, start)), dot(outward, minus(c, start))
        beyond = along((-0.7 * spare, -0.7 * spare, -0.7 * spare), beyond, scale)
        if max(beyond) > max(max(best), spare / 10) and min(beyond) < -spare / 10:
            best = beyond
    return best


@kernel
def _cut(pieces: np.ndarray, top: int, a: Vector, b: Vector, c: Vector, depth: float, beyond: Vector) -> int:
    """Push the parts of a piece cut where `beyond` passes through zero, or else across its longest side."""
    if max(beyond) == 0:
        while apart(a, b) < max(apart(b, c), apart(c, a)):
            a, b, c = b, c, a
        half = along(a, minus(b, a), 0.5)
        return _push(pieces, _push(pieces, top, a, half, c, depth), half, b, c, depth)
    at_a, at_b, at_c = beyond
    while (at_b > 0) != (at_c > 0):  # turn until a is alone on its side
        a, b, c, at_a, at_b, at_c = b, c, a, at_b, at_c, at_a
    p, q = along(a, minus(b, a), at_a / (at_a - at_b)), along(a, minus(c, a), at_a / (at_a - at_c))
    top = _push(pieces, top, a, p, q, depth)
    return _push(pieces, _push(pieces, top, p, b, c, depth), p, c, q, depth)
