"""Merging a file's submeshes, each with its own material, into one mesh with one texture."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

TEXTURE_SIDE = 1024
_UNPAINTED = (180, 180, 180)  # for a submesh with no colour, in a model whose other submeshes have one
# What SolidWorks (also misread as linear), Onshape and OpenSCAD give a part that nobody coloured.
_PROGRAM_DEFAULTS = np.array([(202, 209, 238), (230, 234, 247), (157, 207, 237), (249, 215, 44)])
_DARKEST_DEFAULT_GREY = 100


@dataclass(frozen=True)
class Submesh:
    """Triangles that share a material, in the file's units and frame."""

    vertices: np.ndarray  # (V, 3) float64
    faces: np.ndarray  # (F, 3)
    colours: np.ndarray | None = None  # (V, 3) or (3,) uint8 sRGB
    uv: np.ndarray | None = None  # (V, 2), from the top left; given with `texture`
    texture: np.ndarray | None = None  # (H, W, 3) uint8 sRGB; submeshes that share one hold the same object


@dataclass(frozen=True)
class ColouredMesh:
    vertices: np.ndarray
    faces: np.ndarray
    colours: np.ndarray | None = None
    uv: np.ndarray | None = None
    texture: np.ndarray | None = None
    usual_colour: tuple[int, ...] | None = None  # of a mesh with no `colours`; see `Part`

    @property
    def coloured(self) -> bool:
        return self.colours is not None


def merge_submeshes(
    submeshes: list[Submesh], paint: tuple[int, ...] | None, incomplete: bool
) -> ColouredMesh:
    """`paint` replaces all colours and textures; `incomplete` says that a material file is missing."""
    starts = np.cumsum([0, *(len(submesh.vertices) for submesh in submeshes)])
    vertices = np.concatenate([submesh.vertices for submesh in submeshes])
    faces = np.concatenate([submesh.faces + start for submesh, start in zip(submeshes, starts, strict=False)])
    if paint:
        return ColouredMesh(vertices, faces, np.full(vertices.shape, paint, np.uint8))
    colours = np.concatenate([_vertex_colours(submesh) for submesh in submeshes])
    if any(submesh.texture is not None for submesh in submeshes):
        return ColouredMesh(vertices, faces, colours, *_one_texture(submeshes))
    palette = colours[faces.ravel()]
    if incomplete and (palette == palette[0]).all():
        return ColouredMesh(vertices, faces)
    if _has_shades(submeshes):
        return ColouredMesh(vertices, faces, colours)
    given = [submesh.colours.reshape(-1, 3)[0] for submesh in submeshes if submesh.colours is not None]
    if not given or (np.abs(_PROGRAM_DEFAULTS - given[0]) <= 2).all(1).any():
        return ColouredMesh(vertices, faces)
    if np.ptp(given[0]) <= 2 and given[0][0] >= _DARKEST_DEFAULT_GREY:  # meant, or some program's default
        return ColouredMesh(vertices, faces, usual_colour=tuple(given[0].tolist()))
    return ColouredMesh(vertices, faces, colours)


def texture_colours(colours: np.ndarray, uv: np.ndarray, texture: np.ndarray | None) -> np.ndarray:
    """Vertex colours times the texel under each vertex."""
    if texture is None:
        return colours
    size = np.array(texture.shape[1::-1])
    column, row = (np.floor(uv * (size - 1e-3)).astype(np.int64) % size).T
    return (colours.astype(np.uint16) * texture[row, column] // 255).astype(np.uint8)


def _vertex_colours(submesh: Submesh) -> np.ndarray:
    plain = _UNPAINTED if submesh.texture is None else (255, 255, 255)
    return np.full(submesh.vertices.shape, plain if submesh.colours is None else submesh.colours, np.uint8)


def _has_shades(submeshes: list[Submesh]) -> bool:
    """Whether the file gives more than one colour, which no program does by default."""
    given = [submesh.colours.reshape(-1, 3) for submesh in submeshes if submesh.colours is not None]
    return any((colours != given[0][0]).any() for colours in given)


def _one_texture(submeshes: list[Submesh]) -> tuple[np.ndarray, np.ndarray]:
    """Texture coordinates for all vertices, and the texture or atlas that they point into."""
    textures = {id(submesh.texture): submesh.texture for submesh in submeshes if submesh.texture is not None}
    owner = np.concatenate([np.full(len(submesh.vertices), id(submesh.texture)) for submesh in submeshes])
    uv = np.concatenate([np.zeros((len(p.vertices), 2)) if p.uv is None else p.uv for p in submeshes])
    uv = np.clip(np.nan_to_num(uv), -1e4, 1e4)
    plain = owner == id(None)
    if len(textures) == 1 and not plain.any():
        (texture,) = textures.values()
        size = [min(TEXTURE_SIDE, 2 ** math.ceil(math.log2(side))) for side in texture.shape[1::-1]]
        return uv, cv2.resize(texture, size, interpolation=cv2.INTER_AREA)

    # A grid of cells, above a white band for the submeshes that have only a colour.
    atlas = np.full((TEXTURE_SIDE, TEXTURE_SIDE, 3), 255, np.uint8)
    columns = math.ceil(math.sqrt(len(textures)))
    rows = math.ceil(len(textures) / columns)
    width, height = TEXTURE_SIDE // columns, (TEXTURE_SIDE * 7 // 8 if plain.any() else TEXTURE_SIDE) // rows
    uv[plain] = 0.5, 15 / 16
    for index, (key, texture) in enumerate(textures.items()):
        left, top = index % columns * width, index // columns * height
        cell, inside = _fill_cell(texture, uv[owner == key], np.array([width, height]))
        atlas[top : top + height, left : left + width] = cell
        uv[owner == key] = (inside + np.array([left, top])) / TEXTURE_SIDE
    return uv, atlas


def _fill_cell(texture: np.ndarray, uv: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The used stretch of a texture, repeats included, and `uv` as pixel positions in it.

    The cell's edge pixels are drawn out into a margin, so that filtering does not mix neighbours.
    """
    margin = int(size.min()) // 32
    inner = size - 2 * margin
    low = uv.min(0)
    span = np.maximum(uv.max(0) - low, 1e-3)
    tile_size = np.clip(np.ceil(inner / span), 1, 2 * TEXTURE_SIDE).astype(int)
    tile = cv2.resize(texture, tile_size.tolist(), interpolation=cv2.INTER_AREA)
    steps = [np.clip(np.arange(size[axis]) - margin, 0, inner[axis] - 1) + 0.5 for axis in (0, 1)]
    column, row = (
        np.floor((low[axis] + steps[axis] / inner[axis] * span[axis]) * tile_size[axis]).astype(int)
        % tile_size[axis]
        for axis in (0, 1)
    )
    return tile[np.ix_(row, column)], margin + (uv - low) / span * inner
