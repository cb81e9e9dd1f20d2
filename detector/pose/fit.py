"""Fitting one detection: search, refine the best, and verify them, among all the meshes that it may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.kernels.patch import Observation, Patch, cut_patch
from rgbd_data.detector.pose.kernels.refine import refine
from rgbd_data.detector.pose.kernels.rough import refine_roughly, roughly_explained, same_pose
from rgbd_data.detector.pose.kernels.search import climb, try_all
from rgbd_data.detector.pose.kernels.verify import Agreement, EdgeSupport, agreement, edge_support
from rgbd_data.detector.pose.kernels.views import view_from
from rgbd_data.detector.pose.templates import Template
from rgbd_data.detector.pose.verdict import Verdict, judge, ranking
from rgbd_data.geometry.rigid import RigidTransform

# How many poses reach each stage. Meshes share the first two by their best scores so far.
_CLIMBED, _ROUGH = 64, 24
_SHARE_SCORE = 0.25  # a mesh that is behind by this gets 1 / e as many
_CLOSE_SCORE = 0.3  # behind the best, within which a pose may yet win


class _Round(NamedTuple):
    poses: int
    side_px: int  # of the rendering
    looseness: np.ndarray  # of each step


_GLANCE = _Round(2, 56, np.zeros(0))
_FINE = _Round(5, 64, np.array([2.0, 1.6, 1.3, 1.0]))
_FINAL = _Round(2, 112, np.array([1.2, 1, 1, 0.8]))


class Option(NamedTuple):
    template: Template
    prior: float  # added to its poses' scores, for the network's opinion of its class


class Fit(NamedTuple):
    template: Template
    mesh_to_camera: RigidTransform
    verdict: Verdict
    tolerance_mm: float


@dataclass
class _Trial:
    option: Option
    pose: np.ndarray  # (3, 4), from the mesh to the patch's camera
    score: float
    evidence: tuple[Agreement, EdgeSupport] | None = None


def fit_detection(frame: Observation, proposal: Proposal, options: Sequence[Option]) -> Fit | None:
    """The best pose of any of the `options`. None where the object has no depth."""
    cut = cut_patch(frame, proposal, options[0].template.solid.radius_mm)
    if cut is None:
        return None
    patch, axes = cut
    trials = _refined(patch, _distinct(_search(patch, options), _FINE.poses), _FINE)
    trials += _refined(patch, _look_alikes(patch, trials, options), _FINE)
    trials = _distinct(trials, len(trials))
    close = [one for one in trials[: _FINAL.poses] if one.score > trials[0].score - _CLOSE_SCORE]
    _refined(patch, close, _FINAL)
    trials = _distinct(trials, 2)
    best, *others = trials
    assert best.evidence
    template, pose = best.option.template, axes @ best.pose
    margin = best.score - others[0].score if others else np.inf
    verdict = judge(patch, template, *best.evidence, margin)
    return Fit(template, RigidTransform(pose[:, :3], pose[:, 3]), verdict, patch.tolerance_mm)


def _search(patch: Patch, options: Sequence[Option]) -> list[_Trial]:
    tables = [try_all(patch, one.template.views, one.template.solid.radius_mm) for one in options]
    bests = np.array([table.max() + one.prior for table, one in zip(tables, options, strict=True)])
    shares = np.exp((bests - bests.max()) / _SHARE_SCORE)
    shares = (shares / shares.sum()) ** 0.75
    counts = np.rint(_ROUGH * shares).astype(int)
    counts[bests.argmax()] = max(counts[bests.argmax()], 1)  # among very many meshes, every share rounds to 0
    trials = []
    for option, table, share, count in zip(options, tables, shares, counts.tolist(), strict=True):
        views, solid = option.template.views, option.template.solid
        if count:
            climbed = min(math.ceil(_CLIMBED * share), table.size)
            starts = np.argpartition(-table, climbed - 1, None)[:climbed]
            scores, view_of, poses = climb(patch, views, solid.radius_mm, starts)
            order = np.argsort(-scores, kind="stable")
            poses = poses[order]
            chosen, scores = refine_roughly(patch, view_of[order], poses, count, views, solid)
            trials += [
                _Trial(option, poses[at], score + option.prior)
                for at, score in zip(chosen, scores, strict=True)
            ]
    return trials


def _distinct(trials: list[_Trial], count: int) -> list[_Trial]:
    """The best `count`, less those that repeat a better one."""
    kept: list[_Trial] = []
    for trial in sorted(trials, key=lambda one: -one.score):
        if len(kept) < count and not _repeats(trial, kept):
            kept.append(trial)
    return kept


def _repeats(trial: _Trial, others: list[_Trial]) -> bool:
    solid = trial.option.template.solid
    return any(one.option is trial.option and same_pose(one.pose, trial.pose, solid, 0.5) for one in others)


def _look_alikes(patch: Patch, trials: list[_Trial], options: Sequence[Option]) -> list[_Trial]:
    """The best pose turned over, or given to a twin. They may differ by less than the search sees."""

    def explained(trial: _Trial) -> float:
        return roughly_explained(patch, trial.pose, trial.option.template.views, trial.option.template.solid)

    best, turned, least = trials[0], [], explained(trials[0]) - _CLOSE_SCORE
    for option in options:
        for turn in best.option.template.look_alike_turns(option.template):
            trial = _Trial(option, np.column_stack([best.pose[:, :3] @ turn, best.pose[:, 3]]), 0)
            if explained(trial) > least and not _repeats(trial, trials):
                turned.append(trial)
    glanced = _refined(patch, turned, _GLANCE)[: _GLANCE.poses]
    return [one for one in glanced if one.score > best.score - 2 * _CLOSE_SCORE]


def _refined(patch: Patch, trials: list[_Trial], stage: _Round) -> list[_Trial]:
    """Render, refine and score each. Best first."""
    side = stage.side_px
    for trial in trials:
        solid, pose = trial.option.template.solid, trial.pose
        view = view_from(solid, -pose[:, 3] @ pose[:, :3], side, 4 * side, side)
        refine(
            patch,
            pose,
            solid,
            view.surface[: 2 * side],
            view.outline,
            view.creases[: side // 2],
            stage.looseness,
            True,
        )
        trial.evidence = (
            agreement(patch, pose, solid, view.surface, view.area_mm2),
            edge_support(patch, pose, view),
        )
        trial.score = trial.option.prior + ranking(*trial.evidence)
    return sorted(trials, key=lambda one: -one.score)
