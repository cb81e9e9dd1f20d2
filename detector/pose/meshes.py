"""The meshes that poses are fitted to, and the file beside a checkpoint that holds them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from rgbd_data.dataset.models import read_models
from rgbd_data.errors import MALFORMED, InputError
from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.symmetries import Symmetries
from rgbd_data.runtime.files import BAD_ARRAY_ERRORS, replacing
from rgbd_data.sample import Sample

FORMAT = 1
_ERROR_SHARE = 1 / 300  # of a part's size, that its simplified surface may be off by
_FEW_FACES = 1500


@dataclass(frozen=True, eq=False)
class PartMesh:
    """One CAD file's surface in the `cad` frame. `model` and `to_mm` are those of `Pose`."""

    label: str
    model: str
    to_mm: float
    vertices: np.ndarray  # (V, 3) float64
    faces: np.ndarray  # (F, 3) int32
    closed: bool
    symmetries: Symmetries


class CadPart(Protocol):
    """What `synth.cad.load_parts` gives."""

    @property
    def label(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def to_mm(self) -> float: ...
    @property
    def centre_mm(self) -> np.ndarray: ...
    @property
    def levels(self) -> list[Mesh]: ...
    @property
    def symmetries(self) -> Symmetries: ...


def cad_meshes(parts: Iterable[CadPart]) -> list[PartMesh]:
    """The meshes of CAD files: `cad_meshes(load_parts(folder))`."""
    return [
        _part_mesh(one.label, one.model, one.to_mm, one.levels, one.centre_mm, one.symmetries)
        for one in parts
    ]


def _part_mesh(
    label: str,
    model: str,
    to_mm: float,
    levels: Sequence[Mesh],
    centre_mm: np.ndarray,
    symmetries: Symmetries,
) -> PartMesh:
    """With the first level of detail that has few faces, or else the last that is true enough."""
    most_mm = _ERROR_SHARE * np.linalg.norm(np.ptp(levels[0].vertices, axis=0))
    fine = [level for level in levels if level.error_mm <= most_mm]
    mesh = next((level for level in fine if len(level.faces) <= _FEW_FACES), fine[-1])
    return PartMesh(label, model, to_mm, mesh.vertices + centre_mm, mesh.faces, mesh.closed, symmetries)


def dataset_meshes(root: Path, samples: Iterable[Sample]) -> list[PartMesh]:
    """The meshes that the poses of a dataset's `samples` name."""
    from rgbd_data.geometry.simplification.levels import build_levels
    from rgbd_data.geometry.surface import clean_surface, shade

    posed = ((one.label, one.pose) for sample in samples for one in sample.instances if one.pose)
    uses = {(label, pose.model): pose.to_mm for label, pose in posed}
    models, meshes = read_models(root, (model for _, model in uses)), []
    for (label, name), to_mm in sorted(uses.items()):
        model = models[name]
        surface = clean_surface(model.vertices - model.centre_mm, model.faces)
        levels = [shade(surface)] if len(surface.faces) <= _FEW_FACES else build_levels(surface)
        meshes.append(_part_mesh(label, name, to_mm, levels, model.centre_mm, model.symmetries))
    return meshes


def meshes_file(weights: Path) -> Path:
    return weights.with_suffix(".meshes.npz")


def write_meshes(path: Path, meshes: Sequence[PartMesh]) -> None:
    parts = [
        {"label": mesh.label, "model": mesh.model, "to_mm": mesh.to_mm, "closed": bool(mesh.closed)}
        | mesh.symmetries.to_bop()
        for mesh in meshes
    ]
    arrays = {"facts": np.array(json.dumps({"format": FORMAT, "parts": parts}))}
    for number, mesh in enumerate(meshes):
        arrays |= {f"vertices_{number}": mesh.vertices, f"faces_{number}": mesh.faces}
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def read_meshes(path: Path) -> list[PartMesh]:
    meshes = []
    try:
        with np.load(path, allow_pickle=False) as arrays:
            facts = json.loads(str(arrays["facts"]))
            if facts["format"] != FORMAT:
                raise InputError(f"{path}: meshes of format {facts['format']} need a newer rgbd-data")
            for number, part in enumerate(facts["parts"]):
                vertices = arrays[f"vertices_{number}"].astype(float).reshape(-1, 3)
                faces = arrays[f"faces_{number}"].astype(np.int32).reshape(-1, 3)
                if not (0 < np.ptp(vertices[faces], axis=(0, 1)).max() < 1e30 and faces.min() >= 0):
                    raise ValueError("a mesh is empty or not finite")
                names = str(part["label"]), str(part["model"]), float(part["to_mm"])
                meshes.append(
                    PartMesh(*names, vertices, faces, bool(part["closed"]), Symmetries.from_bop(part))
                )
    except (*MALFORMED, *BAD_ARRAY_ERRORS) as error:
        raise InputError(
            f"{path}: is cut short, or is not the meshes that train-detector wrote; give --cad or --no-pose"
        ) from error
    return meshes
