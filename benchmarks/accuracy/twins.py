"""Whether the default recipe tells apart parts that differ only in colour, in size, or by mirroring.

    python -m benchmarks.accuracy.twins [--steps 2000]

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


def write_parts(folder: Path) -> Path:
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
    return folder


def heaped(cad: Path, distance: str) -> tuple[object, ...]:
    """The start of a `synth` command."""
    (camera := cad.parent / "camera.json").write_text(json.dumps(CAMERA))
    return (
        "synth",
        "--cad",
        cad,
        "--units",
        "mm",
        "--camera",
        camera,
        "--distance",
        distance,
        "--placement",
        "heap",
    )


def named_rightly(detector: Detector, test: Dataset, with_depth: bool) -> dict[str, str]:
    names = defaultdict(list)
    for sample in test.samples("train"):
        found = detector(sample.rgb(), sample.depth() if with_depth else None, sample.camera, threshold=0.1)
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
@click.option("--steps", default=2000)
@click.option("--n", default=2000, help="Pictures to train on. A twentieth as many are tested.")
@click.option("--out", type=click.Path(path_type=Path), default="runs/twins")
def main(steps: int, n: int, out: Path) -> None:
    synth = heaped(write_parts(out / "cad"), "250:450")
    rgbd_data(*synth, "--n", n, "--out", out / "train")
    rgbd_data(*synth, "--n", max(n // 20, 3), "--out", out / "test", "--seed", 1, "--sensor", "realsense")
    weights, test = trained(out / "train", out / f"run-{steps}", "--steps", steps), Dataset(out / "test")
    fitting, network = Detector.load(weights), Detector.load(weights, meshes=())
    columns = [
        named_rightly(one, test, depth) for one, depth in ((fitting, True), (network, True), (network, False))
    ]
    print("| Pair | With poses | The network, with depth | Colour alone |\n|---|---|---|---|")
    for kind in PAIRS:
        print(f"| {kind} |", *(f"{column[kind]} |" for column in columns))


if __name__ == "__main__":
    main()
