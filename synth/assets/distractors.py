"""Unlabelled things: the clutter of a background, and the distractors that lie among the parts."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from rgbd_data.synth.assets.materials import look_alike_material, random_material
from rgbd_data.synth.assets.parts import PartAsset
from rgbd_data.synth.assets.shapes import GADGETS, LUMPS, ROUND
from rgbd_data.synth.scene import Material

_GADGETS, _LOOK_ALIKES = 0.5, 0.4  # shares of the distractors
_PART_LIKE = ("plastic", "plastic", "metal", "painted", "rubber")


class Prop(NamedTuple):
    shape: str  # a key of SHAPES
    extents: tuple[float, float, float]
    material: Material


def random_prop(rng: Random, size: float) -> Prop:
    """A box, tray, vessel or lump that stands within a circle 1.3 `size` across."""
    kind = rng.random()
    if kind < 0.25:
        extents = (size, size * rng.uniform(0.5, 0.83), size * rng.uniform(0.25, 0.9))
        return Prop("box", extents, random_material(rng, ("cardboard", "cardboard", "label", "wood"), size))
    if kind < 0.45:
        extents = (size, size * rng.uniform(0.25, 0.83), size * rng.uniform(0.1, 0.45))
        return Prop(
            rng.choice(("bevelled", "tray")), extents, random_material(rng, (*_PART_LIKE, "label"), size)
        )
    if kind < 0.85:
        shape = rng.choice(ROUND)
        tallness = {"dish": 0.25, "ball": 0.9, "bottle": 2.2}.get(shape, 1.1) * rng.uniform(0.6, 1.4)
        width = size / max(tallness, 1.1)
        return Prop(
            shape, (width, width, width * tallness), random_material(rng, (*_PART_LIKE, "label"), size)
        )
    extents = (size, size * rng.uniform(0.3, 0.83), size * rng.uniform(0.2, 0.6))
    return Prop(rng.choice(LUMPS), extents, random_material(rng, (*_PART_LIKE, "cloth", "collage"), size))


def random_distractor(rng: Random, size: float, assets: Sequence[PartAsset]) -> Prop:
    """A random unlabelled object. Some take a part's colour, so that colour alone never identifies a part."""
    if rng.random() < _GADGETS:
        extents = (size, size * rng.uniform(0.5, 0.83), size * rng.uniform(0.4, 1.1))
        shape, material = rng.choice(GADGETS), random_material(rng, (*_PART_LIKE, "label"), size)
    else:
        shape, extents, material = random_prop(rng, size)
    if assets and rng.random() < _LOOK_ALIKES:
        material = look_alike_material(rng, rng.choice(assets), size)
    return Prop(shape, extents, material)
