"""Smooth normals that keep creases sharp and flat faces flat."""

import numpy as np
from numba import njit

from rgbd_data.geometry.exact_vectors import along, dot, row
from rgbd_data.geometry.topology import components, edge_pairs, face_normals

CREASE_DEGREES = 35.0
_WIDEST_CREASE_DEGREES = 70.0
_COPLANAR_COSINE = np.cos(np.radians(0.1))
_SAME_NORMAL_COSINE = np.cos(np.radians(2.0))
_MAX_NEIGHBOURS = 512  # at the hub of a larger fan, a face is blended with a sample of the others


def split_at_creases(
    points: np.ndarray, faces: np.ndarray, wedges: np.ndarray, error_mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corner that each new vertex comes from, its normal, and the faces over the new vertices."""
    normals, areas = face_normals(points, faces)
    sides = points[faces[:, [1, 2, 0]]] - points[faces]
    angles = np.arctan2(2 * areas[:, None], -np.einsum("fij,fij->fi", sides, sides[:, [2, 0, 1]]))

    # A face counts by the area of the whole plane that it is part of, so a fillet cannot bend that plane.
    one, other = (corners // 3 for corners in edge_pairs(faces))
    flat = np.einsum("ij,ij->i", normals[one], normals[other]) > _COPLANAR_COSINE
    plane = components(len(faces), one[flat], other[flat])
    plane_areas = np.bincount(plane, areas)[plane]

    # Simplifying a curve leaves facets of width w that meet at up to 8 * error / w: those are no creases.
    lengths = np.sqrt(np.einsum("fij,fij->fi", sides, sides).max(1))
    widths = np.maximum(2 * areas, plane_areas) / np.maximum(lengths, 1e-30)
    crease = np.clip(8 * error_mm / (widths + 1e-30), *np.radians([CREASE_DEGREES, _WIDEST_CREASE_DEGREES]))

    order = np.argsort(faces.ravel(), kind="stable")
    starts = np.r_[0, np.cumsum(np.bincount(faces.ravel()))]
    corners, blended = np.empty(faces.size, np.int64), np.empty((faces.size, 3), np.float32)
    vertex = np.empty(faces.size, np.int32)
    weights = (angles * plane_areas[:, None]).ravel()
    count = _blend(order, starts, wedges.ravel(), normals, weights, np.cos(crease), corners, blended, vertex)
    return corners[:count], blended[:count].copy(), vertex.reshape(-1, 3)


@njit(cache=True, nogil=True)
def _blend(
    order: np.ndarray,
    starts: np.ndarray,
    wedges: np.ndarray,
    normals: np.ndarray,
    weights: np.ndarray,
    crease_cosines: np.ndarray,
    corners: np.ndarray,
    blended: np.ndarray,
    vertex: np.ndarray,
) -> int:
    """Fill the last three arrays and return the number of vertices. `order` lists corners point by point."""
    count = 0
    for point in range(len(starts) - 1):
        begin, end, first_vertex = starts[point], starts[point + 1], count
        for i in range(begin, end):
            corner = order[i]
            own = row(normals, corner // 3)
            total = along((0.0, 0.0, 0.0), own, 1e-30)
            for j in range(begin, end, 1 + (end - begin) // _MAX_NEIGHBOURS):
                theirs = row(normals, order[j] // 3)
                if dot(own, theirs) >= crease_cosines[corner // 3] or dot(own, own) == 0:
                    total = along(total, theirs, weights[order[j]])
            length = np.sqrt(dot(total, total))
            x, y, z = along((0.0, 0.0, 0.0), total, 1 / length) if length > 0 else (0.0, 0.0, 1.0)

            vertex[corner] = count
            for known in range(max(first_vertex, count - _MAX_NEIGHBOURS), count):
                agreement = x * blended[known, 0] + y * blended[known, 1] + z * blended[known, 2]
                if wedges[corners[known]] == wedges[corner] and agreement > _SAME_NORMAL_COSINE:
                    vertex[corner] = known
                    break
            if vertex[corner] == count:
                corners[count] = corner
                blended[count, 0], blended[count, 1], blended[count, 2] = x, y, z
                count += 1
    return count
