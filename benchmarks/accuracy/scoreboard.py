"""Scores on every real set and on the sample parts, by the user's commands at a fixed number of steps.

    python -m benchmarks.accuracy.scoreboard DATA                          # every row
    python -m benchmarks.accuracy.scoreboard DATA --row sygrid --seed 1

DATA is described in benchmarks/README.md. The real frames are read by `import` and `evaluate` alone. The
table is printed, and saved in --out. A finished run is only scored again, so give each version of the code an
--out of its own.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.accuracy.real_frames import CAT, cad
from benchmarks.commands import SAMPLE_PARTS, ap_and_ap50, rgbd_data, trained

Words = tuple[object, ...]


class ScoredOn(NamedTuple):
    name: str
    made_by: Words  # the command that writes it as a dataset
    options: Words = ()  # for `evaluate`
    only: str | None = None  # the one class that counts
    has_depth: bool = True


class Row(NamedTuple):
    synth: Words
    samples: int
    steps: int
    tests: list[ScoredOn]


def rows(data: Path, out: Path) -> dict[str, Row]:
    real, boxes = data / "real", data / "real/sygrid-boxes"
    lmo = ScoredOn("lmo", ("import", "bop", real / "lmo"))
    cat = ScoredOn("cat", ("import", "bop", real / "lm"), only=CAT)
    sygrid = ScoredOn("sygrid", ("import", "bop", real / "sygrid"))
    sygrid_boxes = ScoredOn("sygrid-boxes", ("import", "coco", boxes, "--depth-dir", boxes / "depth"))
    brno = ScoredOn("brno", ("import", "coco", real / "brno/annotations.json"), has_depth=False)
    unseen = "synth", "--cad", SAMPLE_PARTS, "--n", 300, "--seed", 1000, "--sensor", "realsense"
    parts = ScoredOn("parts", unseen, ("--split", "train"))

    def view(name: str, distance: str, models: Path | None = None) -> Words:
        camera = real / name / "camera.json"
        return "--cad", models or real / name / "models", "--camera", camera, "--distance", distance

    return {
        "lmo": Row((*view("lmo", "550:1400"), "--backgrounds", data / "scenes"), 4000, 2000, [lmo, cat]),
        "cat": Row(view("lmo", "550:1400", cad("bare-cat", real, out)), 2000, 1000, [cat]),
        "sygrid": Row(
            (*view("sygrid", "310:400"), "--placement", "heap"), 2000, 1100, [sygrid, sygrid_boxes]
        ),
        "brno": Row((*view("brno", "800:950"), "--size", "640x480"), 2000, 1000, [brno]),
        "parts": Row(("--cad", SAMPLE_PARTS), 4000, 1500, [parts]),
    }


def measure(name: str, row: Row, seed: int, share: float, out: Path) -> Iterator[str]:
    """Generate, train once, and give a line of the table for each test set."""
    generated, steps = out / f"data-{name}-{seed}", max(round(row.steps * share), 1)
    rgbd_data(
        "synth", *row.synth, "--n", max(round(row.samples * share), 20), "--seed", seed, "--out", generated
    )
    weights = trained(generated, out / f"run-{name}-{seed}", "--steps", steps, "--seed", seed)
    for test in row.tests:
        if not ((dataset := out / f"test-{test.name}") / "dataset.json").exists():
            rgbd_data(*test.made_by, "--out", dataset)
        with_depth, without = (
            ap_and_ap50(weights, dataset, *test.options, "--input", input, only=test.only) if wanted else ""
            for input, wanted in (("rgbd", test.has_depth), ("rgb", True))
        )
        yield f"| `{name}` | {steps:,} | `{test.name}` | {with_depth} | {without} |"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--row", "names", type=click.Choice(["lmo", "cat", "sygrid", "brno", "parts"]), multiple=True)
@click.option("--seed", default=0, help="Of `synth` and of training.")
@click.option("--share", default=1.0, help="Of the samples and the steps.")
@click.option("--out", type=click.Path(path_type=Path), default="runs/scoreboard")
def main(data: Path, names: tuple[str, ...], seed: int, share: float, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    table, began = rows(data, out), time.monotonic()
    lines = ["| Row | Steps | Scored on | AP / AP50 with depth | Without |\n|---|---|---|---|---|"]
    print(lines[0], flush=True)
    for name in names or table:
        for line in measure(name, table[name], seed, share, out):
            lines.append(line)
            print(line, flush=True)
    (out / f"{'-'.join(names) or 'scoreboard'}-{seed}.md").write_text("\n".join([*lines, ""]))
    click.echo(f"{(time.monotonic() - began) / 60:.1f} minutes", err=True)


if __name__ == "__main__":
    main()
