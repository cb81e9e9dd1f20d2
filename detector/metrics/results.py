"""Reading any detector's COCO results, which may carry masks, and poses as `detect --json` gives them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rgbd_data.dataset.records import text
from rgbd_data.detector.inference.detections import Detections, FittedPose
from rgbd_data.errors import MALFORMED, InputError
from rgbd_data.formats.coco import parse_mask
from rgbd_data.masks import as_text, mask_box
from rgbd_data.runtime.files import read_document
from rgbd_data.sample import Box, Pose, Rle, Sample

_ROTATION_WITHIN = 0.05  # files round their matrices


class _Result(NamedTuple):
    box_xyxy: Box
    score: float
    category_id: int
    mask: Rle | None
    fitted: FittedPose | None


class ResultsFile:
    """A JSON list of `image_id`, `category_id`, `bbox` and `score`, for these samples."""

    def __init__(self, path: Path, samples: Sequence[Sample]) -> None:
        records = read_document(path)
        if not isinstance(records, list):
            raise InputError(f"{path}: COCO results are a JSON list of image_id, category_id, bbox and score")
        self._samples, by_id = samples, {sample.id: sample for sample in samples}
        self._results: dict[int, list[_Result]] = {id: [] for id in by_id}
        for number, record in enumerate(records, 1):
            try:
                id = record["image_id"]
                id = int(id) if isinstance(id, str) and id.isdecimal() else id
                if id not in by_id:
                    raise ValueError(f"this split has no image_id {id!r}; is --split right?")
                self._results[id].append(_result(record, by_id[id]))
            except MALFORMED as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                raise InputError(f"{path}: result {number}: {cause}") from error
        every = [one for results in self._results.values() for one in results]
        self.category_ids = {one.category_id for one in every}
        self._has_masks = any(one.mask for one in every)
        self._has_poses = any("R" in record for record in records)

    def detections(self, names: Mapping[int, str]) -> list[Detections]:
        """For each sample, with these class `names` for the category ids."""
        indices, found = {id: index for index, id in enumerate(names)}, []
        for sample in self._samples:
            results = self._results[sample.id]
            detections = Detections(
                np.array([one.box_xyxy for one in results]).reshape(-1, 4),
                np.array([one.score for one in results]),
                np.array([indices[one.category_id] for one in results], int),
                tuple(names.values()),
                masks=[one.mask for one in results] if self._has_masks else None,
                poses=[one.fitted for one in results] if self._has_poses else None,
            )
            found.append(detections)
        return found


def _result(record: Mapping[str, Any], sample: Sample) -> _Result:
    category_id, score = record["category_id"], float(record["score"])
    category_id = (
        int(category_id) if isinstance(category_id, str) and category_id.isdecimal() else category_id
    )
    if not (isinstance(category_id, int | float) and abs(category_id) < 2**53 and category_id % 1 == 0):
        raise ValueError(f"the classes do not match: category_id {category_id!r} is not a whole number")
    if mask := parse_mask(record.get("segmentation"), sample.width, sample.height):
        check_mask(mask := as_text(mask), sample)
    if mask and not record.get("bbox"):
        box = mask_box(mask)
    else:
        x, y, width, height = map(float, record["bbox"])
        box = x, y, x + width, y + height
    if not np.isfinite([*box, score]).all() or box[2] < box[0] or box[3] < box[1]:
        raise ValueError("bbox must be finite x, y, width and height, and score finite")
    return _Result(box, score, int(category_id), mask, _fitted(record))


def _fitted(record: Mapping[str, Any]) -> FittedPose | None:
    """`to_mm`, `fit` and `visible_fraction` change no score, so they may be absent."""
    if record.get("R") is None:
        return None
    to_mm, fit, visible = (record.get(key) for key in ("to_mm", "fit", "visible_fraction"))
    to_mm, fit, visible = (1.0 if value is None else float(value) for value in (to_mm, fit, visible))
    R, t = (np.array(record[key], float).ravel().tolist() for key in "Rt")
    check_pose(pose := Pose(text(record["model"]), to_mm, R, t))
    return FittedPose(pose, fit, visible)


def check_pose(pose: Pose) -> None:
    """Raises ValueError unless it is a rotation and a translation."""
    R, t = np.array(pose.R, float), np.array(pose.t, float)
    if R.size != 9 or t.size != 3 or not (np.abs(np.append(R, t)) < 1e12).all():
        raise ValueError("R must be 9 finite numbers, and t 3")
    R = R.reshape(3, 3)
    if np.abs(R @ R.T - np.eye(3)).max() > _ROTATION_WITHIN or np.linalg.det(R) < 0:
        raise ValueError("R is not a rotation")


def check_mask(mask: Rle, sample: Sample) -> None:
    """Raises ValueError unless its runs fill the picture. On other runs pycocotools may never return."""
    if not isinstance(mask, dict) or list(mask["size"]) != [sample.height, sample.width]:
        raise ValueError("the mask is not compressed RLE of the picture's size")
    # A character holds five bits of a signed number, lowest first, and a sixth that says that more follow.
    codes = np.frombuffer(mask["counts"].encode(), np.uint8).astype(np.int64) - ord("0")
    if len(codes) and codes.min() >= 0 and codes.max() < 64 and codes[-1] < 32:
        ends = np.flatnonzero(codes < 32)
        starts = np.append(0, ends[:-1] + 1)
        shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
        runs = np.add.reduceat((codes & 31) << shifts, starts) - ((codes[ends] & 16) << 1 << shifts[ends])
        for first in (1, 2):  # from the fourth on, each is the difference from the run before the last
            runs[first::2] = np.cumsum(runs[first::2])
        if shifts.max() <= 30 and runs.min() >= 0 and runs.sum() == sample.width * sample.height:
            return
    raise ValueError("the mask's runs do not fill the picture")
