"""Scoring the poses of one picture, by the rules of BOP's localisation task."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

import numpy as np

from rgbd_data.boxes import overlaps
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.detector.metrics.average_precision import VOC_IOU
from rgbd_data.detector.metrics.pose_errors import VSD_TOLERANCES, PartErrors
from rgbd_data.detector.metrics.pose_matches import RIGHT_WITHIN, PoseMatch, PoseScores, ScoredDetection
from rgbd_data.detector.metrics.visibility import PosedFrame
from rgbd_data.geometry.rigid import RigidTransform

_THRESHOLDS = np.linspace(0.05, 0.5, 10)  # of VSD, and of MSSD in diameters
_MSPD_THRESHOLDS = np.linspace(5, 50, 10) / 640  # in widths of the picture


def same_mesh(model: str, known: Collection[str]) -> str | None:
    """Which of a class's `known` meshes a detector means: that of this path, or else the one of this stem."""
    alike = [name for name in known if PurePosixPath(name).stem == PurePosixPath(model).stem]
    return model if model in known else alike[0] if len(alike) == 1 else None


def score_poses(
    frame: PosedFrame, found: Detections, labelled: Collection[str], parts: Mapping[str, PartErrors]
) -> PoseScores:
    """The poses in `found` must name their meshes as the dataset does."""
    sample, scores = frame.sample, PoseScores()
    labels, poses = found.labels, found.poses or [None] * len(found)
    order = np.argsort(-found.score, kind="stable").tolist()
    candidates = [ScoredDetection(sample, at, float(found.score[at]), poses[at]) for at in order]
    for label in sorted(labelled):
        own = [one for one in candidates if labels[one.number] == label]
        truths = {
            index: one.pose
            for index, one in enumerate(sample.instances)
            if one.label == label and one.pose and index in frame.models
        }
        taken: dict[int, ScoredDetection] = {}
        for model in dict.fromkeys(pose.model for pose in truths.values()):
            true = {index: pose.cad_to_camera for index, pose in truths.items() if pose.model == model}
            posed = [one for one in own if one.fitted and one.fitted.pose.model == model]
            pairs = _Pairs(frame, parts[model], true, posed)
            if rows := [*pairs.passed()]:
                scores.passed.setdefault(label, []).extend(rows)
            taken |= pairs.right()
        _match_by_box(frame, found, [index for index in truths if index not in taken], own, taken)
        for index, pose in truths.items():
            scores.matches.append(_with_errors(frame, index, parts[pose.model], taken.get(index)))
        matched = {one.number for one in taken.values()}
        scores.strays += [one for one in own if one.fitted and one.number not in matched]
    return scores


class _Pairs:
    """The estimates of one mesh, best first, against its true poses."""

    def __init__(
        self,
        frame: PosedFrame,
        part: PartErrors,
        true: dict[int, RigidTransform],
        posed: list[ScoredDetection],
    ) -> None:
        self._frame, self._part, self._posed = frame, part, posed
        self._indices, self._true = list(true), list(true.values())
        self._estimates = [one.fitted.pose.cad_to_camera for one in posed if one.fitted]
        mssd = [part.mssd_mm(estimate, truth) for estimate in self._estimates for truth in self._true]
        self._mssd = np.reshape(mssd, (len(posed), len(true))) / part.model.diameter_mm

    def right(self) -> dict[int, ScoredDetection]:
        """The instances that some estimate poses rightly."""
        rows = _assign(self._mssd[None], np.array([RIGHT_WITHIN]))[0]
        return {index: self._posed[row] for index, row in zip(self._indices, rows, strict=True) if row >= 0}

    def passed(self) -> np.ndarray:
        """A row of `Recalls` for each instance that counts. Only as many estimates count as instances do."""
        frame, part, model = self._frame, self._part, self._part.model
        counted = [at for at, index in enumerate(self._indices) if not frame.sample.instances[index].crowd]
        estimates = self._estimates[: len(counted)]
        add, mspd = np.full((2, 1, len(estimates), len(counted)), np.inf)
        vsd = np.ones((len(VSD_TOLERANCES), *add.shape[1:]))
        for row, estimate in enumerate(estimates):
            drawn, centre = frame.draw(model, estimate), estimate.apply(model.centre_mm)
            for column, at in enumerate(counted):
                truth, silhouette = self._true[at], frame.truths[self._indices[at]]
                mspd[0, row, column] = part.mspd_px(estimate, truth, frame.camera.K) / frame.camera.width
                if np.linalg.norm(centre - truth.apply(model.centre_mm)) < model.diameter_mm:
                    add[0, row, column] = part.add_mm(estimate, truth) / model.diameter_mm
                vsd[:, row, column] = part.vsd(drawn, silhouette, frame)
        measures = (
            (add, np.array([RIGHT_WITHIN])),
            (vsd, _THRESHOLDS),
            (self._mssd[None, : len(estimates), counted], _THRESHOLDS),
            (mspd, _MSPD_THRESHOLDS),
        )
        return np.column_stack([(_assign(*measure) >= 0).mean(0) for measure in measures])


def _assign(errors: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Row by row, each estimate takes the nearest free truth that is nearer than the threshold.

    `errors` is (kinds, estimates, truths). For each kind and threshold, this gives each truth's row, or -1.
    """
    limits, errors = np.tile(thresholds, len(errors)), np.repeat(errors, len(thresholds), axis=0)
    rows = np.full((len(errors), errors.shape[2]), -1)
    for row in range(errors.shape[1] if rows.size else 0):
        free = np.where(rows < 0, errors[:, row], np.inf)
        near = np.flatnonzero(free.min(1) < limits)
        rows[near, free[near].argmin(1)] = row
    return rows


def _match_by_box(
    frame: PosedFrame,
    found: Detections,
    left: list[int],
    own: list[ScoredDetection],
    taken: dict[int, ScoredDetection],
) -> None:
    """Add to `taken` the detections that have the box of an instance in `left`, but not its pose."""
    matched = {one.number for one in taken.values()}
    free = [one for one in own if one.number not in matched]
    boxes = [frame.sample.instances[index].box_xyxy for index in left]
    overlap = overlaps(found.box_xyxy[[one.number for one in free]], boxes)
    rows = _assign(-overlap[None], np.array([-VOC_IOU]))[0]
    taken |= {index: free[row] for index, row in zip(left, rows, strict=True) if row >= 0}


def _with_errors(
    frame: PosedFrame, index: int, part: PartErrors, detection: ScoredDetection | None
) -> PoseMatch:
    instance, errors = frame.sample.instances[index], []
    if (
        detection
        and detection.fitted
        and instance.pose
        and detection.fitted.pose.model == instance.pose.model
    ):
        poses = detection.fitted.pose.cad_to_camera, instance.pose.cad_to_camera
        errors = [part.add_mm(*poses), part.mssd_mm(*poses), part.mspd_px(*poses, frame.camera.K)]
    return PoseMatch(frame.sample, instance, part.model.diameter_mm, detection, *errors)
