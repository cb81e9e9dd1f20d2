"""Poses in heaps of 30 machined metal parts, on which no default was chosen.

    python -m benchmarks.accuracy.heaps [--steps 1400]

The six kinds are 42 to 58 mm long, and lie 45 to 65 cm under the camera. The test pictures have another seed
and a depth camera's noise. Parts count if they are at least 70% visible.
"""

from pathlib import Path

import click
import numpy as np
import trimesh
from trimesh.boolean import difference, union

from benchmarks.accuracy.poses import report
from benchmarks.accuracy.twins import heaped
from benchmarks.commands import rgbd_data, trained


def _block(low: tuple[float, ...], high: tuple[float, ...]) -> trimesh.Trimesh:
    return trimesh.creation.box(bounds=[low, high])


def _rod(radius: float, start: tuple[float, ...], end: tuple[float, ...]) -> trimesh.Trimesh:
    return trimesh.creation.cylinder(radius, segment=[start, end], sections=32)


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


@click.command(help=__doc__)
@click.option("--steps", default=1400)
@click.option("--n", default=1000, help="Pictures to train on. A twenty-fifth as many are tested.")
@click.option("--out", type=click.Path(path_type=Path), default="runs/heaps")
def main(steps: int, n: int, out: Path) -> None:
    synth = heaped(write_parts(out / "cad"), "450:650")
    rgbd_data(*synth, "--objects", "20:30", "--n", n, "--out", out / "train")
    test = "--objects", 30, "--n", max(n // 25, 1), "--seed", 1, "--sensor", "realsense"
    rgbd_data(*synth, *test, "--out", out / "test")
    report(trained(out / "train", out / f"run-{steps}", "--steps", steps), out / "test", 0.7)


if __name__ == "__main__":
    main()
