import runpy
from collections import Counter
from pathlib import Path

import pytest
import trimesh

from rgbd_data.synth.cad import load_parts

MODELS = Path(__file__).parents[3] / "models"
LENGTHS_MM = {
    "brace": (40, 120),
    "clamp": (90, 220),
    "doorstopper": (40, 150),
    "nut": (15, 30),
    "paintbrush": (180, 240),
    "pipe": (70, 320),
    "screwdriver": (80, 240),
}


def test_seven_classes_of_solid_parts_at_true_size():
    parts = load_parts(MODELS)
    assert Counter(part.label for part in parts) == dict.fromkeys(LENGTHS_MM, 3)
    for part in parts:
        shortest, longest = LENGTHS_MM[part.label]
        assert shortest <= part.extents_mm.max() <= longest, part.model
        assert part.levels[0].closed, part.model
        assert part.coloured == part.model.endswith(".ply")


def test_the_script_builds_the_files_that_are_shipped(tmp_path):
    pytest.importorskip("manifold3d")
    runpy.run_path(str(MODELS / "build.py"))["build"](tmp_path)
    built = sorted(path.relative_to(tmp_path) for path in tmp_path.glob("*/*"))
    assert built == sorted(path.relative_to(MODELS) for path in MODELS.glob("*/*.[sp][tl][ly]"))
    for name in built:
        assert trimesh.load_mesh(tmp_path / name).volume == pytest.approx(
            trimesh.load_mesh(MODELS / name).volume, 1e-3
        )
