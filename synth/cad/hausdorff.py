"""A proven limit on how far two meshes lie from each other, by branch and bound.

Distance to one triangle is convex, so a piece whose corners are all near one face is near it throughout.
Each triangle is cut up until that holds for all its pieces.
"""

import numpy as np

from rgbd_data.synth.cad.proximity import Tree, nearest_face, to_face
from rgbd_data.synth.cad.vectors import Vector, along, apart, cross, dot, kernel, minus, row

_GUIDED_CUTS = 48  # past this depth pieces are only halved, which is sure to end
_STACK = 256


def hausdorff_bound(one: Tree, other: Tree, at_least: float) -> float:
    """No point of either mesh is farther than this from the other.

    It is `at_least` where that holds with a little to spare, and otherwise up to a tenth above the truth.
    """
    pieces, depths = np.empty((3 * _STACK, 3)), np.empty(_STACK, np.int64)
    return _farthest(other, one, _farthest(one, other, float(at_least), pieces, depths), pieces, depths)


@kernel
def _farthest(source: Tree, target: Tree, bound: float, pieces: np.ndarray, depths: np.ndarray) -> float:
    near, points, faces = 0, source.points, source.faces
    for face in range(len(faces)):
        a, b, c = row(points, faces[face, 0]), row(points, faces[face, 1]), row(points, faces[face, 2])
        waiting, depth = 0, 0
        while True:
            covered = _covers(target, near, a, b, c, bound)
            if not covered:
                middle = along(along(a, minus(b, a), 1 / 3), minus(c, a), 1 / 3)
                distance = np.sqrt(to_face(target, near, middle))
                nearer = nearest_face(target, middle, distance, bound / 2)
                if nearer >= 0:
                    near, distance = nearer, np.sqrt(to_face(target, nearer, middle))
                if distance > 0.97 * bound:
                    bound = 1.1 * distance
                radius = np.sqrt(max(apart(a, middle), apart(b, middle), apart(c, middle)))
                covered = distance + radius <= bound or _covers(target, near, a, b, c, bound)
            if not covered:
                a, b, c, share = _cut(target, near, a, b, c, bound if depth < _GUIDED_CUTS else np.inf)
                split = along(a, minus(b, a), share)
                for k in range(3):
                    pieces[3 * waiting, k], pieces[3 * waiting + 1, k] = split[k], b[k]
                    pieces[3 * waiting + 2, k] = c[k]
                b, depth = split, depth + 1
                depths[waiting], waiting = depth, waiting + 1
            elif waiting:
                waiting -= 1
                a, b, c = row(pieces, 3 * waiting), row(pieces, 3 * waiting + 1), row(pieces, 3 * waiting + 2)
                depth = depths[waiting]
            else:
                break
    return bound


@kernel
def _covers(tree: Tree, face: int, a: Vector, b: Vector, c: Vector, reach: float) -> bool:
    limit = reach * reach
    return (
        to_face(tree, face, a) <= limit
        and to_face(tree, face, b) <= limit
        and to_face(tree, face, c) <= limit
    )


@kernel
def _cut(
    tree: Tree, face: int, a: Vector, b: Vector, c: Vector, bound: float
) -> tuple[Vector, Vector, Vector, float]:
    """The piece, turned so that ab is the side to cut, and where: at an edge of `face`, or else in half."""
    best, turns, share = bound / 4, 0, 0.5
    for edge in range(3):
        start = row(tree.points, tree.faces[face, edge])
        side = minus(row(tree.points, tree.faces[face, (edge + 1) % 3]), start)
        across = cross(side, cross(side, minus(row(tree.points, tree.faces[face, (edge + 2) % 3]), start)))
        scale = 1 / (np.sqrt(dot(across, across)) + 1e-300)
        for turn in range(3):
            here, there = dot(across, minus(a, start)) * scale, dot(across, minus(b, start)) * scale
            if max(here, there) > best and min(here, there) < -bound / 8:
                best, turns, share = max(here, there), turn, here / (here - there)
            a, b, c = b, c, a
    if best == bound / 4 and apart(a, b) < max(apart(b, c), apart(c, a)):
        turns = 1 if apart(b, c) > apart(c, a) else 2
    for _ in range(turns):
        a, b, c = b, c, a
    return a, b, c, share
