"""Every score that a dataset's truth and a detector's output allow: of boxes, masks and poses."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.model_files import model_path
from rgbd_data.dataset.models import PartModel, read_models
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.detector.metrics.average_precision import Scores, score_detections
from rgbd_data.detector.metrics.pose_errors import PartErrors
from rgbd_data.detector.metrics.pose_matches import PoseScores
from rgbd_data.detector.metrics.pose_recall import same_mesh, score_poses
from rgbd_data.detector.metrics.results import check_mask, check_pose
from rgbd_data.detector.metrics.visibility import PosedFrame
from rgbd_data.errors import MALFORMED, InputError
from rgbd_data.formats.photos import whole_pixels
from rgbd_data.masks import encode_mask, mask_area
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Instance, Sample

log = logging.getLogger(__name__)


def score_all(dataset: Dataset, samples: Sequence[Sample], found: Sequence[Detections]) -> Scores:
    """Masks and poses are scored only if some picture's detections have that field.

    Poses must name their meshes as the dataset does, which `with_dataset_names` sees to.
    """
    scores = score_detections(samples, found, dataset.classes)
    with_masks = any(one.masks is not None for one in found)
    with_poses = any(one.poses is not None for one in found)
    if not (with_masks or with_poses):
        return scores
    _check_truth(dataset, samples)
    models = _models_needed(dataset, samples, with_poses)
    parts = {name: PartErrors(model) for name, model in models.items()}

    def score_picture(pair: tuple[Sample, Detections]) -> tuple[Sample, PoseScores]:
        sample, detections = pair
        frame, poses = PosedFrame(sample, models) if sample.camera else None, PoseScores()
        if frame and with_poses:
            poses = score_poses(frame, detections, sample.labelled_classes(dataset.classes), parts)
        return _with_true_masks(sample, frame, dataset.classes) if with_masks else sample, poses

    pictures = list(thread_map(score_picture, zip(samples, found, strict=True)))
    if with_masks:
        masked = [sample for sample, _ in pictures]
        scores.masks = score_detections(masked, found, dataset.classes, by_mask=True).per_class
    poses = PoseScores()
    for _, in_picture in pictures:
        poses.extend(in_picture)
    scores.poses = poses if poses.passed else None
    return scores


def with_dataset_names(samples: Sequence[Sample], found: Sequence[Detections]) -> list[Detections]:
    """The detections, with each pose naming its mesh as the samples do, where they have it."""
    known: dict[str, set[str]] = defaultdict(set)
    for instance in (one for sample in samples for one in sample.instances):
        if instance.pose:
            known[instance.label].add(instance.pose.model)
    names: dict[tuple[str, str], str | None] = {}
    renamed = []
    for detections in found:
        poses = list(detections.poses or ())
        for at, (label, fitted) in enumerate(zip(detections.labels, poses, strict=False)):
            if fitted:
                key = label, fitted.pose.model
                names[key] = names.get(key) or same_mesh(fitted.pose.model, known[label])
                poses[at] = replace(fitted, pose=replace(fitted.pose, model=names[key] or fitted.pose.model))
        renamed.append(replace(detections, poses=detections.poses and poses))
    matched = {label for (label, _), name in names.items() if name}
    for label, model in {label: model for label, model in names if label not in matched}.items():
        if known[label]:
            log.warning(
                "No pose of %s can be right: the detector names the mesh %s, and the dataset %s",
                *(label, model, min(known[label])),
            )
    return renamed


def _check_truth(dataset: Dataset, samples: Sequence[Sample]) -> None:
    for sample in samples:
        try:
            for instance in sample.instances:
                if instance.mask:
                    check_mask(instance.mask, sample)
                if instance.pose:
                    check_pose(instance.pose)
        except MALFORMED as error:
            raise InputError(f"{dataset.root}: image {sample.id} has a malformed record: {error}") from error


def _models_needed(dataset: Dataset, samples: Sequence[Sample], with_poses: bool) -> dict[str, PartModel]:
    """To score poses, or to draw the true masks of pictures that lack some."""
    wanted = (sample for sample in samples if with_poses or not all(one.mask for one in sample.instances))
    names = {one.pose.model for sample in wanted if sample.camera for one in sample.instances if one.pose}
    lost = {name for name in names if not model_path(dataset.root, name).is_file()}
    for name in sorted(lost):
        log.warning("%s: no such file, so its poses are not used", model_path(dataset.root, name))
    return read_models(dataset.root, sorted(names - lost))


def _with_true_masks(sample: Sample, frame: PosedFrame | None, classes: Sequence[str]) -> Sample:
    """The sample, labelled only for the classes of which every object has a mask, or a pose to draw."""
    instances: list[Instance] = []
    labelled = sample.labelled_classes(classes)
    for index, instance in enumerate(sample.instances):
        if instance.mask:
            instances.append(instance)
        elif frame and index in frame.models:
            mask = frame.visible_mask(index)
            instances.append(replace(instance, mask=mask, crowd=instance.crowd or not mask_area(mask)))
        elif instance.crowd:
            x0, y0, x1, y1 = whole_pixels(instance.box_xyxy, sample.width, sample.height)
            region = np.zeros((sample.height, sample.width), bool)
            region[y0:y1, x0:x1] = True
            instances.append(replace(instance, mask=encode_mask(region)))
        else:
            labelled.discard(instance.label)
    return replace(sample, instances=instances, labelled=sorted(labelled))
