"""Every object of a set as a row of the measures that the report draws."""

import math
from dataclasses import dataclass

import numpy as np

from rgbd_data.audit.check import Audit
from rgbd_data.audit.parts import Parts
from rgbd_data.sample import Pose


@dataclass
class Objects:
    """Arrays of N. A measure that the set does not record is NaN. Crowd regions are left out."""

    label: np.ndarray  # index into the report's classes
    size_percent: np.ndarray  # the box's longer side over the picture's, which is what a detector scales to
    distance_mm: np.ndarray
    hidden_percent: np.ndarray
    towards_camera: np.ndarray  # (N, 3) unit vectors in the CAD file's frame

    @classmethod
    def of(cls, audit: Audit, classes: list[str]) -> Objects:
        indices = {name: index for index, name in enumerate(classes)}
        rows = []
        for sample, reading in zip(audit.samples, audit.readings, strict=True):
            for one, distance_mm in zip(sample.instances, reading.distances_mm, strict=True):
                if not one.crowd:
                    x0, y0, x1, y1 = one.box_xyxy
                    size = 100 * max(x1 - x0, y1 - y0) / max(sample.width, sample.height)
                    hidden = math.nan if one.visible_fraction is None else 100 * (1 - one.visible_fraction)
                    distance_mm = distance_mm if distance_mm > 0 else math.nan
                    rows.append(
                        (indices[one.label], size, distance_mm, hidden, *_camera(one.pose, audit.parts))
                    )
        table = np.array(rows, float).reshape(-1, 7)
        directions = table[:, 4:] / np.maximum(np.linalg.norm(table[:, 4:], axis=1, keepdims=True), 1e-9)
        return cls(table[:, 0].astype(int), table[:, 1], table[:, 2], table[:, 3], directions)


def _camera(pose: Pose | None, parts: Parts) -> list[float]:
    """The camera's place in the part's frame, from the part's centre."""
    if pose is None:
        return [math.nan] * 3
    centre = parts[pose.model].centre_mm if pose.model in parts else (0, 0, 0)
    return (pose.cad_to_camera.inverse().translation - centre).tolist()
