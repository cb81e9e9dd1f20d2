"""The counts behind the charts, for each set and class, so that the page does not grow with the set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rgbd_data.report.objects import Objects

_BINS = 24
_AZIMUTHS, _ELEVATIONS = 12, 6


def chart_data(sets: Sequence[Objects], classes: int) -> dict[str, Any]:
    """Each `counts` is indexed by set, class and bin."""
    size, distance = [one.size_percent for one in sets], [one.distance_mm for one in sets]
    return {
        "boxes": [np.bincount(one.label, minlength=classes).tolist() for one in sets],
        "size": _histogram(sets, size, _log_edges(size), classes),
        "distance": _histogram(sets, distance, _log_edges(distance), classes),
        "occlusion": _histogram(sets, [one.hidden_percent for one in sets], np.linspace(0, 100, 11), classes),
        "viewpoint": {
            "columns": _AZIMUTHS,
            "rows": _ELEVATIONS,
            "counts": [
                _counts(one.label, _view_cells(one.towards_camera), classes, _AZIMUTHS * _ELEVATIONS)
                for one in sets
            ],
        },
    }


def _histogram(
    sets: Sequence[Objects], values: Sequence[np.ndarray], edges: np.ndarray, classes: int
) -> dict[str, Any]:
    counts = []
    for one, measure in zip(sets, values, strict=True):
        bins = np.where(np.isnan(measure), np.nan, np.searchsorted(edges[1:-1], measure, "right"))
        counts.append(_counts(one.label, bins, classes, len(edges) - 1))
    return {"edges": edges.tolist(), "counts": counts}


def _log_edges(values: Sequence[np.ndarray]) -> np.ndarray:
    """Bins that span all sets, but for their strays, which the end bins take."""
    known = [measure[~np.isnan(measure)] for measure in values]
    spans = [np.percentile(measure, (0.1, 99.9)) for measure in known if measure.size] or [np.ones(2)]
    return np.geomspace(np.min(spans) / 1.2, np.max(spans) * 1.2, _BINS + 1)


def _view_cells(towards_camera: np.ndarray) -> np.ndarray:
    """Cells of equal area on the sphere, row by row from the +z pole."""
    x, y, z = towards_camera.T
    column = np.floor(np.arctan2(y, x) / (2 * np.pi) * _AZIMUTHS) % _AZIMUTHS
    row = np.clip(np.floor((1 - z) / 2 * _ELEVATIONS), 0, _ELEVATIONS - 1)
    return row * _AZIMUTHS + column


def _counts(label: np.ndarray, bins: np.ndarray, classes: int, size: int) -> list[list[int]]:
    known = ~np.isnan(bins)
    cells = label[known] * size + bins[known].astype(int)
    return np.bincount(cells, minlength=classes * size).reshape(classes, size).tolist()
