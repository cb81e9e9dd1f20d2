"""Scoring a checkpoint, or any detector's COCO results, on a dataset.

Scoring results needs no PyTorch, so only the functions that run a network import it.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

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
from rgbd_data.runtime.threads import network_map
from rgbd_data.sample import Sample

if TYPE_CHECKING:
    from rgbd_data.detector.detect import Detector

log = logging.getLogger(__name__)


def evaluate(
    detector: Detector,
    data: str | Path,
    split: str | None = None,
    input: Input = "rgbd",
    *,
    bop_csv: str | Path | None = None,
) -> Scores:
    """Score `detector` on one split: by default `test`, else `val`, else the only one.

    `bop_csv` is a file to write the poses to, as BOP's results.
    """
    dataset = Dataset(data)
    splits = _chosen_splits(dataset, split)
    samples = [sample for name in splits for sample in dataset.samples(name)]
    _check_scored(samples, dataset, splits)
    if unknown := unknown_classes(detector, scored_classes(samples), data):
        log.warning("The detector does not know these classes, which score 0: %s", ", ".join(unknown))
    detections = detect_samples(detector, samples, input)
    found = list(tqdm(detections, total=len(samples), unit=" pictures", disable=None, leave=False))
    scores = _score(dataset, samples, found, bop_csv)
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


def evaluate_results(
    results: str | Path, data: str | Path, split: str | None = None, *, bop_csv: str | Path | None = None
) -> Scores:
    """Score a COCO results file: `image_id`, `category_id`, `bbox` and `score`, with any masks and poses."""
    from rgbd_data.detector.metrics.results import ResultsFile

    dataset = Dataset(data)
    if len(splits := _chosen_splits(dataset, split)) > 1:
        raise InputError(
            f"{dataset.root}: results are for one split; choose a --split from: {', '.join(splits)}"
        )
    samples, names = dataset.read(splits[0])
    _check_scored(samples, dataset, splits)
    file = ResultsFile(Path(results), samples)
    used = file.category_ids
    # A detector that was trained on a YOLO export numbers the classes in order, from 0 or from 1.
    numberings = (
        [names] if used <= names.keys() else [dict(enumerate(dataset.classes, first)) for first in (0, 1)]
    )
    readings = [file.detections(one) for one in numberings if used <= one.keys()]
    if not readings:
        raise InputError(
            f"{results}: the classes do not match: category_id {min(used - names.keys())} is not in {names}"
        )
    if not used <= names.keys():
        log.info("The results' category ids are taken to number the classes in order, as in a YOLO export")
        readings.sort(key=lambda found: -score_detections(samples, found, dataset.classes).mean("map50"))
    return _score(dataset, samples, readings[0], bop_csv)


def _score(
    dataset: Dataset, samples: Sequence[Sample], found: Sequence[Detections], bop_csv: str | Path | None
) -> Scores:
    from rgbd_data.detector.metrics.scoring import score_all, with_dataset_names
    from rgbd_data.formats.bop.results import PoseEstimate, write_results

    found = with_dataset_names(samples, found)
    if bop_csv:
        if all(one.poses is None for one in found):
            raise InputError(f"{bop_csv}: not written, as the detections have no poses")
        estimates = [
            PoseEstimate(sample, label, float(score), fitted.pose)
            for sample, one in zip(samples, found, strict=True)
            for label, score, fitted in zip(one.labels, one.score, one.poses or (), strict=False)
            if fitted
        ]
        write_results(dataset, estimates, Path(bop_csv))
    return score_all(dataset, samples, found)


def detect_samples(detector: Detector, samples: Sequence[Sample], input: Input) -> Iterator[Detections]:
    """All that `detector` finds in each sample, down to the lowest scores."""
    return network_map(partial(detect_sample, detector, input), samples)


def detect_sample(detector: Detector, input: Input, sample: Sample, detail: Detail = "masks") -> Detections:
    from rgbd_data.detector.pairs import depth_as_z, read_pair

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
