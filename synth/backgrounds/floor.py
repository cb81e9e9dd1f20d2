"""Finding where parts lie in a frame of the user's own cell: the floor of its bin, or else its table."""

from typing import NamedTuple

import cv2
import numpy as np

from rgbd_data.synth.backgrounds.supports import find_supports

RAISED = 0.02  # what is nearer than a plane by this share of its depth stands on it
_MARGIN = 1 / 220  # of the picture's longer side: half a pixel of the preview that placement works in
_WALL_MARGINS = 4  # how far from a floor's edge its walls are looked for
_SMALLEST_SHARE = 0.01  # of the picture
_SPREAD = 0.25  # of the picture's sides: how far from its middle a bin is expected
_UNWALLED = 0.12  # what open ground counts for, beside as much floor with walls all round
_COMPARTMENT_WALLED, _COMPARTMENT_AREA = 0.9, 0.25


class _LevelPatch(NamedTuple):
    """A connected piece of one level plane."""

    plane: int
    pixels: np.ndarray  # (H, W) bool
    area: float  # in pixels, of which those near the middle of the picture count most
    walled: float  # the share of its outline at which something rises


def find_floor(inverse_depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `find_supports`, with one plane at most. The table around a bin is left out, however large."""
    support, planes = find_supports(inverse_depth, from_above=True)
    patches = [one for k, plane in enumerate(planes) for one in _patches(inverse_depth, support, k, plane)]
    if not patches:
        return np.full_like(support, -1), planes[:0]
    best = max(patches, key=lambda patch: patch.area * (_UNWALLED + patch.walled**4))
    floor = best.pixels.copy()
    for patch in patches:
        alike = patch.plane == best.plane and patch.area > _COMPARTMENT_AREA * best.area
        if alike and patch.walled > _COMPARTMENT_WALLED:
            floor |= patch.pixels
    return floor.astype(np.int8) - 1, _refitted(planes[best.plane], inverse_depth, floor)[None]


def _patches(inverse_depth: np.ndarray, support: np.ndarray, k: int, plane: np.ndarray) -> list[_LevelPatch]:
    margin = max(round(_MARGIN * max(support.shape)), 1)
    v, u = np.ogrid[: support.shape[0], : support.shape[1]]
    fitted = plane[0] * u + plane[1] * v + plane[2]
    raised = cv2.medianBlur((inverse_depth > fitted * (1 + RAISED)).view(np.uint8), 3)
    wall = (raised > 0) | (inverse_depth == 0)  # a steep wall often gives no reading
    # A support is closed over all that is thin, which would join a bin's floor to the table beside it.
    clear = (support == k) & (_grown(raised, margin) == 0)
    clear |= _specks(~clear, raised > 0)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(clear.view(np.uint8), connectivity=4)
    off_centre = np.hypot(u / support.shape[1] - 0.5, v / support.shape[0] - 0.5)
    weights = np.exp(-0.5 * (off_centre / _SPREAD) ** 2)
    reach, patches = _WALL_MARGINS * margin, []
    near_wall = _grown(wall.view(np.uint8), reach)
    near_wall[[0, -1]] = near_wall[:, [0, -1]] = 0
    for label in range(1, count):
        if stats[label, cv2.CC_STAT_AREA] >= _SMALLEST_SHARE * support.size:
            pixels = labels == label
            outlines, _ = cv2.findContours(pixels.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
            columns, rows = outlines[0].reshape(-1, 2).T
            walled = float(near_wall[rows, columns].mean())
            patches.append(_LevelPatch(k, pixels, float(weights[pixels].sum()), walled))
    return patches


def _specks(gaps: np.ndarray, raised: np.ndarray) -> np.ndarray:
    """The small gaps in which nothing stands. A shiny or dark floor loses much of its depth in those."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(gaps.view(np.uint8))
    empty = stats[:, cv2.CC_STAT_AREA] < _SMALLEST_SHARE * gaps.size
    empty[labels[raised].astype(int)] = False
    return empty[labels.astype(int)]


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask, np.ones((2 * pixels + 1,) * 2, np.uint8))


def _refitted(plane: np.ndarray, inverse_depth: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The plane of the floor alone. The first fit takes in the table, which is a few millimetres lower."""
    v, u = np.nonzero(floor)
    points, values = np.column_stack([u, v, np.ones(len(u))]), inverse_depth[v, u]
    errors = np.abs(points @ plane - values)
    close = errors <= np.quantile(errors[values > 0], 0.9) + 1e-9 if values.any() else values > 0
    rows = points[close]
    return np.linalg.lstsq(rows.T @ rows, rows.T @ values[close])[0] if len(rows) > 2 else plane
