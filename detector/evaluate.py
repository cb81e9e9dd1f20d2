"""Scoring a checkpoint, or any detector's COCO results, on a dataset.

Scoring results needs no PyTorch, so only the functions that run a network import it.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.splits import held_out, plain_name
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.detector.metrics.average_precision import (
    Scores,
    count_false_alarms,
    score_detections,
    scored_classes,
)
from rgbd_data.detector.settings import MIN_SCORE, Detail, Input
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import read_document
from rgbd_data.runtime.threads import network_map
from rgbd_data.sample import Sample

if TYPE_CHECKING:
    from rgbd_data.detector.detect import Detector

log = logging.getLogger(__name__)


def evaluate(detector: Detector, data: str | Path, split: str | None = None, input: Input = "rgbd") -> Scores:
    """Score `detector` on one split: by default `test`, else `val`, else the only one."""
    dataset = Dataset(data)
    splits = _chosen_splits(dataset, split)
    samples = [sample for name in splits for sample in dataset.samples(name)]
    _check_scored(samples, dataset, splits)
    if unknown := unknown_classes(detector, scored_classes(samples), data):
        log.warning("The detector does not know these classes, which score 0: %s", ", ".join(unknown))
    detections = detect_samples(detector, samples, input)
    found = list(tqdm(detections, total=len(samples), unit=" pictures", disable=None, leave=False))
    scores = score_detections(samples, found, dataset.classes)
    scores.false_alarms = count_false_alarms(samples, found, dataset.classes, detector.threshold)
    return scores


def unknown_classes(detector: Detector, classes: Collection[str], data: str | Path) -> list[str]:
    """Those of a dataset's `classes` that the detector cannot find. It is an error if that is all of them."""
    unknown = sorted(set(classes) - set(detector.classes))
    if unknown and len(unknown) == len(classes):
        raise InputError(
            f"{data}: the classes do not match: it labels {', '.join(unknown)}, "
            f"but the detector knows {', '.join(detector.classes)}"
        )
    return unknown


def evaluate_results(results: str | Path, data: str | Path, split: str | None = None) -> Scores:
    """Score a COCO results file: a list of `image_id`, `category_id`, `bbox` and `score`."""
    dataset = Dataset(data)
    if len(splits := _chosen_splits(dataset, split)) > 1:
        raise InputError(
            f"{dataset.root}: results are for one split; choose a --split from: {', '.join(splits)}"
        )
    samples, names = dataset.read(splits[0])
    _check_scored(samples, dataset, splits)
    rows = _result_rows(Path(results), {sample.id for sample in samples})
    used = {int(row[5]) for table in rows.values() for row in table}
    # A detector that was trained on a YOLO export numbers the classes in order, from 0 or from 1.
    numberings = (
        [names] if used <= names.keys() else [dict(enumerate(dataset.classes, first)) for first in (0, 1)]
    )
    scores = [_score_rows(rows, samples, one, dataset.classes) for one in numberings if used <= one.keys()]
    if not scores:
        raise InputError(
            f"{results}: the classes do not match: category_id {min(used - names.keys())} is not in {names}"
        )
    if not used <= names.keys():
        log.info("The results' category ids are taken to number the classes in order, as in a YOLO export")
    return max(scores, key=lambda one: one.as_dict()["map50"])


def _score_rows(
    rows: Mapping[int, list[list[float]]],
    samples: Sequence[Sample],
    names: Mapping[int, str],
    classes: Sequence[str],
) -> Scores:
    indices, found = {id: index for index, id in enumerate(names)}, []
    for sample in samples:
        table = np.array(rows[sample.id]).reshape(-1, 6)
        class_index = np.array([indices[int(id)] for id in table[:, 5]], int)
        found.append(Detections(table[:, :4], table[:, 4], class_index, tuple(names.values())))
    return score_detections(samples, found, classes)


def detect_samples(detector: Detector, samples: Sequence[Sample], input: Input) -> Iterator[Detections]:
    """All that `detector` finds in each sample, down to the lowest scores."""
    return network_map(partial(detect_sample, detector, input), samples)


def detect_sample(detector: Detector, input: Input, sample: Sample, detail: Detail = "masks") -> Detections:
    from rgbd_data.detector.data.pairs import depth_as_z, read_pair

    rgb, depth = read_pair(
        sample, input == "rgbd" and bool(detector.fitter or detector.config.depth != "none")
    )
    z = None if depth is None else depth_as_z(depth, sample.depth_kind)
    return detector.find(rgb, z, sample.depth_kind, sample.camera, MIN_SCORE, sample.true_scale, detail)


def _chosen_splits(dataset: Dataset, split: str | None) -> list[str]:
    """One split, or several spellings of one, as a set merged from others may have."""
    splits = dataset.find_splits(split) if split else held_out(dataset.splits) or list(dataset.splits)
    if len(set(map(plain_name, splits))) != 1:
        raise InputError(f"{dataset.root}: choose a --split from: {', '.join(splits) or 'none'}")
    return splits


def _check_scored(samples: Sequence[Sample], dataset: Dataset, splits: Sequence[str]) -> None:
    name = ", ".join(splits)
    if not scored_classes(samples):
        raise InputError(f"{dataset.root}: the split '{name}' has no boxes to score")
    log.info("Scoring the %d pictures of the split '%s'", len(samples), name)


def _result_rows(path: Path, image_ids: set[int]) -> dict[int, list[list[float]]]:
    """For each picture, rows of x0, y0, x1, y1, score and category id."""
    records = read_document(path)
    if not isinstance(records, list):
        raise InputError(f"{path}: COCO results are a JSON list of image_id, category_id, bbox and score")
    rows = defaultdict(list)
    for number, record in enumerate(records, 1):
        try:
            image_id, category_id, (x, y, w, h) = record["image_id"], record["category_id"], record["bbox"]
            row = [float(x), float(y), float(x) + float(w), float(y) + float(h), float(record["score"])]
            image_id = int(image_id) if isinstance(image_id, str) and image_id.isdecimal() else image_id
            if image_id not in image_ids:
                raise ValueError(f"this split has no image_id {image_id!r}; is --split right?")
            if not (
                isinstance(category_id, int | float) and abs(category_id) < 2**53 and category_id % 1 == 0
            ):
                raise ValueError(
                    f"the classes do not match: category_id {category_id!r} is not a whole number"
                )
            if not np.isfinite(row).all() or row[2] < row[0] or row[3] < row[1]:
                raise ValueError("bbox must be finite x, y, width and height, and score finite")
        except (KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}: result {number}: {cause}") from error
        rows[image_id].append([*row, category_id])
    return rows
