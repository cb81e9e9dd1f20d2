"""Seconds of each command on a small and a large set: as a program, and as a call in a running Python.

    python -m benchmarks.speed.every_command [--large 2000] [--first 3]

The small set has 20 pictures of 256 px, the large one 640 x 480 pictures with up to 20 parts. A command is
one call into the Python API, so the second figure is that call's. Imports read what the exports wrote.
"""

import contextlib
import io
import shlex
import tempfile
import time
from pathlib import Path

import click

from benchmarks.commands import rgbd_data
from benchmarks.inputs import OUTDOOR_CLASSES, write_parts
from rgbd_data.cli.main import main as program

FORMATS = ("bop", "yolo", "yolo-rgbd", "voc", "labelme")
WEIGHTS = "run/best.safetensors"
LINES = [
    "synth --cad ../cad {options} --out set",
    "check set",
    "view set --out report.html",
    "split set --out split",
    "merge set split --out merged",
    *(f"export {format} set --out {format}" for format in FORMATS),
    *(f"import {format} {format} --out from-{format}" for format in FORMATS),
    "import coco set/annotations --images set --out from-coco",
    "import rgbd set --out from-rgbd",
    "outdoor build --images voc --class-map ../classes.toml --any-scene --depth none --out outdoor",
    "train-detector --data set --minutes 0.1 --no-pretrained --out run",
    f"evaluate --weights {WEIGHTS} --data set",
    f"detect --weights {WEIGHTS} set --out drawn",
    f"export onnx {WEIGHTS}",
]


def in_this_process(*words: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        program(words, standalone_mode=False)


@click.command(help=__doc__)
@click.option("--large", default=2000)
@click.option("--first", type=int, help="Time only so many of the commands.")
def main(large: int, first: int | None) -> None:
    small = "--n 20 --size 256"
    ways = [
        (in_this_process, small),  # fills the caches, and is not shown
        (rgbd_data, small),
        (in_this_process, small),
        (rgbd_data, f"--n {large} --size 640x480 --objects 1:20"),
    ]
    print(f"| Command | Small | Small, from Python | {large:,} pictures |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        write_parts(Path(scratch, "cad"), [5000] * 3)
        Path(scratch, "classes.toml").write_text(OUTDOOR_CLASSES)
        for line in LINES[:first]:
            times = []
            for number, (run, options) in enumerate(ways):
                Path(scratch, str(number)).mkdir(exist_ok=True)
                with contextlib.chdir(Path(scratch, str(number))):
                    started = time.perf_counter()
                    run(*shlex.split(line.format(options=options)))
                    times.append(f"{time.perf_counter() - started:.1f}")
            print("", f"`{line.partition(' --')[0]}`", *times[1:], "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
