"""Each true pose with the detection that answers it, and the recalls that sum those up."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rgbd_data.detector.inference.detections import FittedPose
from rgbd_data.sample import Instance, Sample

RIGHT_WITHIN = 0.1  # diameters


class ScoredDetection(NamedTuple):
    """One detection of a picture."""

    sample: Sample
    number: int  # in the picture's `Detections`
    score: float
    fitted: FittedPose | None


@dataclass(frozen=True)
class PoseMatch:
    """A true instance. The errors are infinite unless its detection has a pose of the same mesh."""

    sample: Sample
    instance: Instance
    diameter_mm: float
    detection: ScoredDetection | None = None
    add_mm: float = np.inf  # ADD, or ADD-S for a part with a symmetry
    mssd_mm: float = np.inf
    mspd_px: float = np.inf

    @property
    def is_right(self) -> bool:
        """Whether, up to symmetry, no vertex is off by a tenth of the diameter."""
        return self.mssd_mm < RIGHT_WITHIN * self.diameter_mm


class Recalls(NamedTuple):
    """Shares of true poses that were found, each a mean over its thresholds."""

    add: float
    vsd: float
    mssd: float
    mspd: float

    @property
    def bop_ar(self) -> float:
        return (self.vsd + self.mssd + self.mspd) / 3


@dataclass
class PoseScores:
    matches: list[PoseMatch] = field(default_factory=list)  # one for each true pose, `crowd` ones too
    strays: list[ScoredDetection] = field(
        default_factory=list
    )  # detections that have a pose and match nothing
    # By class, a row for each true pose that counts: the share of each measure's thresholds that it passed.
    passed: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def recalls(self, label: str | None = None) -> Recalls:
        """Of one class, or over the true poses of all."""
        rows = self.passed[label] if label else [row for rows in self.passed.values() for row in rows]
        return Recalls(*np.mean(rows, axis=0).tolist())

    def extend(self, other: PoseScores) -> None:
        self.matches += other.matches
        self.strays += other.strays
        for label, rows in other.passed.items():
            self.passed.setdefault(label, []).extend(rows)
