"""Six machined parts, 30 to 60 mm long, on which no default was chosen."""

from pathlib import Path

import numpy as np
import trimesh
from trimesh.boolean import difference, union


def _block(low: tuple[float, ...], high: tuple[float, ...]) -> trimesh.Trimesh:
    return trimesh.creation.box(bounds=[low, high])


def _rod(radius: float, start: tuple[float, ...], end: tuple[float, ...], sides: int = 32) -> trimesh.Trimesh:
    return trimesh.creation.cylinder(radius, segment=[start, end], sections=sides)


def write_parts(folder: Path) -> Path:
    holes = [(15 * np.cos(turn), 15 * np.sin(turn)) for turn in np.arange(4) * np.pi / 2]
    solids_and_cuts = {
        "flange": (
            [_rod(21, (0, 0, 0), (0, 0, 6)), _rod(10, (0, 0, 0), (0, 0, 16))],
            [_rod(6, (0, 0, -1), (0, 0, 17)), *(_rod(3, (x, y, -1), (x, y, 7)) for x, y in holes)],
        ),
        "clevis": (
            [_block((0, -10, -9), (32, 10, 9)), _rod(7, (-16, 0, 0), (1, 0, 0))],
            [_block((10, -5, -10), (33, 5, 10)), _rod(4, (24, -11, 0), (24, 11, 0))],
        ),
        "shaft": (
            [_rod(6, (0, 0, 0), (0, 0, 58)), _rod(11, (0, 0, 8), (0, 0, 26))],
            [],
        ),
        "pillow-block": (
            [_block((-27, -8, 0), (27, 8, 7)), _rod(14, (0, -8, 15), (0, 8, 15))],
            [_rod(8, (0, -9, 15), (0, 9, 15)), *(_rod(3, (x, 0, -1), (x, 0, 8)) for x in (-21, 21))],
        ),
        "angle": (
            [_block((0, 0, 0), (42, 24, 6)), _block((0, 0, 0), (6, 24, 26))],
            [_rod(5, (30, 12, -1), (30, 12, 7)), _block((-1, 8, 16), (7, 16, 27))],
        ),
        "step-clamp": (
            [_block((0, 0, 0), (48, 20, 8)), _block((0, 0, 0), (14, 20, 18))],
            [_block((20, 6, -1), (38, 14, 9))],
        ),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, (solids, cuts) in solids_and_cuts.items():
        whole = union(solids)
        (difference([whole, *cuts]) if cuts else whole).export(folder / f"{name}.stl")
    (folder / "parts.toml").write_text('"*.stl" = {material = "metal"}\n')
    return folder
