"""`synth` against the pyrender baseline, with one setting at a time taken to each of its ends.

    python -m benchmarks.speed.wide [--cell NAME ...] [--backgrounds 10000]

The usual cell has 416 x 416 pictures of five parts, from 20 files of 5,000 faces. Each program starts with no
prepared part or background, and is stopped some seconds after its first picture. The time for 16,000 samples
is that start plus the rest at the rate reached. 10,000 backgrounds take 20 GB of temporary files.
"""

import os
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click
import psutil

from benchmarks.commands import BASELINE, PROGRAM
from benchmarks.inputs import write_frames, write_parts

JOB, MIN_SAMPLES = 16000, 8


@dataclass(frozen=True)
class Cell:
    faces: tuple[int, ...] = (5000,) * 20
    size: str = "416x416"
    parts: int = 5
    frames: bool = False
    ours: tuple[str, ...] = ()  # what the baseline has no match for


USUAL = Cell()
CELLS = {
    "usual": USUAL,
    "256": replace(USUAL, size="256x256"),
    "1920x1080": replace(USUAL, size="1920x1080"),
    "1-part": replace(USUAL, parts=1),
    "50-parts": replace(USUAL, parts=50),
    "50-heaped": replace(USUAL, parts=50, ours=("--placement", "heap")),
    "1-file": replace(USUAL, faces=(5000,)),
    "500-files": replace(USUAL, faces=(5000,) * 500),
    "12-faces": replace(USUAL, faces=(12,) * 20),
    "2M-faces": replace(USUAL, faces=(2_000_000, *(5000,) * 4)),
    "sensor": replace(USUAL, ours=("--sensor", "kinect")),
    "backgrounds": replace(USUAL, frames=True),
}


def start_and_rate(command: list[object], out: Path, seconds: float) -> tuple[float, float]:
    """Seconds until the first depth picture, and pictures a second from a second after that."""
    environment, began = os.environ | {"RGBD_DATA_CACHE": f"{out}-cache"}, time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        run = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)

        def reach(least: int, after: float) -> tuple[float, int]:
            time.sleep(after)
            while (count := sum(1 for _ in out.rglob("*.png"))) < least:
                if run.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read())
                time.sleep(0.05)
            return time.perf_counter() - began, count

        start, _ = reach(1, 0)
        opened, before = reach(1, 1)
        closed, after = reach(before + MIN_SAMPLES, seconds)
        for process in (*run.children(recursive=True), run):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        run.wait()
    return start, (after - before) / (closed - opened)


def measure(cell: Cell, scratch: Path, backgrounds: int, seconds: float) -> list[str]:
    cad = write_parts(scratch / "cad", list(cell.faces))
    both = ["--cad", cad, "--n", 10**6, "--size", cell.size, "--objects", cell.parts]
    both += ["--backgrounds", write_frames(scratch / "frames", backgrounds)] if cell.frames else []
    commands = {
        "ours": [PROGRAM, "synth", "--device", "cpu", *cell.ours],
        "theirs": BASELINE,
    }
    (our_start, ours), (their_start, theirs) = (
        start_and_rate([*command, *both, "--out", scratch / name], scratch / name, seconds)
        for name, command in commands.items()
    )
    whole = (their_start + JOB / theirs) / (our_start + JOB / ours)
    return [
        f"{our_start:.0f} s, {ours:.3g}/s",
        f"{their_start:.0f} s, {theirs:.3g}/s",
        f"{ours / theirs:.1f}",
        f"{whole:.1f}",
    ]


@click.command(help=__doc__)
@click.option("--cell", "names", type=click.Choice(list(CELLS)), multiple=True)
@click.option("--backgrounds", default=10000)
@click.option("--seconds", default=6.0)
def main(names: tuple[str, ...], backgrounds: int, seconds: float) -> None:
    print(
        "| Cell | `synth`: start, rate | pyrender | Ratio of rates | Of times for 16,000 |\n"
        + "|---" * 5
        + "|"
    )
    for name in names or CELLS:
        with tempfile.TemporaryDirectory() as scratch:
            print(
                "",
                name,
                *measure(CELLS[name], Path(scratch), backgrounds, seconds),
                "",
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main()
