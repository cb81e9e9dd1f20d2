"""Where a posed part lies, from its mesh: a CAD file's origin may be far from the part."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rgbd_data.audit.findings import Finding
from rgbd_data.sample import Pose, Sample


class Bounds(NamedTuple):
    """The box around a mesh, in its own frame."""

    centre_mm: list[float]
    half_size_mm: list[float]

    def depth_range_mm(self, pose: Pose) -> tuple[float, float]:
        """The posed box lies between these depths."""
        along_z = pose.R[6:]
        centre = pose.t[2] + sum(r * c for r, c in zip(along_z, self.centre_mm, strict=True))
        reach = sum(abs(r) * half for r, half in zip(along_z, self.half_size_mm, strict=True))
        return centre - reach, centre + reach


Parts = Mapping[str, Bounds]


def read_parts(root: Path, samples: Iterable[Sample]) -> tuple[Parts, list[Finding]]:
    """The bounds of each model that a pose names. Training needs no meshes, so a lost one is a warning."""
    parts, findings = {}, []
    for model in sorted({one.pose.model for sample in samples for one in sample.instances if one.pose}):
        path = root / "models" / f"{model}.ply"
        if not path.is_file():
            findings.append(Finding("missing-file", path, "poses name this mesh, but it is gone", "warning"))
        elif bounds := _bounds(path):
            parts[model] = bounds
        else:
            findings.append(Finding("unreadable-file", path, "cannot be read as a PLY mesh", "warning"))
    return parts, findings


def _bounds(path: Path) -> Bounds | None:
    from trimesh.exchange.ply import load_ply

    try:
        with path.open("rb") as file:
            vertices = np.asarray(load_ply(file, skip_materials=True)["vertices"], float)
        low, high = vertices.min(axis=0), vertices.max(axis=0)
    except OSError, ValueError, LookupError, TypeError:
        return None
    return (
        Bounds(((low + high) / 2).tolist(), ((high - low) / 2).tolist())
        if np.isfinite(high - low).all()
        else None
    )
