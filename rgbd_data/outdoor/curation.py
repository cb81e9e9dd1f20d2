"""From a source's boxes to one box an object, in the three classes."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rgbd_data.boxes import overlaps
from rgbd_data.outdoor import CLASSES
from rgbd_data.outdoor.vocabulary import Meaning, Vocabulary
from rgbd_data.sample import Box, Instance, Sample

# The IoU from which two boxes of a class are one object, by how their labels are related.
_IOU_WIDER_LABEL = 0.5  # Person and Woman
_IOU_OTHER_LABEL = 0.6  # Car and Taxi
_IOU_SAME_LABEL = 0.95

NO_TARGET = "with no human, animal or vehicle"
NOT_OUTDOOR = "not shown to be outdoors"


class Found(NamedTuple):
    """A source's box, in any unit."""

    label: str
    meaning: Meaning
    box_xyxy: Box
    crowd: bool = False


@dataclass(slots=True)
class Candidate:
    """A photo that may be chosen. `load` may download it, and raises if it is not to be had."""

    name: str
    counts: tuple[int, ...]  # boxes of each class, without crowds
    load: Callable[[], Sample]
    remote: bool = False


@dataclass
class Curation:
    """The settings that all sources share, and the tally of what they passed over."""

    vocabulary: Vocabulary
    seed: int = 0
    any_scene: bool = False
    unmapped: Counter[str] = field(default_factory=Counter)  # boxes by label
    passed_over: Counter[str] = field(default_factory=Counter)  # photos by reason

    def lot(self, name: str) -> int:
        """A photo's place in the seeded order, whatever other photos there are."""
        return int.from_bytes(hashlib.sha256(f"{self.seed} {name}".encode(errors="replace")).digest()[:8])

    def admit(self, boxes: Sequence[Found], outdoor: bool) -> list[Instance]:
        """A photo's objects, or none if the photo is of no use."""
        self.unmapped.update(box.label for box in boxes if not box.meaning.target)
        if not any(box.meaning.target and not box.crowd for box in boxes):
            self.passed_over[NO_TARGET] += 1
        elif not (outdoor or self.any_scene):
            self.passed_over[NOT_OUTDOOR] += 1
        else:
            return distinct_objects(boxes)
        return []


def class_counts(instances: Sequence[Instance]) -> tuple[int, ...]:
    return tuple(sum(one.label == name and not one.crowd for one in instances) for name in CLASSES)


def distinct_objects(boxes: Sequence[Found]) -> list[Instance]:
    """The boxes that have a class. Of those that show one object, the one with the narrowest label stays."""
    boxes = [box for box in boxes if box.meaning.target]
    corners = [box.box_xyxy for box in boxes]
    iou = overlaps(corners, corners)
    pairs = np.argwhere(np.triu(iou >= _IOU_WIDER_LABEL, 1)).tolist()
    objects = [[i] for i in range(len(boxes))]
    for i, j in sorted(pairs, key=lambda pair: -iou[pair[0], pair[1]]):
        if objects[i] is objects[j] or iou[i, j] < _needed_iou(boxes[i], boxes[j]):
            continue
        # One Woman box must not join two Person boxes into one.
        twins = [(a, b) for a in objects[i] for b in objects[j] if boxes[a].label == boxes[b].label]
        if all(iou[twin] >= _IOU_SAME_LABEL for twin in twins):
            joined = sorted(objects[i] + objects[j])
            for member in joined:
                objects[member] = joined
    firsts = [members for i, members in enumerate(objects) if members[0] == i]
    kept = [
        max((boxes[i] for i in members), key=lambda box: len(set(box.meaning.lineage))) for members in firsts
    ]
    return [
        Instance(str(box.meaning.target), box.box_xyxy, box.crowd, extra={"source_label": box.label})
        for box in kept
    ]


def _needed_iou(first: Found, second: Found) -> float:
    if (first.meaning.target, first.crowd) != (second.meaning.target, second.crowd):
        return np.inf
    a, b = first.meaning.lineage, second.meaning.lineage
    if a[0] == b[0]:
        return _IOU_SAME_LABEL
    return _IOU_WIDER_LABEL if a[0] in b or b[0] in a else _IOU_OTHER_LABEL
