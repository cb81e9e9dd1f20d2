"""Whether the edges of a depth picture lie on those of its colour picture.

Both are shrunk and turned into fields of edge directions, which are correlated at every shift. Depth that is
aligned peaks at no shift. Most colour edges have no depth edge, so only the place and the prominence of the
peak say anything, not its height.
"""

from typing import NamedTuple

import cv2
import numpy as np

SIDE = 104  # of the shrunk pictures; a JPEG of the default size decodes straight to it
_REACH = 16  # the largest shift that is tried, in shrunk pixels
_TOLERANCE = 1  # registered cameras are this far off
_SMALLEST_STEP = 0.002  # a change of depth, as a share of it, that is half an edge
_SMALLEST_CONTRAST = 3.0  # the same for colour, in grey levels
_MIN_EDGE_PIXELS = 40


class Alignment(NamedTuple):
    """Agreement is in standard deviations of the correlation over all shifts."""

    in_place: float
    best: float
    shift_px: tuple[float, float]  # how far right and down the depth lies, where it agrees best


def measure_alignment(rgb: np.ndarray, depth: np.ndarray, relative: bool) -> Alignment | None:
    """`rgb` may be of any size. None if either picture has too few edges to tell."""
    scale = max(depth.shape) / SIDE
    size = round(depth.shape[1] / scale), round(depth.shape[0] / scale)
    if scale < 1 or min(size) < 2 * _REACH:
        return None
    of_colour = _colour_edges(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA))
    of_depth = _depth_edges(cv2.resize(depth, size, interpolation=cv2.INTER_NEAREST_EXACT), relative)
    if min(cv2.norm(edges, cv2.NORM_L2SQR) for edges in (of_colour, of_depth)) < _MIN_EDGE_PIXELS:
        return None
    agreement = _correlation(of_depth, of_colour)
    mean, deviation = (value.item() for value in cv2.meanStdDev(agreement))
    _, best, _, (x, y) = cv2.minMaxLoc(agreement)
    near = slice(_REACH - _TOLERANCE, _REACH + _TOLERANCE + 1)
    in_place, best = ((value - mean) / (deviation or 1) for value in (agreement[near, near].max(), best))
    return Alignment(float(in_place), best, ((x - _REACH) * scale, (y - _REACH) * scale))


def _colour_edges(rgb: np.ndarray) -> np.ndarray:
    dx, dy = _gradients(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    return _directions(dx, dy, _SMALLEST_CONTRAST)


def _depth_edges(depth: np.ndarray, relative: bool) -> np.ndarray:
    square = np.ones((3, 3), np.uint8)
    if not relative:  # a sensor's shadow falls on the farther surface
        depth = np.where(depth, depth, cv2.dilate(depth, square, iterations=2))
    known = cv2.erode(np.minimum(depth, 1), square)
    nearness = depth + np.float32(16384) if relative else 1 / np.maximum(depth, 1, dtype=np.float32)
    # A plane has one gradient of inverse depth, so taking the local median away leaves the edges.
    dx, dy = ((slope - cv2.medianBlur(slope, 5)) * known / nearness for slope in _gradients(nearness))
    return _directions(dx, dy, _SMALLEST_STEP)


def _gradients(picture: np.ndarray) -> list[np.ndarray]:
    return [cv2.Sobel(picture, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))]


def _directions(dx: np.ndarray, dy: np.ndarray, floor: float) -> np.ndarray:
    """(H, W, 2): twice each edge's angle as a vector, which loses its sign. Strong edges have length 1."""
    xx, yy = dx * dx, dy * dy
    weight = 1 / (xx + yy + np.float32(floor**2))
    return cv2.merge([(xx - yy) * weight, 2 * dx * dy * weight])


def _correlation(moved: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Their dot product at each shift up to the reach, with no shift in the middle."""
    below, right = (cv2.getOptimalDFTSize(side + _REACH) - side for side in fixed.shape[:2])
    a, b = (cv2.dft(cv2.copyMakeBorder(f, 0, below, 0, right, cv2.BORDER_CONSTANT)) for f in (moved, fixed))
    circular = cv2.idft(cv2.mulSpectrums(a, b, 0, conjB=True))[..., 0]
    shifts = np.arange(-_REACH, _REACH + 1)
    return circular[shifts][:, shifts]
