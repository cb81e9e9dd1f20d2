"""What a detector finds in one picture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rgbd_data.report.drawing import draw_boxes
from rgbd_data.sample import Pose, Rle


@dataclass(frozen=True)
class FittedPose:
    pose: Pose
    fit: float  # from 0 to 1: how well the posed part explains the frame
    visible_fraction: float


@dataclass
class Detections:
    """N objects, best first."""

    box_xyxy: np.ndarray  # (N, 4) in pixel-edge coordinates
    score: np.ndarray  # (N,) from 0 to 1
    class_index: np.ndarray  # (N,) into `classes`
    classes: tuple[str, ...]
    position_mm: np.ndarray | None = None  # (N, 3) in the camera frame; NaN where an object has no depth
    masks: list[Rle] | None = None  # of the visible pixels
    poses: list[FittedPose | None] | None = None  # None where no pose was fitted

    def __len__(self) -> int:
        return len(self.score)

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.class_index]

    @property
    def distance_mm(self) -> np.ndarray | None:
        """(N,) from the camera's centre, in a straight line."""
        return None if self.position_mm is None else np.linalg.norm(self.position_mm, axis=1)

    def records(self) -> list[dict[str, Any]]:
        """Plain values, fit for JSON. An unknown distance or position is None."""
        positions = np.full((len(self), 3), np.nan) if self.position_mm is None else self.position_mm
        records = []
        for label, score, box, position in zip(
            self.labels, self.score, self.box_xyxy, positions, strict=True
        ):
            known = np.isfinite(position).all()
            records.append(
                {
                    "label": label,
                    "score": round(float(score), 4),
                    "box_xyxy": [round(float(value), 1) for value in box],
                    "distance_mm": round(float(np.linalg.norm(position)), 1) if known else None,
                    "position_mm": [round(float(value), 1) for value in position] if known else None,
                }
            )
        return records

    def draw(self, rgb: np.ndarray) -> np.ndarray:
        """A copy of the picture with the boxes on it."""
        boxes = []
        for record, index in zip(self.records(), self.class_index, strict=True):
            distance = "" if record["distance_mm"] is None else f" {record['distance_mm']:.0f} mm"
            boxes.append(
                (record["box_xyxy"], f"{record['label']} {record['score']:.2f}{distance}", int(index))
            )
        return draw_boxes(rgb, reversed(boxes))
