"""Scoring a detector on the validation pictures of each training set."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

from rgbd_data.detector.data.sets import TrainingSet
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import detect_sample
from rgbd_data.detector.metrics.average_precision import Scores, score_detections


def validate(detector: Detector, sets: Sequence[TrainingSet], pool: Executor) -> dict[str, Scores]:
    """Each set's scores, by its folder.

    A class is also scored on the other sets' exhaustive pictures, where any detection of it is false.
    """
    found = [
        list(pool.map(partial(detect_sample, detector, "rgbd", detail="boxes"), each.validation))
        for each in sets
    ]
    scores = {}
    for own, own_found in zip(sets, found, strict=True):
        samples, detections = list(own.validation), list(own_found)
        for other, other_found in zip(sets, found, strict=True):
            absent = [name for name in own.classes if name not in other.classes]
            for sample, in_sample in zip(other.validation, other_found, strict=True):
                if negatives := sample.labelled_classes((), absent).intersection(absent):
                    samples.append(replace(sample, instances=[], labelled=sorted(negatives)))
                    detections.append(in_sample)
        scores[str(own.root)] = score_detections(samples, detections, own.classes)
    return scores
