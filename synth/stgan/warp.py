"""Homographies as exponentials of sl(3), in coordinates that run from -1 to 1 across a crop."""

import functools

import numpy as np

from rgbd_data.synth.stgan.arrays import Array, grid_sample, namespace

_IDENTITY = np.eye(3, dtype=np.float32)
# A = [[p3, p2, p1], [p6, -p3 - p7, p5], [p4, p8, p7]], with p counted from 1.
_BASIS = np.eye(9, dtype=np.float32)[[2, 1, 0, 6, 5, 3, 8, 7]]
_BASIS[[2, 6], 4] = -1
_SQUARINGS, _TERMS = 3, 7  # exp(A) = exp(A / 8)^8, whose series is exact in float32 for norms up to 4


def homography(p: Array) -> Array:
    """(N, 8) to (N, 3, 3). It maps a point of the warped picture to its source; that of -p is its inverse."""
    xp = namespace(p)
    small = (p @ xp.asarray(_BASIS)).reshape(-1, 3, 3) / 2**_SQUARINGS
    exponential = identity = xp.asarray(_IDENTITY)
    for term in range(_TERMS, 0, -1):
        exponential = identity + small @ exponential / term
    for _ in range(_SQUARINGS):
        exponential = exponential @ exponential
    return exponential


def translation(offset: Array) -> Array:
    """(N, 2) to (N, 3, 3)."""
    identity = namespace(offset).asarray(_IDENTITY)
    return identity + (offset @ identity[:2])[..., None] * identity[2]


def warp(pictures: Array, to_source: Array, side: int) -> Array:
    """(N, C, H, W) to (N, C, side, side)."""
    points = (to_source @ namespace(pictures).asarray(_grid(side))).reshape(-1, 3, side, side)
    w = points[:, 2].clip(min=1e-3)
    return grid_sample(pictures, points[:, 0] / w, points[:, 1] / w)


def motion(to_source: Array) -> tuple[Array, Array, Array]:
    """Where a warp takes the source's centre, (N, 2), and by how much it turns and grows it there."""
    xp = namespace(to_source)
    centre = xp.linalg.cross(to_source[:, 0], to_source[:, 1])  # the one point whose source is (0, 0)
    centre = centre / centre[:, 2:]
    a, b, c, d = to_source[:, :2, :2].reshape(-1, 4).T / (to_source[:, 2] * centre).sum(1)
    return centre[:, :2], xp.arctan2(b - c, a + d), abs(a * d - b * c) ** -0.5


@functools.cache
def _grid(side: int) -> np.ndarray:
    steps = np.linspace(-1, 1, side, dtype=np.float32)
    x, y = np.meshgrid(steps, steps)
    return np.stack([x, y, np.ones_like(x)]).reshape(3, -1)
