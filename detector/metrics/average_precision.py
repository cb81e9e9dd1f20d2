"""Average precision: PASCAL VOC's, which the paper reports, and COCO's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np
import pycocotools.mask

from rgbd_data.boxes import overlaps
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.detector.metrics.pose_matches import PoseScores
from rgbd_data.masks import encode_window
from rgbd_data.sample import Sample

COCO_IOUS = np.linspace(0.5, 0.95, 10)
COCO_RECALLS = np.linspace(0, 1, 101)
COCO_DETECTIONS = 100  # of one class in one picture
VOC_IOU = 0.5
METRICS = ("map", "map50", "voc_map50")  # of boxes
HEADINGS = {
    "map": "COCO AP",
    "map50": "COCO AP50",
    "voc_map50": "VOC AP50",
    "mask_map": "mask AP",
    "mask_map50": "mask AP50",
    "add": "ADD(-S)",
    "bop_ar": "BOP AR",
}
_MISS, _HIT, _UNSCORED = 0, 1, -1


@dataclass
class ClassScore:
    boxes: int
    map: float  # COCO AP, over IoU 0.5 to 0.95
    map50: float
    voc_map50: float
    score: np.ndarray  # of each detection that VOC counts, falling
    hit: np.ndarray  # whether that detection is right

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision after each detection, at IoU 0.5."""
        return _recall_precision(self.hit, self.boxes)


@dataclass
class Scores:
    """The scores of each class that has a box. All run from 0 to 1."""

    pictures: int
    per_class: dict[str, ClassScore]
    false_alarms: dict[str, int] = field(default_factory=dict)  # of classes with no box, and so no AP
    masks: dict[str, ClassScore] = field(default_factory=dict)  # the same APs, by the overlap of masks
    poses: PoseScores | None = None

    def mean(self, metric: str) -> float:
        return self.metrics()[metric]

    def metrics(self, label: str | None = None) -> dict[str, float]:
        """Those of `HEADINGS` that one class has. With no `label`, APs are means over classes."""
        found = {}
        for prefix, per_class, names in (
            ("", self.per_class, METRICS),
            ("mask_", self.masks, ("map", "map50")),
        ):
            chosen = [scores for name, scores in per_class.items() if label in (None, name)]
            for name in names if chosen else ():
                found[prefix + name] = float(np.mean([getattr(scores, name) for scores in chosen]))
        if self.poses and (label is None or label in self.poses.passed):
            recalls = self.poses.recalls(label)
            found |= {"add": recalls.add, "bop_ar": recalls.bop_ar}
        return found

    def as_dict(self) -> dict[str, Any]:
        per_class = {name: self.metrics(name) for name in self.per_class}
        return self.metrics() | {"per_class": per_class, "false_alarms": self.false_alarms}

    def __str__(self) -> str:
        return self.table()

    def table(self) -> str:
        """The scores as a text table, in percent."""
        rows = [(name, scores.boxes, self.metrics(name)) for name, scores in self.per_class.items()]
        rows.append(("all", sum(boxes for _, boxes, _ in rows), means := self.metrics()))
        width = max(len("class"), *(len(name) for name, _, _ in rows))
        lines = [f"{'class':{width}}    boxes" + "".join(f"  {HEADINGS[metric]}" for metric in means)]
        for name, boxes, own in rows:
            cells = {HEADINGS[m]: f"{100 * own[m]:.1f}" if m in own else "-" for m in means}
            figures = "".join(cell.rjust(len(heading) + 2) for heading, cell in cells.items())
            lines.append(f"{name:{width}} {boxes:8d}{figures}")
        for name, count in self.false_alarms.items():
            lines.append(f"{name}: in no picture, but detected {count:,} time{'s' * (count != 1)}")
        return "\n".join(lines)


def score_detections(
    samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str], by_mask: bool = False
) -> Scores:
    """Classes match by name. A class counts only in the pictures that label it.

    `by_mask` takes the overlap of masks in place of that of boxes; every true instance needs one.
    """
    matches: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {name: [] for name in classes}
    boxes = dict.fromkeys(classes, 0)
    for sample, detections in sorted(zip(samples, found, strict=True), key=lambda pair: pair[0].id):
        labelled = sample.labelled_classes(classes)
        for instance in sample.instances:
            boxes[instance.label] += instance.label in labelled and not instance.crowd
        for index in np.unique(detections.class_index):
            if (name := detections.classes[index]) in labelled:
                chosen = np.flatnonzero(detections.class_index == index)
                matches[name].append(_match(sample, name, detections, chosen, by_mask))
    return Scores(
        len(samples), {name: _class_score(matches[name], boxes[name]) for name in classes if boxes[name]}
    )


def count_false_alarms(
    samples: Sequence[Sample], found: Sequence[Detections], classes: Sequence[str], threshold: float
) -> dict[str, int]:
    """Detections from `threshold` up of each class that has no box, in pictures that are known to lack it."""
    boxed = {instance.label for sample in samples for instance in sample.instances}
    counts: Counter[str] = Counter()
    for sample, detections in zip(samples, found, strict=True):
        absent = sample.labelled_classes(classes, detections.classes) - boxed
        confident = (
            detections.classes[index] for index in detections.class_index[detections.score >= threshold]
        )
        counts.update(name for name in confident if name in absent)
    return dict(counts.most_common())


