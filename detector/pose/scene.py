"""Checking all of a frame's detections against the geometry, so that no pixel is explained twice."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from rgbd_data.boxes import overlaps
from rgbd_data.camera import Camera
from rgbd_data.detector.inference.detections import Detection, FittedPose
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.fit import Fit, Option, fit_detection
from rgbd_data.detector.pose.kernels.compiling import is_cached
from rgbd_data.detector.pose.kernels.patch import Observation
from rgbd_data.detector.pose.kernels.rough import refine_roughly
from rgbd_data.detector.pose.locate import point_on
from rgbd_data.detector.pose.meshes import PartMesh
from rgbd_data.detector.pose.painting import Painted, paint
from rgbd_data.detector.pose.picking import suction_spot
from rgbd_data.detector.pose.templates import Template
from rgbd_data.detector.pose.verdict import LEAST_SCORE, rescored
from rgbd_data.errors import InputError
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.masks import encode_window, mask_box
from rgbd_data.runtime.devices import usable_cores
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Pose

log = logging.getLogger(__name__)

_MAX_THREADS = 3  # more would wait for the interpreter
_CLASSES_TRIED = 3
_RIVAL_SHARE, _TWIN_SHARE = 0.1, 0.002  # of the best class's score, for any class and for one of its size
_TWIN_SIZE = 1.4
_PRIOR_GAIN = 0.04
_CONFIRMED_FIT = 0.5  # from which a part claims its pixels
_TAKEN_SHARE = 0.6  # of a detection's pixels, beyond which it is another's object


@dataclass
class _Placed:
    proposal: Proposal
    fit: Fit
    painted: Painted
    visible: np.ndarray
    explained: np.ndarray  # of those pixels, where it explains the reading or, with none, the mask


class PoseFitter:
    """Fits `meshes` to the detections of `classes`. Several threads may call it at once."""

    def __init__(self, meshes: Sequence[PartMesh], classes: Sequence[str]) -> None:
        self.classes, self._threads = list(classes), min(usable_cores(), _MAX_THREADS)
        self.templates: list[list[Template]] = [[] for _ in classes]
        for mesh in meshes:
            if mesh.label in classes:
                self.templates[self.classes.index(mesh.label)].append(Template(mesh))
        if not any(self.templates):
            raise InputError(
                f"the classes do not match: the CAD files ({meshes[0].model}, ...) are of "
                f"{', '.join(sorted({mesh.label for mesh in meshes}))}, "
                f"but the detector knows {', '.join(classes)}"
            )
        if not is_cached(refine_roughly):
            log.info("The pose fitter is compiled when it first runs, which takes about a minute, once")
        if bare := [name for name, own in zip(classes, self.templates, strict=True) if not own]:
            log.info("These classes have no mesh, and get no poses: %s", ", ".join(bare))

    def __call__(
        self, rgb: np.ndarray, z: np.ndarray, camera: Camera, proposals: Sequence[Proposal]
    ) -> tuple[list[Detection], list[Proposal]]:
        """The parts that got a pose, and the other proposals with their new scores."""
        frame = Observation(
            np.ascontiguousarray(rgb), z.astype(np.float32, copy=False), camera, np.zeros(z.shape, np.uint8)
        )
        placed: list[_Placed] = []
        left = [one for one in proposals if not self._is_fitted(one)]
        for wave in _waves([one for one in proposals if self._is_fitted(one)]):
            unclaimed = [one for one in wave if _taken_share(frame, one) <= _TAKEN_SHARE]
            fit, threads = partial(self._fit, frame), min(self._threads, len(unclaimed))
            results = (
                thread_map(fit, unclaimed, threads, ahead=len(wave)) if threads > 1 else map(fit, unclaimed)
            )
            for result in list(results):
                if isinstance(result, Proposal):
                    left.append(result)
                else:
                    placed = _admit(result, placed, frame)
        for part in placed:
            frame.taken[part.painted.window] |= part.explained
        left = [one for one in left if _taken_share(frame, one) <= _TAKEN_SHARE]
        return self._reports(frame, placed), left

    def _is_fitted(self, proposal: Proposal) -> bool:
        return proposal.score >= LEAST_SCORE and bool(self.templates[proposal.class_index])

    def _fit(self, frame: Observation, proposal: Proposal) -> _Placed | Proposal:
        fit = fit_detection(frame, proposal, self._options(proposal))
        if fit is None:
            return proposal
        proposal = proposal._replace(score=rescored(proposal.score, fit.verdict.log_odds))
        return (_place(frame, proposal, fit) if fit.verdict.posed else None) or proposal

    def _options(self, proposal: Proposal) -> list[Option]:
        """The meshes that it may be, each with the network's opinion of its class."""
        own = self.templates[proposal.class_index]
        options, tried = [Option(template, 0.0) for template in own], 1
        shares = proposal.class_scores / proposal.class_scores[proposal.class_index]
        for index in np.argsort(-shares)[: 2 * _CLASSES_TRIED]:
            rivals = [
                Option(template, _PRIOR_GAIN * float(np.log(shares[index])))
                for template in self.templates[index]
                if index != proposal.class_index
                and tried < _CLASSES_TRIED
                and shares[index] >= (_TWIN_SHARE if _like_in_size(template, own) else _RIVAL_SHARE)
                and not any(one.template.same_shape(template) for one in options)
            ]
            options, tried = options + rivals, tried + bool(rivals)
        return options

    def _reports(self, frame: Observation, placed: list[_Placed]) -> list[Detection]:
        nearest = np.full(frame.z.shape, np.inf, np.float32)
        for part in placed:
            window = nearest[part.painted.window]
            np.minimum(window, part.painted.z, out=window, where=part.visible)
        reports = []
        for part in placed:
            fit, painted, mesh = part.fit, part.painted, part.fit.template.mesh
            visible = part.visible & (painted.z <= nearest[painted.window])
            if not visible.any():
                continue
            mask = encode_window(visible, painted.window, frame.z.shape)
            cad_to_camera = fit.mesh_to_camera @ RigidTransform(np.eye(3), -fit.template.centre_mm)
            R, t = cad_to_camera.rotation.ravel().tolist(), cad_to_camera.translation.tolist()
            fitted = FittedPose(
                Pose(mesh.model, mesh.to_mm, R, t),
                fit.verdict.fit,
                np.count_nonzero(visible) / np.count_nonzero(painted.z),
                suction_spot(painted, visible, fit.template.solid.normals, fit.mesh_to_camera),
                painted.cut_off,
            )
            position = point_on(painted.z, painted.rays, visible)
            reports.append(
                Detection(
                    mask_box(mask),
                    part.proposal.score,
                    self.classes.index(mesh.label),
                    mask,
                    position,
                    fitted,
                )
            )
        return reports


