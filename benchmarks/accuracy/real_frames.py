"""From CAD alone to scores on real Kinect frames, by the commands that a user would type.

    python -m benchmarks.accuracy.real_frames DATA                  # the four main runs
    python -m benchmarks.accuracy.real_frames DATA --run ablation

DATA is described in benchmarks/README.md. The real frames are read by `import` and `evaluate` alone. Run it
again after a stop: what is finished is only scored.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import click
import trimesh

from benchmarks.commands import ap_and_ap50, rgbd_data, trained

CAT = "obj_000006"


@dataclass(frozen=True)
class Run:
    parts: str = "lmo"  # or `cat`, or `bare-cat`
    n: int = 16000
    minutes: float = 30
    real_backgrounds: bool = True
    placement: str = "stgan"
    training: tuple[str, ...] = ()


SHORT = Run(minutes=8)
MAIN = {
    "lmo": Run(),
    "lmo-procedural": Run(real_backgrounds=False),
    "cat": Run("cat", 8000, 15),
    "bare-cat": Run("bare-cat", 8000, 15),
}
ABLATION = {
    "default": SHORT,
    "seed-1": replace(SHORT, training=("--seed", "1")),
    "surface": replace(SHORT, placement="surface"),
    "random": replace(SHORT, placement="random"),
    "procedural": replace(SHORT, real_backgrounds=False),
    "colour-only": replace(SHORT, training=("--input", "rgb")),
    "no-weighting": replace(SHORT, training=("--rbf", "none")),
}


def cad(parts: str, bop: Path, out: Path) -> Path:
    if parts == "lmo":
        return bop / "lmo" / "models"
    coloured = bop / "lm" / "models" / f"{CAT}.ply"
    if parts == "cat":
        return coloured
    trimesh.load_mesh(coloured).export(out / f"{CAT}.stl")  # which has no colours
    return out / f"{CAT}.stl"


def generated(run: Run, bop: Path, backgrounds: Path, out: Path) -> Path:
    data = out / f"{run.parts}-{run.placement}-{'frames' if run.real_backgrounds else 'procedural'}"
    rgbd_data(
        *("synth", "--cad", cad(run.parts, bop, out), "--camera", bop / "lmo" / "camera.json"),
        *("--distance", "550:1400", "--n", run.n, "--placement", run.placement, "--out", data),
        *("--backgrounds", backgrounds) * run.real_backgrounds,
    )
    return data


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--run", "names", type=click.Choice([*MAIN, "ablation", *ABLATION]), multiple=True)
@click.option("--out", type=click.Path(path_type=Path), default="runs/real-frames")
@click.option("--share", default=1.0, help="Of the samples and the minutes, to try the script itself.")
def main(data: Path, names: tuple[str, ...], out: Path, share: float) -> None:
    bop, backgrounds = data / "real", data / "scenes"
    lmo, lm = out / "real-lmo", out / "real-lm"
    for source, imported in (("lmo", lmo), ("lm", lm)):
        rgbd_data("import", "bop", bop / source, "--out", imported)
    print("| AP / AP50 | Steps | LM-O | Cat, with depth | Cat, colour alone |\n|---|---|---|---|---|")
    for name in (each for word in names or MAIN for each in (ABLATION if word == "ablation" else [word])):
        run = (MAIN | ABLATION)[name]
        run = replace(run, n=round(run.n * share), minutes=run.minutes * share)
        weights = trained(
            generated(run, bop, backgrounds, out), out / name, "--minutes", run.minutes, *run.training
        )
        occluded = ap_and_ap50(weights, lmo) if run.parts == "lmo" else ""
        cats = (ap_and_ap50(weights, lm, "--input", input, only=CAT) for input in ("rgbd", "rgb"))
        steps = json.loads(weights.with_name("result.json").read_text())["steps"]
        print("", name, f"{steps:,}", occluded, *cats, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