def best_threshold(scores: Sequence[Scores]) -> float:
    """The score that gives the highest F1 at IoU 0.5, over all classes of all sets."""
    classes = [one for each in scores for one in each.per_class.values()]
    score, hit = np.concatenate([one.score for one in classes]), np.concatenate([one.hit for one in classes])
    if not hit.any():
        return 0.5
    order = np.argsort(-score, kind="stable")
    f1 = 2 * np.cumsum(hit[order]) / (np.arange(1, len(hit) + 1) + sum(one.boxes for one in classes))
    last = int(f1.argmax())
    return float(np.append(score[order], 0)[last : last + 2].mean())  # midway to the first that is left out


def _match(
    sample: Sample, name: str, found: Detections, chosen: np.ndarray, by_mask: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Scores, falling, and each detection's outcome at COCO's ten thresholds and then by VOC's rule."""
    order = chosen[np.argsort(-found.score[chosen], kind="stable")]
    truths = sorted((one for one in sample.instances if one.label == name), key=lambda one: one.crowd)
    crowd = [one.crowd for one in truths]
    if not by_mask:
        overlap = overlaps(found.box_xyxy[order], [one.box_xyxy for one in truths], crowd)
    elif truths and found.masks:
        empty = encode_window(np.zeros((0, 0)), np.s_[0:0, 0:0], (sample.height, sample.width))
        overlap = pycocotools.mask.iou(
            [found.masks[at] or empty for at in order], [one.mask for one in truths], crowd
        )
    else:
        overlap = np.zeros((len(order), len(truths)))
    outcomes = _outcomes(np.ascontiguousarray(overlap), crowd.count(False))
    outcomes[COCO_DETECTIONS:, :-1] = _UNSCORED
    return found.score[order], outcomes


@numba.njit(cache=True, nogil=True)
def _outcomes(overlap: np.ndarray, objects: int) -> np.ndarray:
    """The first `objects` columns of `overlap` are objects, and the rest are crowds."""
    outcomes = np.full((len(overlap), len(COCO_IOUS) + 1), _MISS, np.int8)
    taken = np.zeros((len(COCO_IOUS) + 1, objects), np.bool_)
    for d in range(len(overlap)):
        in_crowd = overlap[d, objects:].max() if overlap.shape[1] > objects else 0.0
        for t in range(len(COCO_IOUS)):  # COCO takes the best object that is still free
            best, best_iou = -1, COCO_IOUS[t]
            for g in range(objects):
                if not taken[t, g] and overlap[d, g] >= best_iou:
                    best, best_iou = g, overlap[d, g]
            if best >= 0:
                taken[t, best], outcomes[d, t] = True, _HIT
            elif in_crowd >= COCO_IOUS[t]:
                outcomes[d, t] = _UNSCORED
        best = int(overlap[d, :objects].argmax()) if objects else -1  # VOC takes the best, free or not
        if best >= 0 and overlap[d, best] > VOC_IOU and not taken[-1, best]:
            taken[-1, best], outcomes[d, -1] = True, _HIT
        elif in_crowd > VOC_IOU:
            outcomes[d, -1] = _UNSCORED
    return outcomes


def _class_score(matches: list[tuple[np.ndarray, np.ndarray]], boxes: int) -> ClassScore:
    if not matches:
        return ClassScore(boxes, 0.0, 0.0, 0.0, np.zeros(0), np.zeros(0, bool))
    score, outcomes = (np.concatenate(arrays) for arrays in zip(*matches, strict=True))
    order = np.argsort(-score, kind="stable")
    *coco_hits, voc_hit = (column[column != _UNSCORED] == _HIT for column in outcomes[order].T)
    coco = []
    for hit in coco_hits:
        recall, precision = _recall_precision(hit, boxes)
        coco.append(np.append(_envelope(precision), 0)[np.searchsorted(recall, COCO_RECALLS)].mean())
    voc = _envelope(_recall_precision(voc_hit, boxes)[1])[voc_hit].sum() / boxes
    counted = score[order][outcomes[order, -1] != _UNSCORED]
    return ClassScore(boxes, float(np.mean(coco)), float(coco[0]), float(voc), counted, voc_hit)


def _recall_precision(hit: np.ndarray, boxes: int) -> tuple[np.ndarray, np.ndarray]:
    hits = np.cumsum(hit)
    return hits / boxes, hits / np.arange(1, len(hit) + 1)


def _envelope(precision: np.ndarray) -> np.ndarray:
    """The best precision at this recall or a higher one."""
    return np.maximum.accumulate(precision[::-1])[::-1]


def scored_classes(samples: Sequence[Sample]) -> set[str]:
    """The classes that have a box to find."""
    return {
        instance.label
        for sample in samples
        for instance in sample.instances
        if not instance.crowd and (sample.labelled is None or instance.label in sample.labelled)
    }
