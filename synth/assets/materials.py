"""Random materials. Colours are sRGB, from 0 to 1."""

import colorsys
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from rgbd_data.sample import MATERIALS
from rgbd_data.synth.assets.parts import Colour, PartAsset
from rgbd_data.synth.assets.textures import PATTERNS
from rgbd_data.synth.assets.twins import confusable
from rgbd_data.synth.scene import Material

Span = tuple[float, float]
Paint = Callable[[Random], Colour]

_OWN_COLOURS = ((1, 0, 0), (0, 1, 0), (0, 0, 1))


def _paint(hue: Span, saturation: Span, value: Span) -> Paint:
    return lambda rng: colorsys.hsv_to_rgb(rng.uniform(*hue), rng.uniform(*saturation), rng.uniform(*value))


def _either(*paints: Paint) -> Paint:
    return lambda rng: rng.choice(paints)(rng)


_GREY = _paint((0, 1), (0, 0.07), (0.4, 0.85))
_PALE = _paint((0, 1), (0, 0.08), (0.8, 0.97))
_DARK = _paint((0, 1), (0, 0.2), (0.1, 0.3))
_BRIGHT = _paint((0, 1), (0.5, 0.95), (0.5, 0.95))
_MUTED = _paint((0, 1), (0.1, 0.5), (0.35, 0.8))
_WORKSHOP = _paint((0.3, 0.64), (0.2, 0.7), (0.35, 0.7))
_TIMBER = _paint((0.055, 0.11), (0.25, 0.6), (0.5, 0.92))
_KRAFT = _paint((0.075, 0.1), (0.35, 0.5), (0.62, 0.82))
_YELLOW = _paint((0.11, 0.15), (0.75, 0.95), (0.8, 0.95))
_STEEL = _paint((0.5, 0.7), (0, 0.07), (0.55, 0.92))
_BRASS = _paint((0.05, 0.13), (0.3, 0.6), (0.65, 0.92))
_ANY = _either(_BRIGHT, _BRIGHT, _MUTED, _GREY, _PALE, _DARK)


class _Gloss(NamedTuple):
    shininess: Span
    specular: Span
    metal: Span = (0, 0)


_MATT = _Gloss((2, 8), (0.005, 0.02))
_SATIN = _Gloss((6, 30), (0.015, 0.04))
_GLOSSY = _Gloss((15, 90), (0.025, 0.06))
_POLISHED = _Gloss((90, 400), (0.03, 0.07))
_SHEET = _Gloss((3, 10), (0.03, 0.05), (0.2, 0.5))
_METAL = _Gloss((6, 60), (0.04, 0.05), (0.5, 1))


class _Finish(NamedTuple):
    pattern: str
    main: Paint
    accent: Paint
    gloss: _Gloss
    repeats: Span = (0.8, 2)  # across the size that the caller names
    second: Paint | None = None  # by default, a darker main colour


_FINISHES = {
    "wood": _Finish("wood", _TIMBER, _DARK, _SATIN, (0.6, 1.4)),
    "planks": _Finish("planks", _TIMBER, _DARK, _SATIN, (0.5, 1.2)),
    "chipboard": _Finish("chipboard", _TIMBER, _DARK, _MATT),
    "concrete": _Finish("concrete", _GREY, _DARK, _MATT, (0.5, 1.3)),
    "epoxy": _Finish("stained", _either(_WORKSHOP, _GREY, _MUTED), _DARK, _SATIN, (0.5, 1.2)),
    "tiles": _Finish("tiles", _either(_GREY, _PALE, _MUTED), _either(_DARK, _GREY), _SATIN, (0.5, 1.5)),
    "terrazzo": _Finish("terrazzo", _either(_GREY, _PALE), _ANY, _SATIN),
    "bricks": _Finish("bricks", _either(_TIMBER, _GREY, _PALE), _GREY, _MATT, (0.5, 1)),
    "steel": _Finish("brushed", _STEEL, _PALE, _SHEET),
    "tread": _Finish("tread", _STEEL, _DARK, _SHEET),
    "perforated": _Finish("perforated", _either(_STEEL, _WORKSHOP, _PALE, _KRAFT), _DARK, _SATIN),
    "worn": _Finish("worn", _either(_WORKSHOP, _GREY, _MUTED, _BRIGHT), _either(_GREY, _TIMBER), _SATIN),
    "laminate": _Finish("mottled", _either(_PALE, _GREY, _MUTED), _DARK, _SATIN),
    "cutting mat": _Finish("grid", _either(_WORKSHOP, _DARK), _PALE, _MATT, (1, 2.5)),
    "ribbed": _Finish("ribbed", _either(_DARK, _WORKSHOP, _GREY), _GREY, _SATIN),
    "cloth": _Finish("weave", _ANY, _DARK, _MATT, (1, 3)),
    "cardboard": _Finish("cardboard", _KRAFT, _PALE, _MATT, (0.7, 1.2)),
    "paper": _Finish("print", _PALE, _DARK, _MATT, (0.7, 1.5), _ANY),
    "label": _Finish("print", _ANY, _ANY, _GLOSSY, (0.3, 0.9), _ANY),
    "collage": _Finish("collage", _ANY, _ANY, _SATIN, (0.3, 1.2), _ANY),
    "hazard": _Finish("hazard", _YELLOW, _DARK, _SATIN),
    "plastic": _Finish("mottled", _ANY, _DARK, _GLOSSY, (0.1, 0.5)),
    "rubber": _Finish("mottled", _either(_DARK, _DARK, _MUTED), _DARK, _MATT, (0.2, 0.8)),
    "painted": _Finish("worn", _either(_BRIGHT, _WORKSHOP, _GREY, _DARK), _STEEL, _GLOSSY, (0.15, 0.5)),
    "metal": _Finish("brushed", _either(_STEEL, _STEEL, _STEEL, _BRASS), _GREY, _METAL, (0.2, 0.8)),
}
_BARE_CAD = ("plastic", "plastic", "metal", "metal", "painted", "rubber")
_USUAL_COLOUR_SHARE = 0.7  # less than all, since many programs save a grey that nobody chose
_COLOUR_TRIES = 200


