"""The files of a dataset's `models/` folder: each part's mesh, and one list of their symmetries."""

import json
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from rgbd_data.dataset.records import Record
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import find_files, read_document, replacing

SYMMETRIES_FILE = "models/symmetries.json"


class ModelFile(NamedTuple):
    mesh: Path  # a PLY file in mm
    symmetries: Record | None  # as `Symmetries.to_bop` gives them; None leaves them to be found on reading


def model_path(root: Path, model: str) -> Path:
    """Where a dataset keeps the mesh of a `Pose.model`."""
    name = PureWindowsPath(model)  # takes both kinds of slash
    if name.anchor or ".." in name.parts:
        raise InputError(f"{root}: names the model {model}, which lies outside the dataset")
    return root / "models" / f"{model}.ply"


def stored_symmetries(root: Path) -> dict[str, Record]:
    """By `Pose.model`, for the models that have an entry."""
    path = root / SYMMETRIES_FILE
    stored = read_document(path) if path.exists() else {}
    if not isinstance(stored, dict) or not all(isinstance(entry, dict) for entry in stored.values()):
        raise InputError(f"{path}: must map each model's name to its symmetries")
    return stored


def model_files(root: Path) -> dict[str, ModelFile]:
    """All that a dataset has, by `Pose.model`."""
    folder, stored = root / "models", stored_symmetries(root)
    meshes = find_files(folder, {".ply"}) if folder.is_dir() else []
    names = {mesh.relative_to(folder).with_suffix("").as_posix(): mesh for mesh in meshes}
    return {model: ModelFile(mesh, stored.get(model)) for model, mesh in names.items()}


def copy_models(models: Mapping[str, ModelFile], root: Path) -> None:
    """Give the dataset at `root` the mesh and the symmetries of each `Pose.model`."""
    lines = []
    for model, (mesh, symmetries) in models.items():
        with replacing(model_path(root, model)) as file:
            file.write(mesh.read_bytes())
        if symmetries is not None:
            lines.append(f"{json.dumps(model)}: {json.dumps(symmetries)}")
    if lines:
        with replacing(root / SYMMETRIES_FILE) as file:
            file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())
