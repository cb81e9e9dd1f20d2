"""What a detector finds in one picture."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.report.drawing import draw_axes, draw_boxes, draw_outlines
from rgbd_data.sample import Box, Pose, Rle

HIGH_FIT = 0.9
_UNCOVERED = 0.95  # a part that shows more than this has nothing on it, as far as depth can tell


class SuctionSpot(NamedTuple):
    """A flat, uncovered disc on a part, in the camera frame."""

    position_mm: np.ndarray
    normal: np.ndarray  # of unit length, out of the part
    diameter_mm: float


@dataclass(frozen=True)
class FittedPose:
    pose: Pose
    fit: float  # from 0 to 1: how well the posed part explains the frame
    visible_fraction: float
    suction: SuctionSpot | None = None
    cut_off: bool = False  # by the frame's edge, beyond which anything may lie on it


class Detection(NamedTuple):
    """One object."""

    box_xyxy: Box
    score: float
    class_index: int
    mask: Rle | None
    position_mm: np.ndarray
    pose: FittedPose | None


@dataclass
class Detections:
    """N objects, best first."""

    box_xyxy: np.ndarray  # (N, 4) in pixel-edge coordinates
    score: np.ndarray  # (N,) from 0 to 1
    class_index: np.ndarray  # (N,) into `classes`
    classes: tuple[str, ...]
    position_mm: np.ndarray | None = None  # (N, 3) in the camera frame; NaN where an object has no depth
    masks: list[Rle | None] | None = None  # of the visible pixels
    poses: list[FittedPose | None] | None = None  # None where no pose was fitted
    camera: Camera | None = None

    @classmethod
    def of(cls, reports: Iterable[Detection], classes: tuple[str, ...], camera: Camera | None) -> Detections:
        """With no `camera`, there are no positions."""
        rows = sorted(reports, key=lambda report: -report.score)
        masks, poses = [row.mask for row in rows], [row.pose for row in rows]
        return cls(
            np.array([row.box_xyxy for row in rows], np.float32).reshape(-1, 4),
            np.array([row.score for row in rows], np.float32),
            np.array([row.class_index for row in rows], np.int64),
            classes,
            np.array([row.position_mm for row in rows]).reshape(-1, 3) if camera else None,
            masks if any(masks) else None,
            poses if any(poses) else None,
            camera,
        )

    def __len__(self) -> int:
        return len(self.score)

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.class_index]

    @property
    def distance_mm(self) -> np.ndarray | None:
        """(N,) from the camera's centre, in a straight line."""
        return None if self.position_mm is None else np.linalg.norm(self.position_mm, axis=1)

    @property
    def pick_order(self) -> list[int]:
        """The indices of the posed parts, freest first: well fitted, least covered, and then nearest."""
        if self.poses is None or self.position_mm is None:
            return []
        keys = [
            (one.fit < HIGH_FIT, one.cut_off, -min(one.visible_fraction, _UNCOVERED), position[2], index)
            for index, (one, position) in enumerate(zip(self.poses, self.position_mm, strict=True))
            if one
        ]
        return [key[-1] for key in sorted(keys)]

    def records(self) -> list[dict[str, Any]]:
        """Plain values, fit for JSON. What is not known is None."""
        positions = np.full((len(self), 3), np.nan) if self.position_mm is None else self.position_mm
        ranks, records = {index: rank for rank, index in enumerate(self.pick_order, 1)}, []
        for index, (label, position) in enumerate(zip(self.labels, positions, strict=True)):
            known = np.isfinite(position).all()
            record = {
                "label": label,
                "score": round(float(self.score[index]), 4),
                "box_xyxy": _rounded(self.box_xyxy[index], 1),
                "distance_mm": round(float(np.linalg.norm(position)), 1) if known else None,
                "position_mm": _rounded(position, 1) if known else None,
                "segmentation": self.masks[index] if self.masks else None,
            }
            fitted = self.poses[index] if self.poses else None
            records.append(record | _pose_record(fitted) | {"pick_rank": ranks.get(index)})
        return records

    def draw(self, rgb: np.ndarray) -> np.ndarray:
        """A copy of the picture with each object's box or outline, and the axes of its pose."""
        boxes, outlines, axes = [], [], []
        for record, index in zip(self.records(), self.class_index.tolist(), strict=True):
            distance = "" if record["distance_mm"] is None else f" {record['distance_mm']:.0f} mm"
            caption = f"{record['label']} {record['score']:.2f}{distance}" + " first" * (
                record["pick_rank"] == 1
            )
            boxes.append((record["box_xyxy"], caption, index))
            outlines += [(record["segmentation"], index)] if record["segmentation"] else []
            if record["R"] and self.camera:
                x0, y0, x1, y1 = record["box_xyxy"]
                origin = np.array(record["position_mm"])
                length_mm = 0.45 * max(x1 - x0, y1 - y0) * origin[2] / self.camera.fx
                ends = origin + length_mm * np.reshape(record["R"], (3, 3)).T
                axes.append(self.camera.project(np.vstack([origin, ends])))
        return draw_axes(draw_outlines(draw_boxes(rgb, reversed(boxes)), outlines), axes)


def _pose_record(fitted: FittedPose | None) -> dict[str, Any]:
    if fitted is None:
        return dict.fromkeys(("model", "to_mm", "R", "t", "visible_fraction", "fit", "suction"))
    pose, spot = fitted.pose, fitted.suction
    return {
        "model": pose.model,
        "to_mm": pose.to_mm,
        "R": _rounded(pose.R, 7),
        "t": _rounded(pose.t, 3),
        "visible_fraction": round(fitted.visible_fraction, 3),
        "fit": round(fitted.fit, 3),
        "suction": spot
        and {
            "position_mm": _rounded(spot.position_mm, 1),
            "normal": _rounded(spot.normal, 4),
            "diameter_mm": round(spot.diameter_mm, 1),
        },
    }


def _rounded(values: Iterable[float], digits: int) -> list[float]:
    return [round(float(value), digits) for value in values]