def random_material(
    rng: Random, finishes: tuple[str, ...], size: float = 1, colour: Colour | None = None
) -> Material:
    """One of the named finishes, in `colour` or one of its own, with its pattern scaled to suit `size`."""
    name = rng.choice(finishes)
    finish = _FINISHES[name]
    main, darker = colour or finish.main(rng), rng.uniform(0.62, 0.9)
    second = finish.second(rng) if finish.second else (main[0] * darker, main[1] * darker, main[2] * darker)
    palette = (main, second, finish.accent(rng))
    repeats = rng.uniform(*finish.repeats) / size
    shift, gloss = rng.random(), _gloss(rng, finish.gloss)
    return Material(palette, PATTERNS[finish.pattern], repeats, shift, *gloss, kind=_kind(name))


def part_material(rng: Random, asset: PartAsset) -> Material:
    """A coloured part keeps its colours. Bare CAD gets a random finish, mostly in the grey that it states."""
    if asset.texture is not None:
        return _textured(rng, asset.part.material, asset.texture)
    finishes = (asset.part.material,) if asset.part.material else _BARE_CAD
    if asset.usual_colour and rng.random() < _USUAL_COLOUR_SHARE:
        return random_material(rng, finishes, asset.size_mm, asset.usual_colour)
    for attempt in range(_COLOUR_TRIES):  # a finish may have no colour of its own that will do
        colour = _ANY(rng) if attempt >= _COLOUR_TRIES // 2 else None
        material = random_material(rng, finishes, asset.size_mm, colour)
        if not any(confusable(material.palette[0], twin) for twin in asset.twin_colours):
            break
    return material


def look_alike_material(rng: Random, asset: PartAsset, size_mm: float) -> Material:
    """A part's finish and nearly its colour, for a distractor."""
    if not asset.part.coloured:
        material = part_material(rng, asset)
        return material._replace(repeats=material.repeats * asset.size_mm / size_mm)
    colour, gain = rng.choice(asset.colours), rng.uniform(0.8, 1.2)
    near = [min(channel * gain * rng.uniform(0.92, 1.08), 1) for channel in colour]
    palette = (near[0], 0, 0), (0, near[1], 0), (0, 0, near[2])
    return _textured(rng, asset.part.material, PATTERNS["white"])._replace(palette=palette)


def _textured(rng: Random, named: str | None, texture: int) -> Material:
    gloss = _FINISHES[named].gloss if named else rng.choice((_MATT, _SATIN, _GLOSSY, _POLISHED))
    return Material(_OWN_COLOURS, texture, 0, 0, *_gloss(rng, gloss), _kind(named))


def _kind(finish: str | None) -> int:
    return MATERIALS.index(finish if finish in MATERIALS else "plastic")


def _gloss(rng: Random, gloss: _Gloss) -> tuple[float, float, float]:
    return rng.uniform(*gloss.shininess), rng.uniform(*gloss.specular), rng.uniform(*gloss.metal)
