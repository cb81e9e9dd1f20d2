"""Whether one set's objects are as large and as near as another's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rgbd_data.report.objects import Objects

_COVERED_PERCENTILES = 2, 98
_ENOUGH_COVERED = 0.8
_ALIKE, _FAR_APART = 1.2, 2  # ratios of the medians


class Gap(NamedTuple):
    """One measure of one class, in this set and in the other."""

    label: str | None  # None stands for all objects, where the sets share no class
    measure: str  # size or distance
    unit: str
    median: float
    other_median: float
    covered: float  # the share of the other set's objects that lie in this set's range
    verdict: str  # empty if the sets match

    def sentence(self) -> str:
        medians = f"{self.median:,.0f} {self.unit} here and {self.other_median:,.0f} {self.unit} there"
        cover = f"this set's range covers {self.covered:.0%} of those"
        return (
            f"{self.label or 'all objects'}: {self.verdict}: the median {self.measure} is {medians}; {cover}"
        )


def compare_objects(ours: Objects, theirs: Objects, classes: list[str]) -> list[Gap]:
    shared = np.intersect1d(ours.label, theirs.label)
    if not shared.size:
        return list(_gaps(None, ours, theirs, slice(None), slice(None)))
    return [
        gap
        for index in shared
        for gap in _gaps(classes[index], ours, theirs, ours.label == index, theirs.label == index)
    ]


def _gaps(
    label: str | None, ours: Objects, theirs: Objects, here: np.ndarray | slice, there: np.ndarray | slice
) -> Iterator[Gap]:
    for measure, unit, below, above, own, other in (
        ("size", "%", "too small", "too large", ours.size_percent[here], theirs.size_percent[there]),
        ("distance", "mm", "too near", "too far", ours.distance_mm[here], theirs.distance_mm[there]),
    ):
        own, other = own[~np.isnan(own)], other[~np.isnan(other)]
        if own.size and other.size:
            low, high = np.percentile(own, _COVERED_PERCENTILES)
            covered = float(((low / 1.05 <= other) & (other <= high * 1.05)).mean())
            median, other_median = float(np.median(own)), float(np.median(other))
            ratio = max(median / other_median, other_median / median)
            verdict = below if median < other_median else above
            if covered >= _ENOUGH_COVERED and ratio < _FAR_APART:
                verdict = ""
            elif ratio < _ALIKE:
                verdict = "too narrow a range"
            yield Gap(label, measure, unit, median, other_median, covered, verdict)
