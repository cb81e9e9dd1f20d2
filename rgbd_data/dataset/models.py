"""The parts that a dataset's poses name, as meshes with their symmetries."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rgbd_data.dataset.model_files import SYMMETRIES_FILE, model_files, model_path, stored_symmetries
from rgbd_data.errors import MALFORMED, InputError
from rgbd_data.geometry.symmetries import Symmetries, find_symmetries

_PAIRS_BLOCK = 256


@dataclass(frozen=True, eq=False)
class PartModel:
    """A part in its CAD file's frame, in mm: `Pose.cad_to_camera` takes `vertices` to the camera."""

    vertices: np.ndarray  # (V, 3) float64
    faces: np.ndarray  # (F, 3) int32
    colours: np.ndarray | None  # (V, 3) uint8 sRGB; None, or white, where the file has none
    symmetries: Symmetries

    @cached_property
    def hull(self) -> np.ndarray:
        """(N, 3): vertices that include the corners of the convex hull."""
        from scipy.spatial import ConvexHull

        if len(self.vertices) <= _PAIRS_BLOCK:
            return self.vertices
        # Joggled, as a mesh may be flat.
        return self.vertices[ConvexHull(self.vertices - self.centre_mm, qhull_options="QJ").vertices]

    @cached_property
    def diameter_mm(self) -> float:
        """The largest distance between two vertices."""
        from scipy.spatial.distance import cdist

        blocks = range(0, len(self.hull), _PAIRS_BLOCK)
        return float(max(cdist(self.hull[at : at + _PAIRS_BLOCK], self.hull[at:]).max() for at in blocks))

    @cached_property
    def centre_mm(self) -> np.ndarray:
        """(3,): the middle of the bounding box."""
        return (self.vertices.min(axis=0) + self.vertices.max(axis=0)) / 2


def read_models(dataset_root: str | Path, models: Iterable[str] | None = None) -> dict[str, PartModel]:
    """By `Pose.model`: the `models` named, or all that the dataset has.

    Symmetries that the dataset does not store are found from the mesh.
    """
    root = Path(dataset_root)
    stored, parts = stored_symmetries(root), {}
    for model in dict.fromkeys(model_files(root) if models is None else models):
        mesh = _read_ply(model_path(root, model))
        try:
            symmetries = Symmetries.from_bop(stored[model]) if model in stored else None
        except ValueError as error:
            raise InputError(f"{root / SYMMETRIES_FILE}: {model}: {error}") from error
        parts[model] = PartModel(*mesh, find_symmetries(*mesh) if symmetries is None else symmetries)
    return parts


def _read_ply(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    import trimesh

    if not path.is_file():
        raise InputError(f"{path}: no such file, but poses name this mesh")
    try:
        with path.open("rb") as file:
            mesh = trimesh.load_mesh(file, "ply", process=False, skip_materials=True)
        vertices, faces, look = np.array(mesh.vertices, float), np.array(mesh.faces, np.int32), mesh.visual
        if not len(faces) or faces.min() < 0 or faces.max() >= len(vertices):
            raise ValueError("it has no triangles, or they name vertices that it lacks")
        if not (np.abs(vertices) < 1e30).all() or not np.ptp(vertices, axis=0).any():
            raise ValueError("its vertices are not finite, or all in one place")
        if isinstance(look, trimesh.visual.ColorVisuals) and look.kind:
            return vertices, faces, np.array(look.vertex_colors[:, :3])
        return vertices, faces, None
    except MALFORMED as error:
        raise InputError(f"{path}: cannot be read as a PLY mesh: {error}") from error
