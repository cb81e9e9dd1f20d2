"""Fitting one detection: search, refine the best, and verify them, among all the meshes that it may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.patch import Frame, Patch, cut_patch
from rgbd_data.detector.pose.refine import refine
from rgbd_data.detector.pose.search import search
from rgbd_data.detector.pose.templates import Template, Views
from rgbd_data.detector.pose.verify import Agreement, agreement, edge_support
from rgbd_data.detector.pose.views import kernel, view_from
from rgbd_data.geometry.rigid import RigidTransform

_ROUGH, _FINE, _FINAL = 24, 6, 2  # poses that reach each stage of refinement
_ROUGH_STEPS, _FINE_STEPS, _FINAL_STEPS = (
    np.array(steps) for steps in ([3, 2.5, 2, 1.5, 1.2, 1.0], [1.6, 1.4, 1.2, 1.0], [1.2, 1, 1, 0.8])
)
_ROUGH_POINTS = 80
_SAME_TURN = math.radians(18)
_EDGE_GAIN, _CREASE_GAIN, _SUNK_LOSS = 0.6, 0.2, 0.4


@dataclass
class Fit:
    template: Template
    pose: np.ndarray  # (3, 4), from the mesh to the patch's camera, and in the end to the frame's
    prior: float  # added to the score, for the network's opinion of its class
    score: float = 0.0
    agreement: Agreement = Agreement(0, 0, 0, 0, 0, 0)
    edges: float = 0.0
    margin: float = 1.0  # of its score over the best pose that looks different
    tolerance_mm: float = 0.0
    extra: tuple = ()

    @property
    def quality(self) -> float:
        return float(np.clip((self.score - self.prior) / 1.4, 0, 1))

    @property
    def refuted(self) -> bool:
        return False

    @property
    def mesh_to_camera(self) -> RigidTransform:
        return RigidTransform(self.pose[:, :3], self.pose[:, 3])


def fit_detection(frame: Frame, proposal: Proposal, options: Sequence[tuple[Template, float]]) -> Fit | None:
    """The best pose of any of the `options`, each with its prior. None where the object has no depth."""
    cut = cut_patch(frame, proposal, options[0][0].solid.radius_mm)
    if cut is None:
        return None
    patch, axes = cut
    searches = [search(patch, template.views, template.solid.radius_mm) for template, _ in options]
    bests = np.array([found[0].max() + prior for found, (_, prior) in zip(searches, options, strict=True)])
    shares = np.exp((bests - bests.max()) / 0.15)
    fits = []
    for (template, prior), found, share in zip(options, searches, shares / shares.sum(), strict=True):
        if count := round(_ROUGH * share**0.6):
            shape = template.views, template.turns, template.corners, template.solid.radius_mm
            scores, poses = _refine_roughly(patch, *found, count, *shape)
            fits += [
                Fit(template, pose, prior, score + prior) for score, pose in zip(scores, poses, strict=True)
            ]
    for count, steps, side in ((_FINE, _FINE_STEPS, 72), (_FINAL, _FINAL_STEPS, 112)):
        fits = _best(fits)[:count]
        for fit in fits:
            _refine_finely(patch, fit, steps, side)
    best, *others = _best(fits)
    best.margin = best.score - others[0].score if others else 1.0
    best.pose, best.tolerance_mm = axes @ best.pose, patch.tolerance_mm
    return best


def _best(fits: list[Fit]) -> list[Fit]:
    """Best first, less those that repeat a better one."""
    kept: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: -fit.score):
        shape = fit.template.turns, fit.template.solid.radius_mm
        if not any(one.template is fit.template and _same(one.pose, fit.pose, *shape, 0.5) for one in kept):
            kept.append(fit)
    return kept


def _refine_finely(patch: Patch, fit: Fit, steps: np.ndarray, side: int) -> None:
    solid, pose = fit.template.solid, fit.pose
    view = view_from(solid, -pose[:, 3] @ pose[:, :3], side, 4 * side, side)
    refine(
        patch,
        pose,
        view.surface[: 2 * side],
        view.outline,
        view.creases[: side // 2],
        solid.radius_mm,
        steps,
        True,
    )
    fit.agreement = agreement(patch, pose, view.surface, view.area_mm2, fit.template.corners)
    fit.edges, creases = edge_support(patch, pose, view)
    crease_share = min(view.creases_mm / max(view.outline_mm, 1e-9), 1)
    fit.extra = creases, crease_share
    fit.score = fit.prior + fit.agreement.explained - _SUNK_LOSS * fit.agreement.sunk
    fit.score += _EDGE_GAIN * fit.edges + _CREASE_GAIN * crease_share * (creases - 0.4)


@kernel
def _refine_roughly(
    patch: Patch,
    scores: np.ndarray,
    view_of: np.ndarray,
    poses: np.ndarray,
    count: int,
    views: Views,
    turns: np.ndarray,
    corners: np.ndarray,
    radius_mm: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and the poses of the best few, after `count` different ones have been refined."""
    chosen, refined = np.empty(count, np.int64), 0
    for at in np.argsort(-scores):
        new = refined < count
        for other in chosen[:refined]:
            new = new and not _same(poses[at], poses[other], turns, radius_mm, 1.0)
        if new:
            chosen[refined], refined = at, refined + 1
    poses, scores = poses[chosen[:refined]], np.empty(refined)
    for at in range(refined):
        view = view_of[chosen[at]]
        surface, outline = views.surface[view], views.outline[view]
        refine(
            patch, poses[at], surface[:_ROUGH_POINTS], outline, outline[:0], radius_mm, _ROUGH_STEPS, False
        )
        found = agreement(patch, poses[at], surface, views.area_mm2[view], corners)
        scores[at] = found.explained - _SUNK_LOSS * found.sunk
    best = np.argsort(-scores)[: 2 * _FINE]
    return scores[best], poses[best]


@kernel
def _same(a: np.ndarray, b: np.ndarray, turns: np.ndarray, radius_mm: float, reach: float) -> bool:
    """Whether two poses of a part would be refined to one."""
    if (a[0, 3] - b[0, 3]) ** 2 + (a[1, 3] - b[1, 3]) ** 2 + (a[2, 3] - b[2, 3]) ** 2 > (
        0.3 * reach * radius_mm
    ) ** 2:
        return False
    least = 1 + 2 * math.cos(reach * _SAME_TURN)
    for turn in turns:
        trace = 0.0
        for i in range(3):
            for j in range(3):
                trace += turn[i, j] * (a[0, i] * b[0, j] + a[1, i] * b[1, j] + a[2, i] * b[2, j])
        if trace > least:
            return True
    return False
