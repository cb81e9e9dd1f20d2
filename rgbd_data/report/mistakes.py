"""Matching a detector's results to the labels of one picture."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rgbd_data.boxes import overlaps
from rgbd_data.sample import Sample

Detection = Mapping[str, Any]  # label, score and box_xyxy
Detect = Callable[[Sequence[Sample]], Iterable[Sequence[Detection]]]
Outcome = Literal["right", "false", "unscored"]

_IOU = 0.5


@dataclass
class Marked:
    detections: list[tuple[Detection, Outcome]]
    missed: set[int]  # indices into the sample's instances

    def count(self, outcome: Outcome) -> int:
        return sum(given == outcome for _, given in self.detections)

    def badness(self) -> tuple[int, int]:
        """Larger is worse: more mistakes, then fewer objects found."""
        return len(self.missed) + self.count("false"), -self.count("right")


def mark(sample: Sample, detections: Sequence[Detection], classes: Sequence[str]) -> Marked:
    """COCO's rule at IoU 0.5: from the best score down, each takes the free object that it overlaps most."""
    labelled = sample.labelled_classes(classes, (detection["label"] for detection in detections))
    truths = sample.instances
    free = {index for index, one in enumerate(truths) if not one.crowd and one.label in labelled}
    marked = Marked([], free)
    for detection in sorted(detections, key=lambda one: -one["score"]):
        rivals = [index for index, one in enumerate(truths) if one.label == detection["label"]]
        boxes, crowd = [truths[i].box_xyxy for i in rivals], [truths[i].crowd for i in rivals]
        iou = dict(zip(rivals, overlaps([detection["box_xyxy"]], boxes, crowd)[0], strict=True))
        near = sorted((index for index in rivals if iou[index] >= _IOU), key=lambda i: -iou[i])
        outcome: Outcome = "false"
        if (found := next((index for index in near if index in free), None)) is not None:
            free.remove(found)
            outcome = "right"
        elif detection["label"] not in labelled or any(truths[index].crowd for index in near):
            outcome = "unscored"
        marked.detections.append((detection, outcome))
    return marked
