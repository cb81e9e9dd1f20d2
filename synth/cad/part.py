"""A CAD file, ready to place and draw. All lengths are millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.symmetries import Symmetries


@dataclass(frozen=True)
class Part:
    """A vertex v of the file, as trimesh loads it, lies at `v * to_mm - centre_mm` in `levels`."""

    label: str
    model: str  # the file's path from the CAD folder, with forward slashes
    digest: str  # hash of all that shaped this part: the file, its textures and its settings
    to_mm: float
    unit_source: str  # for people: "mm (declared)", "m (guessed)"
    centre_mm: np.ndarray  # (3,) float64, the middle of the bounding box
    extents_mm: np.ndarray  # (3,) float64
    levels: list[Mesh]  # the file's own mesh first, then ever coarser ones
    texture: np.ndarray | None  # (H, W, 3) uint8 sRGB; both sides are powers of two, at most 1,024
    coloured: bool  # False for bare CAD, which gets a random colour each time
    usual_colour: Sequence[int] | None  # sRGB: the grey or white that a bare part's file states
    material: str | None  # one of MATERIALS, where `parts.toml` sets it
    rest_up: np.ndarray  # (N, 3) float64: the unit vector that points up in each stable pose
    rest_probability: np.ndarray  # (N,) float64: of each pose, for a part that is dropped
    set_down_probability: np.ndarray  # the same, for a part that a person sets down
    symmetries: Symmetries  # in the frame of `v * to_mm`, as `mesh_file` is
    mesh_file: Path  # cached PLY of `v * to_mm`, with vertex colours, for the dataset's `models/`
