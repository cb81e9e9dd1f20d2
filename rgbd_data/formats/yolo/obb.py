"""YOLO oriented boxes: a line `class x1 y1 ... x4 y4` an object, the least rectangle around its mask."""

import cv2
import numpy as np

from rgbd_data.formats.target import Target
from rgbd_data.formats.yolo.seg import write_from_masks

_PIXEL_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)


def write(target: Target) -> None:
    write_from_masks(target, _oriented_box)


def _oriented_box(mask: np.ndarray) -> np.ndarray:
    """(4, 2) corners in order. They may lie beyond the picture: clipped, they would be no rectangle."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    points = (np.concatenate(contours).astype(np.float32) + _PIXEL_CORNERS).reshape(-1, 2)
    corners, size = cv2.boxPoints(cv2.minAreaRect(points)), mask.shape[::-1]
    middle = corners.mean(axis=0)
    if (np.ptp(corners, axis=0) <= size).all() and (middle >= 0).all() and (middle <= size).all():
        return corners
    # Ultralytics would drop the whole picture as corrupt.
    return points.min(axis=0) + np.ptp(points, axis=0) * _PIXEL_CORNERS
