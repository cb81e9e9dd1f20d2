"""Weighing the evidence for a pose: against other poses, and on its own.

The weights are rounded from logistic fits to real frames and to generated heaps, which `docs/poses.md` lists.
"""

import math
from typing import NamedTuple

import numpy as np

from rgbd_data.detector.pose.kernels.patch import Patch
from rgbd_data.detector.pose.kernels.verify import Agreement, EdgeSupport
from rgbd_data.detector.pose.templates import Template

# What each cue adds to the log odds that the pose is right, and that the part is there in some pose.
_WEIGHTS = {
    "constant": (-14.2, -10.1),
    "explained": (1.6, 1.8),
    "depth": (4.0, 1.4),
    "covered": (1.7, 1.2),
    "shown": (2.6, 2.9),
    "sunk": (-3.7, -3.0),
    "roughness": (-0.9, -1.4),
    "outline": (2.3, 6.7),
    "creases on edges": (4.3, 6.8),
    "creases": (-1.5, -1.7),
    "detached": (1.9, 2.0),
    "margin": (1.5, 1.6),
    "blur": (-0.5, 2.0),
    "size": (3.5, 1.0),
    "relief": (0.1, 0.3),
}
_POSED_FIT, _DOUBTFUL_FIT = 0.4, 0.15  # the second is enough for a part that is likely there
_LIKELY_THERE, _NOT_THERE = 0, -1.5
LEAST_SCORE = 0.02  # of a detection that is fitted
_LOG_ODDS_RANGE = -2.5, 2.5  # that the geometry may add to the network's
_THIN_PX = 3, 8  # the least width that sharp depth shows, and that blurred depth does
_LEAST_READINGS, _FAINT_OUTLINE = 0.15, 0.3
_LEAST_RELIEF, _THICK = 0.4, 2  # tolerances


class Verdict(NamedTuple):
    posed: bool
    fit: float
    log_odds: float  # to add to the network's: above 0 if confirmed, below if refuted, 0 if depth cannot tell


def ranking(depth: Agreement, edges: EdgeSupport) -> float:
    """A score that orders one detection's poses."""
    surface = depth.explained + 0.4 * depth.covered + 0.1 * depth.shown - 0.22 * depth.roughness
    return surface - 0.5 * depth.sunk + 1.2 * edges.outline + 0.5 * edges.crease_share * (edges.creases - 0.1)


def judge(patch: Patch, template: Template, depth: Agreement, edges: EdgeSupport, margin: float) -> Verdict:
    """`margin` is how far the pose's `ranking` is ahead of the best one that looks different."""
    cues = depth._asdict() | {
        "constant": 1,
        "covered": min(depth.covered, 1),
        "outline": edges.outline,
        "creases on edges": edges.creases * edges.crease_share,
        "creases": edges.crease_share,
        "detached": edges.detached,
        "margin": math.log(min(margin, 1) + 0.03),
        "blur": patch.blur,
        "size": math.log(min(template.solid.radius_mm / patch.tolerance_mm, 8)),
        "relief": min(max(patch.relief, 0), 2),
    }
    right, there = (np.array([cues[name] for name in _WEIGHTS]) @ list(_WEIGHTS.values())).tolist()
    fit = 0.5 + 0.5 * math.tanh(right / 2)
    if edges.width_px < np.interp(patch.blur, (0, 1), _THIN_PX) or depth.readings < _LEAST_READINGS:
        return Verdict(False, fit, 0)
    if patch.relief < _LEAST_RELIEF and template.extents_mm.min() > _THICK * patch.tolerance_mm:
        # Depth shows only the support: the part is clear or, if it has no outline either, absent.
        return Verdict(False, fit, _LOG_ODDS_RANGE[0] if edges.outline < _FAINT_OUTLINE else 0)
    if fit >= (_DOUBTFUL_FIT if there > _LIKELY_THERE else _POSED_FIT) and there > _NOT_THERE:
        return Verdict(True, fit, float(np.clip(0.6 * min(there, right), 0, _LOG_ODDS_RANGE[1])))
    against = max(there, _LOG_ODDS_RANGE[0]) * (1 - 0.4 * patch.blur)  # blurred depth fails true parts too
    return Verdict(False, fit, against if there < _NOT_THERE else 0)


def rescored(score: float, log_odds: float) -> float:
    gain = math.exp(log_odds)
    return score * gain / (score * gain + (1 - score))


def worth_fitting(threshold: float) -> float:
    """The least score that a good fit could raise to `threshold`."""
    return rescored(threshold, -_LOG_ODDS_RANGE[1])
