"""Weighing the evidence for a pose: against other poses, and on its own."""

import numpy as np

from rgbd_data.detector.pose.kernels.patch import Patch
from rgbd_data.detector.pose.kernels.verify import Agreement, EdgeSupport

LOG = []


def ranking(depth: Agreement, edges: EdgeSupport) -> float:
    """A score that orders one detection's poses. The weights are rounded from a logistic fit."""
    surface = depth.explained + 0.4 * depth.covered + 0.1 * depth.shown - 0.22 * depth.roughness
    return surface - 0.5 * depth.sunk + 1.2 * edges.outline + 0.5 * edges.crease_share * (edges.creases - 0.1)


def judge(
    patch: Patch, radius_mm: float, depth: Agreement, edges: EdgeSupport, margin: float
) -> tuple[float, bool]:
    LOG.append(
        [
            ranking(depth, edges),
            min(margin, 1),
            *depth,
            *edges,
            patch.blur,
            radius_mm / patch.tolerance_mm,
            patch.relief,
        ]
    )
    return float(np.clip(ranking(depth, edges) / 2.4, 0, 1)), False
