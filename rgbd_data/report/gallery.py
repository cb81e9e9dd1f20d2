"""Choosing the gallery's pictures, and making each small enough to lie inside the page."""

import base64
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from rgbd_data.audit.check import Audit
from rgbd_data.audit.depth_measures import decoded_mask
from rgbd_data.audit.findings import grouped, short_name
from rgbd_data.audit.pictures import read_small_rgb
from rgbd_data.images import read_depth
from rgbd_data.report.drawing import colour_depth
from rgbd_data.report.mistakes import Marked
from rgbd_data.sample import Instance, Sample

_SIDE = 480
_DEPTH_SIDE = 320
_QUALITY = 75


def choose(audit: Audit, candidates: Sequence[int], n: int) -> list[int]:
    """Indices of samples: up to a quarter from each kind of finding, the rest from each class and split."""
    samples = audit.samples
    by_picture = {samples[index].rgb_path: index for index in candidates}
    at_fault = _in_turn(
        [by_picture[one.picture] for one in group if one.picture in by_picture]
        for group in grouped(audit.findings)
    )
    chosen = dict.fromkeys(list(dict.fromkeys(at_fault))[: math.ceil(n / 4)])
    pools: dict[tuple[str | None, str], list[int]] = {}
    for index in np.random.default_rng(0).permutation(candidates).tolist():
        labels = dict.fromkeys(one.label for one in samples[index].instances)
        for label in labels or [None]:
            pools.setdefault((label, samples[index].split), []).append(index)
    varied = (index for index in _in_turn(pools.values()) if index not in chosen)
    rest: set[int] = set()
    while len(chosen) + len(rest) < min(n, len(candidates)):
        rest.add(next(varied))
    return [*chosen, *sorted(rest)]


def card(audit: Audit, index: int, classes: Mapping[str, int], marked: Marked | None) -> dict[str, Any]:
    """What the page shows of one sample. Boxes and outlines are in the pixels of the full picture."""
    sample, reading = audit.samples[index], audit.readings[index]
    objects = [
        {
            "class": classes[one.label],
            "box": [round(value, 1) for value in one.box_xyxy],
            "crowd": one.crowd,
            "outline": _outline(one),
            "distance": None if math.isnan(distance_mm) else round(distance_mm),
            "missed": bool(marked and place in marked.missed),
        }
        for place, (one, distance_mm) in enumerate(zip(sample.instances, reading.distances_mm, strict=True))
    ]
    return {
        "file": short_name(sample.rgb_path, audit.dataset.root),
        "split": sample.split,
        "size": [sample.width, sample.height],
        "colour": _colour(sample) if reading.digest else None,
        "depth": _depth(sample) if reading.depth else None,
        "objects": objects,
        "detections": [
            {
                "label": found["label"],
                "score": float(found["score"]),
                "box": [float(value) for value in found["box_xyxy"]],
                "outcome": outcome,
            }
            for found, outcome in (marked.detections if marked else ())
        ],
    }


def _in_turn(pools: Iterable[Iterable[int]]) -> Iterator[int]:
    return (index for turn in itertools.zip_longest(*pools) for index in turn if index is not None)


def _colour(sample: Sample) -> str:
    return _embedded(_within(read_small_rgb(sample.rgb_path, _SIDE)[0], _SIDE, cv2.INTER_AREA))


def _depth(sample: Sample) -> str:
    assert sample.depth_path
    depth = _within(read_depth(sample.depth_path), _DEPTH_SIDE, cv2.INTER_NEAREST_EXACT)
    return _embedded(colour_depth(depth, sample.depth_kind))


def _within(picture: np.ndarray, side: int, interpolation: int) -> np.ndarray:
    scale = min(side / max(picture.shape[:2]), 1)
    height, width = (max(round(length * scale), 1) for length in picture.shape[:2])
    return cv2.resize(picture, (width, height), interpolation=interpolation)


def _embedded(rgb: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()


def _outline(instance: Instance) -> str | None:
    """The mask as an SVG path through the centres of its border pixels."""
    if (mask := decoded_mask(instance)) is None:
        return None
    # COCO's masks lie column by column, so the transpose needs no copy.
    contours, _ = cv2.findContours(mask.T, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    slack_px = max(mask.shape) / _SIDE / 2
    corners = (cv2.approxPolyDP(contour, slack_px, True)[:, 0, ::-1].ravel().tolist() for contour in contours)
    return "".join(f"M{' '.join(map(str, points))}Z" for points in corners)
