"""How far points and segments lie from a triangle mesh."""

from typing import NamedTuple

import numpy as np

from rgbd_data.geometry.exact_vectors import Vector, along, dot, inlined, kernel, minus, row

_LEAF_FACES = 4
_SLACK = 0.1  # the shortest step along a segment, as a share of the reach


class Tree(NamedTuple):
    """Bounding boxes in a complete binary tree: node 1 is the root, and node n holds 2n and 2n + 1."""

    points: np.ndarray
    faces: np.ndarray  # in leaf order, as many in each leaf
    low: np.ndarray
    high: np.ndarray
    stack: np.ndarray  # scratch, so one tree serves one thread


def build_tree(points: np.ndarray, faces: np.ndarray) -> Tree:
    depth = ((len(faces) - 1) // _LEAF_FACES).bit_length()
    leaves = 2**depth
    slots = -(-len(faces) // leaves) * leaves
    order = np.arange(slots) * len(faces) // slots
    centres = np.ascontiguousarray(sum(points[corner] for corner in faces.T).T, np.float32)  # type: ignore[union-attr]
    for level in range(depth):  # halve every node across its longest side
        order = order.reshape(2**level, -1)
        size = order.shape[1]
        axis = np.ptp(centres[:, order[:, :: 1 + size // 64]], axis=2).argmax(0)
        order = np.take_along_axis(order, centres[axis[:, None], order].argpartition(size // 2), axis=1)
    faces = faces[order.ravel()]
    low, high = np.zeros((2, 2 * leaves, 3))
    for bound, extreme in ((low, np.minimum), (high, np.maximum)):
        bound[leaves:] = extreme.reduce(points[faces.reshape(leaves, -1).T])
        for count in 2 ** np.arange(depth)[::-1]:
            children = bound[2 * count : 4 * count]
            bound[count : 2 * count] = extreme(children[::2], children[1::2])
    return Tree(points, faces, low, high, np.zeros(depth + 2, np.int64))


@inlined
def closest(p: Vector, a: Vector, b: Vector, c: Vector) -> Vector:
    """The squared distance from p to a triangle, and the weights of b and c at the nearest point."""
    ab, ac, ap = minus(b, a), minus(c, a), minus(p, a)
    bb, bc, cc, pb, pc = dot(ab, ab), dot(ab, ac), dot(ac, ac), dot(ab, ap), dot(ac, ap)
    s, t, whole = cc * pb - bc * pc, bb * pc - bc * pb, bb * cc - bc * bc
    if s >= 0 and t >= 0 and s + t <= whole and whole > 1e-14 * bb * cc:
        return _gap(ap, ab, ac, s / whole, t / whole)
    best = _gap(ap, ab, ac, _share(pb, bb), 0.0)
    other = _gap(ap, ab, ac, 0.0, _share(pc, cc))
    best = other if other[0] < best[0] else best
    t = _share(pc - pb + bb - bc, bb - 2 * bc + cc)
    other = _gap(ap, ab, ac, 1 - t, t)
    return other if other[0] < best[0] else best


@inlined
def _share(part: float, whole: float) -> float:
    return 0.0 if part <= 0 else 1.0 if part >= whole else part / whole


@inlined
def _gap(ap: Vector, ab: Vector, ac: Vector, s: float, t: float) -> Vector:
    gap = along(along(ap, ab, -s), ac, -t)
    return dot(gap, gap), s, t


@inlined
def to_face(tree: Tree, face: int, p: Vector) -> float:
    points, faces = tree.points, tree.faces
    return closest(p, row(points, faces[face, 0]), row(points, faces[face, 1]), row(points, faces[face, 2]))[
        0
    ]


@inlined
def _to_box(tree: Tree, node: int, p: Vector) -> float:
    below, above = minus(row(tree.low, node), p), minus(p, row(tree.high, node))
    gap = max(below[0], above[0], 0.0), max(below[1], above[1], 0.0), max(below[2], above[2], 0.0)
    return dot(gap, gap)


@kernel
def nearest_face(tree: Tree, p: Vector, reach: float, enough: float) -> int:
    """The face nearest to p, or any that is nearer than `enough`; -1 if none is within reach."""
    leaves = len(tree.low) // 2
    per_leaf = len(tree.faces) // leaves
    best, found = reach * reach, -1
    tree.stack[0], waiting = 1, 1
    while waiting and best >= enough * enough:
        waiting -= 1
        node = tree.stack[waiting]
        if node >= leaves:
            for face in range((node - leaves) * per_leaf, (node - leaves + 1) * per_leaf):
                distance = to_face(tree, face, p)
                if distance < best:
                    best, found = distance, face
            continue
        left, right = _to_box(tree, 2 * node, p), _to_box(tree, 2 * node + 1, p)
        if max(left, right) < best:
            tree.stack[waiting] = 2 * node + (left <= right)
            waiting += 1
        if min(left, right) < best:
            tree.stack[waiting] = 2 * node + (left > right)
            waiting += 1
    return found


@kernel
def segment_within(tree: Tree, start: Vector, end: Vector, reach: float) -> bool:
    """Whether all of a segment whose ends lie on the mesh stays within reach of it.

    Distance to one triangle is convex, so a stretch with both ends near one is near it throughout.
    """
    span = minus(end, start)
    unit = reach / np.sqrt(dot(span, span))  # the share of the segment that is `reach` long
    inner = reach * (1 - _SLACK / 2)
    done = unit
    while done < 1 - unit:
        face = nearest_face(tree, along(start, span, done), inner, inner / 4)
        if face < 0:
            return False
        beyond = 1 - unit
        if to_face(tree, face, along(start, span, beyond)) <= inner * inner:
            return True
        while beyond - done > unit / 4:
            middle = (done + beyond) / 2
            if to_face(tree, face, along(start, span, middle)) <= inner * inner:
                done = middle
            else:
                beyond = middle
        done += _SLACK * unit
    return True
