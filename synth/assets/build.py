"""Packing a job's parts, with the built-in shapes and textures, into one library."""

from collections.abc import Sequence

from rgbd_data.synth.assets.library import Library, build_library
from rgbd_data.synth.assets.parts import PartAsset
from rgbd_data.synth.assets.shapes import build_shapes
from rgbd_data.synth.assets.textures import PATTERNS, build_patterns
from rgbd_data.synth.assets.twins import with_twin_colours
from rgbd_data.synth.cad.part import Part


def build_assets(parts: Sequence[Part]) -> tuple[Library, list[PartAsset]]:
    shapes, textures, assets = build_shapes(), build_patterns(), []
    for part in parts:
        texture = PATTERNS["white"] if part.coloured else None
        if part.texture is not None:
            texture = len(textures)
            textures.append(part.texture)
        assets.append(PartAsset(part, len(shapes), texture))
        shapes.append(part.levels)
    return build_library(shapes, textures), with_twin_colours(assets)
