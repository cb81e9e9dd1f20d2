"""Finished parts on disk, so that a second run parses and simplifies nothing.

A model's side files are known only once it has been read. So an index, found by the model's hash,
lists them, and the entry is found by the hash of the model and all of those.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from rgbd_data.errors import MALFORMED
from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.symmetries import Symmetries
from rgbd_data.runtime.files import BAD_ARRAY_ERRORS, cache_folder, file_hash, replacing
from rgbd_data.synth.cad.file import CadFile, text_hash
from rgbd_data.synth.cad.part import Part

VERSION = 12  # raise it with any change to what a file loads as
_VERTEX_ARRAYS = ("vertices", "normals", "colours", "uv")
_PART_ARRAYS = ("centre_mm", "extents_mm", "rest_up", "rest_probability", "set_down_probability")
_PART_FACTS = ("to_mm", "unit_source", "coloured", "usual_colour", "material")


class CacheEntry:
    """One CAD file's entry in the cache."""

    def __init__(self, cad: CadFile) -> None:
        self.cad = cad
        self.folder = cache_folder("parts")
        kind = (cad.path.suffix.lower(), cad.is_bop)
        self.key = text_hash(VERSION, file_hash(cad.path), kind, asdict(cad.settings), cad.units)
        self.index = self.folder / f"{text_hash(self.key, str(cad.path.resolve()))}.json"

    def digest(self, references: Sequence[Sequence[str]]) -> str:
        return text_hash(self.key, self.cad.side_hashes(references))

    def mesh_file(self, digest: str) -> Path:
        return self.folder / f"{digest}.ply"

    def read(self) -> tuple[Part, list[str]] | None:
        """The part and its warnings, or None where the entry is absent, stale or damaged."""
        try:
            digest = self.digest(json.loads(self.index.read_bytes()))
            with (self.folder / f"{digest}.npz").open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))  # the archive checks each array's CRC
            facts = json.loads(arrays["facts"].tobytes())
            if file_hash(self.mesh_file(digest)) != facts["mesh_hash"]:
                return None
            part = Part(
                label=self.cad.label,
                model=self.cad.model,
                digest=digest,
                levels=_split_levels(arrays, facts["levels"]),
                texture=arrays["texture"] if facts["textured"] else None,
                symmetries=Symmetries.from_bop(facts["symmetries"]),
                mesh_file=self.mesh_file(digest),
                **{name: arrays[name] for name in _PART_ARRAYS},
                **{name: facts[name] for name in _PART_FACTS},
            )
        except (*MALFORMED, *BAD_ARRAY_ERRORS, OSError, RuntimeError):
            return None
        return part, facts["warnings"]

    def write(self, part: Part, warnings: list[str], references: Sequence[Sequence[str]]) -> None:
        """Store a part whose `mesh_file` is already written."""
        facts = {name: getattr(part, name) for name in _PART_FACTS} | {
            "levels": [(len(m.vertices), len(m.faces), m.error_mm, m.closed) for m in part.levels],
            "textured": part.texture is not None,
            "symmetries": part.symmetries.to_bop(),
            "mesh_hash": file_hash(part.mesh_file),
            "warnings": warnings,
        }
        arrays = {name: getattr(part, name) for name in _PART_ARRAYS}
        for name in (*_VERTEX_ARRAYS, "faces"):
            arrays[name] = np.concatenate([getattr(level, name) for level in part.levels])
        if part.texture is not None:
            arrays["texture"] = part.texture
        with replacing(self.folder / f"{part.digest}.npz") as file:
            np.savez(file, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8), **arrays)
        with replacing(self.index) as file:
            file.write(json.dumps(references).encode())


def _split_levels(arrays: dict[str, np.ndarray], sizes: list[tuple[int, int, float, bool]]) -> list[Mesh]:
    levels, vertex, face = [], 0, 0
    for vertices, faces, error_mm, closed in sizes:
        own = {name: arrays[name][vertex : vertex + vertices] for name in _VERTEX_ARRAYS}
        levels.append(
            Mesh(**own, faces=arrays["faces"][face : face + faces], error_mm=error_mm, closed=closed)
        )
        vertex, face = vertex + vertices, face + faces
    return levels
