"""Mesh connectivity. Corner c is vertex c % 3 of face c // 3, and starts that face's edge c."""

import numpy as np
from numba import njit


def renumber(faces: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of `count` vertices the faces use, and the faces as numbered among those."""
    used = np.zeros(count, bool)
    used[faces] = True
    return used, (np.cumsum(used, dtype=np.int32) - 1)[faces]


def edge_keys(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each corner, a number for its undirected edge, and whether it runs from the lower vertex."""
    start, end = faces.ravel().astype(np.int64), faces[:, [1, 2, 0]].ravel()
    return np.minimum(start, end) << 32 | np.maximum(start, end), start < end


def edge_pairs(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two corners of every edge that exactly two faces share."""
    keys, _ = edge_keys(faces)
    order = np.argsort(keys, kind="stable")
    same = np.diff(keys[order], prepend=-1, append=-1) == 0
    first = np.flatnonzero(same[1:-1] & ~same[:-2] & ~same[2:])
    return order[first], order[first + 1]


def is_watertight(faces: np.ndarray) -> bool:
    """Whether every edge is walked as often one way as the other."""
    keys, forward = edge_keys(faces)
    return np.array_equal(np.sort(keys[forward]), np.sort(keys[~forward]))


def separate_bodies(faces: np.ndarray) -> np.ndarray:
    """The faces renumbered, so that solids which touch along an edge no longer share its points.

    Files list one solid after another, so the n-th face to walk an edge one way belongs with the
    n-th to walk it back. Whatever the pairing, a watertight surface stays watertight.
    """
    keys, forward = edge_keys(faces)
    if not (np.diff(np.sort(keys[forward])) == 0).any():
        return faces
    order = np.lexsort((forward, keys))
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    balanced = np.repeat(2 * np.add.reduceat(forward[order].astype(int), starts) == counts, counts)
    start, half = np.repeat(starts, counts), np.repeat(counts // 2, counts)
    mate = order[np.where(balanced, start + (np.arange(len(order)) - start) % np.maximum(half, 1), start)]
    ahead = np.arange(faces.size).reshape(-1, 3)[:, [1, 2, 0]].ravel()
    low_end = np.where(forward, np.arange(faces.size), ahead)
    high_end = np.where(forward, ahead, np.arange(faces.size))
    ends = np.stack([low_end, high_end])
    fans = components(faces.size, ends[:, order], ends[:, mate])
    return np.unique(fans, return_inverse=True)[1].reshape(-1, 3).astype(np.int32)


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the lowest node that the links join it to."""
    return _join(np.arange(count), first.astype(np.int64).ravel(), second.astype(np.int64).ravel())


@njit(cache=True, nogil=True)
def _join(parent: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    for link in range(len(first)):
        a, b = first[link], second[link]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        parent[max(a, b)] = min(a, b)
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]
    return parent


def face_normals(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals (zero for a face with no area) and areas."""
    first = points[faces[:, 0]]
    cross = np.cross(points[faces[:, 1]] - first, points[faces[:, 2]] - first)
    length = np.sqrt(np.einsum("ij,ij->i", cross, cross))
    return cross / np.maximum(length, 1e-300)[:, None], length / 2


def cone_volumes(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The signed volume between the origin and each face."""
    return np.einsum("ij,ij->i", points[faces[:, 0]], np.cross(points[faces[:, 1]], points[faces[:, 2]])) / 6
