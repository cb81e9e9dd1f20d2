"""Whether the default recipe tells apart parts that differ only in colour, in size, or by mirroring.

    python -m benchmarks.accuracy.twins [--minutes 8]

Four pairs lie heaped in a bin, 25 to 45 cm under the camera. The test pictures have another seed and a depth
camera's noise. A part that is at least 70% visible is named by the best detection that overlaps it by half.
"""

import json
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import trimesh

from benchmarks.commands import rgbd_data, trained
from rgbd_data.boxes import overlaps
from rgbd_data.dataset import Dataset
from rgbd_data.detector.detect import Detector

PAIRS = {
    "colour": ("red", "orange"),
    "size": ("m6", "m8"),
    "mirroring, face up": ("left-plate", "right-plate"),
    "mirroring, any way up": ("left", "right"),
}
CAMERA = {"fx": 900, "fy": 900, "cx": 319.5, "cy": 239.5, "width": 640, "height": 480}
SETTINGS = """
"m?.stl" = {material = "metal"}
"left.stl" = {material = "metal"}
"right.stl" = {material = "metal"}
"*-plate.stl" = {material = "metal", up = "z"}
"red.stl" = {colour = "#c82820"}
"orange.stl" = {colour = "#e07818"}
"""


def write_parts(folder: Path) -> None:
    """The M8 nut is the M6 enlarged, so nothing but its size gives it away."""
    box, cylinder = trimesh.creation.box, trimesh.creation.cylinder
    nut = cylinder(10 / 3**0.5, 5, sections=6).difference(cylinder(2.5, 9))
    knob = cylinder(8, 5).union(box((4, 20, 12)))
    left = trimesh.boolean.union(
        [
            box(bounds=[(0, 0, 0), (26, 6, 6)]),
            box(bounds=[(0, 0, 0), (6, 18, 6)]),
            box(bounds=[(20, 0, 0), (26, 6, 13)]),
        ]
    )
    plate = box(bounds=[(0, 0, 0), (30, 9, 3)]).union(box(bounds=[(0, 0, 0), (7, 20, 3)]))
    parts = {"red": knob, "orange": knob, "m6": nut, "m8": nut.copy().apply_scale(1.3)}
    for suffix, mesh in (("", left), ("-plate", plate)):
        parts |= {f"left{suffix}": mesh, f"right{suffix}": mesh.copy().apply_scale((1, -1, 1))}
    folder.mkdir(parents=True, exist_ok=True)
    for name, mesh in parts.items():
        mesh.export(folder / f"{name}.stl")
    (folder / "parts.toml").write_text(SETTINGS)


def named_rightly(detector: Detector, test: Dataset, with_depth: bool) -> dict[str, str]:
    names = defaultdict(list)
    for sample in test.samples("train"):
        found = detector(sample.rgb(), sample.depth() if with_depth else None, threshold=0.1)
        for part in sample.instances:
            if part.visible_fraction >= 0.7:
                overlapping = overlaps(found.box_xyxy, [part.box_xyxy])[:, 0] >= 0.5
                names[part.label].append(next(iter(np.array(found.labels)[overlapping]), None))
    cells = {}
    for kind, (a, b) in PAIRS.items():
        right, twin = names[a].count(a) + names[b].count(b), names[a].count(b) + names[b].count(a)
        cells[kind] = (
            f"{right / len(names[a] + names[b]):.1%} right, {twin / len(names[a] + names[b]):.1%} as the twin"
        )
    return cells


@click.command(help=__doc__)
@click.option("--minutes", default=8.0)
@click.option("--n", default=4000)
@click.option("--out", type=click.Path(path_type=Path), default="runs/twins")
def main(minutes: float, n: int, out: Path) -> None:
    write_parts(out / "cad")
    (out / "camera.json").write_text(json.dumps(CAMERA))
    synth = (
        "synth",
        "--cad",
        out / "cad",
        "--units",
        "mm",
        "--camera",
        out / "camera.json",
        "--distance",
        "250:450",
    )
    synth += "--placement", "heap"
    rgbd_data(*synth, "--n", n, "--out", out / "train")
    rgbd_data(*synth, "--n", 100, "--out", out / "test", "--seed", 1, "--sensor", "realsense")
    detector = Detector.load(trained(out / "train", out / f"run-{minutes:g}", "--minutes", minutes))
    with_depth, without = (named_rightly(detector, Dataset(out / "test"), given) for given in (True, False))
    print("| Pair | With depth | Colour alone |\n|---|---|---|")
    for kind in PAIRS:
        print(f"| {kind} | {with_depth[kind]} | {without[kind]} |")


if __name__ == "__main__":
    main()
