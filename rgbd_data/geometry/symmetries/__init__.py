"""The rigid motions that leave a part looking the same, and how to find them from its mesh."""

import numpy as np

from rgbd_data.geometry.symmetries.group import Symmetries, SymmetryAxis

__all__ = ["Symmetries", "SymmetryAxis", "find_symmetries"]


def find_symmetries(vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None = None) -> Symmetries:
    """The proper rotations that keep a mesh, in mm, and its (V, 3) vertex colours, from 0 to 255."""
    from rgbd_data.geometry.symmetries.search import search_mesh  # a cached part needs no Numba

    return search_mesh(vertices, faces, colours)
