"""A mask, with all its holes and pieces, as one polygon."""

import cv2
import numpy as np
from scipy.spatial import KDTree

# A vertex lies just inside its pixel, so that rounding down and filling, as Ultralytics does, gives the mask.
_INSET_PX = 0.02


def mask_polygon(mask: np.ndarray) -> np.ndarray:
    """(N, 2) vertices along the pixel edges of an (H, W) bool mask that is not empty.

    Holes and further pieces hang on bridges that are walked there and back, and so have no area.
    """
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    # At twice the size, each corner of a pixel is a point of its own.
    doubled = mask[y : y + height, x : x + width].view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    path = _joined([contour[:, 0] for contour in contours])
    steps = np.roll(path, -1, axis=0) - path
    pixel, far_side = np.divmod(path[(steps != np.roll(steps, 1, axis=0)).any(axis=1)], 2)
    return pixel + np.array([x, y]) + np.where(far_side, 1 - _INSET_PX, _INSET_PX)


def _joined(rings: list[np.ndarray]) -> np.ndarray:
    """One closed path through all rings, by the shortest bridges (Prim's spanning tree)."""
    points = np.concatenate(rings)
    ring_of = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    path = newest = np.flatnonzero(ring_of == 0)
    waiting = np.flatnonzero(ring_of != 0)
    gap, nearest = np.full(len(points), np.inf), np.zeros(len(points), int)  # from each point to the path
    while waiting.size:
        distance, index = KDTree(points[newest]).query(points[waiting])
        nearer = distance < gap[waiting]
        gap[waiting[nearer]], nearest[waiting[nearer]] = distance[nearer], newest[index[nearer]]
        entry = waiting[gap[waiting].argmin()]
        joins = ring_of[waiting] == ring_of[entry]
        newest, waiting = waiting[joins], waiting[~joins]
        at = int((path == nearest[entry]).argmax())
        path = np.concatenate([path[: at + 1], np.roll(newest, newest[0] - entry), [entry], path[at:]])
    return points[path]
