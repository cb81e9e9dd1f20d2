"""Estimated poses as the CSV file that BOP's toolkit and its server score."""

import logging
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.copying import make_ids_unique, samples_to_copy
from rgbd_data.dataset.models import read_models
from rgbd_data.formats.bop.numbering import object_ids, scene_ids
from rgbd_data.formats.bop.reader import MODEL_FILE
from rgbd_data.runtime.files import replacing
from rgbd_data.sample import Pose, Sample

log = logging.getLogger(__name__)


class PoseEstimate(NamedTuple):
    sample: Sample
    label: str
    score: float
    pose: Pose


class _Numbered(NamedTuple):
    scene_id: int
    im_id: int
    obj_id: int
    origin_mm: np.ndarray  # of BOP's mesh, in the CAD frame


def write_results(dataset: Dataset, estimates: Sequence[PoseEstimate], path: Path) -> None:
    """The ids and the meshes' origins are those of the BOP set that was imported, or else of an export."""
    imported = all({"source_scene", "source_id"} <= one.sample.extra.keys() for one in estimates)
    numbers = list(map(_as_imported, estimates)) if imported else _as_exported(dataset, estimates)
    lines = ["scene_id,im_id,obj_id,score,R,t,time"]
    for (_, _, score, pose), numbered in zip(estimates, numbers, strict=True):
        if numbered:
            R, t = pose.cad_to_camera.rotation, pose.cad_to_camera.apply(numbered.origin_mm)
            spaced = (" ".join(map(str, values.ravel().tolist())) for values in (R, t))
            lines.append(",".join(map(str, (*numbered[:3], score, *spaced, -1))))  # -1: not timed
    if left_out := len(estimates) + 1 - len(lines):
        log.warning("%s: left out %d poses of meshes that have no obj_id in this dataset", path, left_out)
    with replacing(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def _as_imported(estimate: PoseEstimate) -> _Numbered | None:
    found, extra = MODEL_FILE.fullmatch(PurePosixPath(estimate.pose.model).name), estimate.sample.extra
    return _Numbered(extra["source_scene"], extra["source_id"], int(found[1]), np.zeros(3)) if found else None


def _as_exported(dataset: Dataset, estimates: Sequence[PoseEstimate]) -> list[_Numbered | None]:
    samples = samples_to_copy(dataset, None)
    make_ids_unique(samples)
    scenes, objects = scene_ids(samples), object_ids(samples, dataset.classes)
    images = {(sample.split, sample.rgb_path): sample.id for sample in samples}
    used = {(one.label, one.pose.model) for one in estimates} & objects.keys()
    models = read_models(dataset.root, (model for _, model in used))
    numbers: list[_Numbered | None] = []
    for sample, label, _, pose in estimates:
        image, id = images[sample.split, sample.rgb_path], objects.get((label, pose.model))
        numbers.append(
            None if id is None else _Numbered(scenes[image], image, id, models[pose.model].centre_mm)
        )
    return numbers