def _waves(proposals: Sequence[Proposal]) -> list[list[Proposal]]:
    """Groups that can each be fitted at once: a proposal waits only for the better ones that it overlaps."""
    boxes = np.array([one.box_xyxy for one in proposals])
    touching, turns = overlaps(boxes, boxes) > 0, np.zeros(len(boxes), int)
    for at in range(len(boxes)):
        turns[at] = 1 + turns[:at][touching[at, :at]].max(initial=0)
    return [list(compress(proposals, turns == turn)) for turn in np.unique(turns)]


def _like_in_size(template: Template, others: Sequence[Template]) -> bool:
    """In length and width, which are all that a picture may show."""
    ratios = (
        np.sort(template.extents_mm)[1:] / np.maximum(np.sort(one.extents_mm)[1:], 1e-9) for one in others
    )
    return any(ratio.min() > 1 / _TWIN_SIZE and ratio.max() < _TWIN_SIZE for ratio in ratios)


def _place(frame: Observation, proposal: Proposal, fit: Fit) -> _Placed | None:
    painted = paint(fit.template, fit.mesh_to_camera, frame.camera)
    if painted is None:
        return None
    seen, likely = frame.z[painted.window], proposal.likelihood(painted.window)
    # The sensor's depth spills over edges, so near the mask only something well in front hides the part.
    hidden = (seen > 0) & (seen < painted.z - fit.tolerance_mm * (1.5 + 6 * likely))
    visible = (painted.z > 0) & ~hidden
    touching = np.where(seen > 0, np.abs(seen - painted.z) < 1.5 * fit.tolerance_mm, likely > 0.5)
    return _Placed(proposal, fit, painted, visible, visible & touching)


def _admit(part: _Placed, placed: list[_Placed], frame: Observation) -> list[_Placed]:
    """`placed` and this part, unless it repeats one. It replaces a doubtful one that fits worse."""
    fit, same = part.fit.verdict.fit, [_same_place(part, other) for other in placed]
    if any(other.fit.verdict.fit >= min(fit, _CONFIRMED_FIT) for other in compress(placed, same)):
        return placed
    if fit >= _CONFIRMED_FIT:
        frame.taken[part.painted.window] |= part.explained
    return [*(other for other, repeated in zip(placed, same, strict=True) if not repeated), part]


def _taken_share(frame: Observation, proposal: Proposal) -> float:
    taken = frame.taken[proposal.window]
    if not taken.any():
        return 0.0
    likely = proposal.likelihood(proposal.window)
    return float((likely * taken).sum() / max(likely.sum(), 1e-6))


def _same_place(part: _Placed, other: _Placed) -> bool:
    """Whether most of what shows of `part` is also the surface of `other`."""
    a, b = part.painted, other.painted
    shared = [(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a.window, b.window, strict=True)]
    if any(start >= stop for start, stop in shared):
        return False
    in_a, in_b = (
        tuple(
            slice(start - own.start, stop - own.start)
            for (start, stop), own in zip(shared, one.window, strict=True)
        )
        for one in (a, b)
    )
    both = (
        part.visible[in_a]
        & other.visible[in_b]
        & (np.abs(a.z[in_a] - b.z[in_b]) < 1.5 * part.fit.tolerance_mm)
    )
    return bool(both.sum() > 0.4 * part.visible.sum())
