"""Twins: parts of different classes that have one shape, so that only colour can tell them apart."""

import colorsys
import dataclasses
from collections.abc import Sequence

import numpy as np

from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.topology import face_normals
from rgbd_data.synth.assets.parts import Colour, PartAsset
from rgbd_data.synth.scene import Triple

_SHAPE_TOLERANCE = 0.03
_NEUTRAL_SATURATION = 0.2
_SAME_HUE = 35 / 360
_SAME_BRIGHTNESS = 1.6  # a ratio that lighting can bridge


def with_twin_colours(assets: Sequence[PartAsset]) -> list[PartAsset]:
    """The assets, each bare one with the stated colours of its twins."""
    stated = [asset for asset in assets if asset.part.coloured or asset.usual_colour]
    if not stated or all(asset.part.coloured for asset in assets):
        return list(assets)
    shapes = np.array([_proportions(asset.part.levels[0]) for asset in stated])

    def twin_colours(asset: PartAsset) -> tuple[Colour, ...]:
        own = _proportions(asset.part.levels[0])
        alike = np.isclose(shapes, own, rtol=_SHAPE_TOLERANCE, atol=1e-3).all(axis=1)
        twins = (stated[at] for at in np.flatnonzero(alike) if stated[at].part.label != asset.part.label)
        return tuple({twin.usual_colour or tuple(np.median(twin.colours, axis=0)) for twin in twins})

    return [
        asset if asset.part.coloured else dataclasses.replace(asset, twin_colours=twin_colours(asset))
        for asset in assets
    ]


def confusable(colour: Triple, other: Colour) -> bool:
    """Whether a change of light could make `colour` pass for `other`."""
    hue, saturation, value = colorsys.rgb_to_hsv(*colour)
    other_hue, other_saturation, other_value = colorsys.rgb_to_hsv(*other)
    if other_saturation < _NEUTRAL_SATURATION:
        near = other_value / _SAME_BRIGHTNESS <= value <= other_value * _SAME_BRIGHTNESS + 0.2
        return near and saturation < other_saturation + _NEUTRAL_SATURATION
    return saturation > other_saturation / 4 and abs((hue - other_hue + 0.5) % 1 - 0.5) < _SAME_HUE


def _proportions(mesh: Mesh) -> np.ndarray:
    """The surface's three principal deviations over the root of its area.

    No turn, mirroring, scale or finer meshing changes them.
    """
    corners = mesh.vertices[mesh.faces].astype(float)
    areas = face_normals(mesh.vertices.astype(float), mesh.faces)[1]
    midpoints = (corners + np.roll(corners, 1, axis=1)) / 2  # these integrate a quadratic exactly
    covariance = np.cov(midpoints.reshape(-1, 3).T, aweights=np.repeat(areas, 3), ddof=0)
    return np.sqrt(np.abs(np.linalg.eigvalsh(covariance)) / areas.sum())
