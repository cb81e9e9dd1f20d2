"""Every mesh and texture of a job, packed into the flat arrays that the renderers read."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.raster import FACE_BITS

LEVEL = np.dtype([("first_face", "i4"), ("faces", "i4"), ("closed", "?"), ("error", "f4")], align=True)


class Library(NamedTuple):
    positions: np.ndarray  # (V, 3) float32
    attributes: np.ndarray  # (V, 8) float32: normal, sRGB colour from 0 to 1, uv
    faces: np.ndarray  # (F, 3) uint32
    levels: np.ndarray  # (shapes, most levels) LEVEL, finest first; the coarsest is repeated to fill a row
    radii: np.ndarray  # (shapes,) of a sphere about the origin that holds the shape
    texels: np.ndarray  # uint32, 0x00BBGGRR; mip level k of a texture of n texels starts at 2n - (2n >> k)
    textures: np.ndarray  # (textures, 3) int32: first texel, log2 width, log2 height


def build_library(shapes: Sequence[Sequence[Mesh]], textures: Sequence[np.ndarray]) -> Library:
    """Pack `shapes`, each a list of levels of detail, and `textures`, whose sides are powers of two."""
    shapes = [[mesh for mesh in levels if len(mesh.faces) < 1 << FACE_BITS] for levels in shapes]
    table = np.zeros((len(shapes), max(map(len, shapes))), LEVEL)
    faces, face_count, vertex_count = [], 0, 0
    for shape, levels in enumerate(shapes):
        for level, mesh in enumerate(levels):
            table[shape, level:] = (face_count, len(mesh.faces), mesh.closed, mesh.error_mm)
            faces.append(mesh.faces + vertex_count)
            face_count += len(mesh.faces)
            vertex_count += len(mesh.vertices)
    meshes = [mesh for levels in shapes for mesh in levels]
    chains = [_mip_chain(texture) for texture in textures]
    starts = np.cumsum([0, *map(len, chains)])
    return Library(
        positions=np.concatenate([mesh.vertices for mesh in meshes], dtype=np.float32),
        attributes=np.concatenate(
            [np.hstack([mesh.normals, mesh.colours / np.float32(255), mesh.uv]) for mesh in meshes],
            dtype=np.float32,
        ),
        faces=np.concatenate(faces).astype(np.uint32),
        levels=table,
        radii=np.array([np.linalg.norm(levels[0].vertices, axis=1).max() for levels in shapes], np.float64),
        texels=np.concatenate(chains),
        textures=np.array(
            [(start, *np.log2(t.shape[1::-1])) for start, t in zip(starts, textures, strict=False)], np.int32
        ),
    )


def _mip_chain(texture: np.ndarray) -> np.ndarray:
    height, width = texture.shape[:2]
    chain = np.zeros(2 * width * height, np.uint32)
    picture = cv2.cvtColor(texture, cv2.COLOR_RGB2RGBA)
    for level in range(min(width, height).bit_length()):
        picture = cv2.resize(picture, (width >> level, height >> level), interpolation=cv2.INTER_AREA)
        start = len(chain) - (len(chain) >> level)
        chain[start : start + picture.size // 4] = picture.view(np.uint32).ravel() & 0xFFFFFF
    return chain
