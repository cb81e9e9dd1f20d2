"""A triangle mesh that is ready to draw."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Mesh:
    """Triangles with one normal, colour and texture coordinate a vertex; vertices are split at creases."""

    vertices: np.ndarray  # (V, 3) float32, relative to the part's `centre_mm`
    normals: np.ndarray  # (V, 3) float32, unit length
    colours: np.ndarray  # (V, 3) uint8 sRGB; multiplies the texture; white where the file has none
    uv: np.ndarray  # (V, 2) float32; (0, 0) is the texture's top left corner, and it repeats
    faces: np.ndarray  # (F, 3) int32
    error_mm: float  # how far this surface may lie from the file's
    closed: bool  # watertight and wound outwards, so that back faces never show
