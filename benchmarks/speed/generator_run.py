"""The start-up, the steady rate, and the rate and memory in each fifth, of one `rgbd-data synth` run.

python -m benchmarks.speed.generator_run OUT_DIR N --cad models/
"""

import bisect
import itertools
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.commands import PROGRAM
from rgbd_data.dataset.writer import picture_path

_PROGRESS_S = 10
_STALLED_S = 8


class Reading(NamedTuple):
    seconds: float
    samples: int
    resident_bytes: int  # of all processes together


def watch(out: Path, n: int, *options: object, limit_s: float = math.inf) -> str:
    """A run that reaches `limit_s` is ended, and reported as far as it came."""
    command = list(map(str, [PROGRAM, "synth", "--out", out, "--n", n, *options]))
    environment = os.environ | {"TQDM_DISABLE": "1", "PYTHONFAULTHANDLER": "1"}
    started, run = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    readings, step = [Reading(0, 0, 0)], max(n // 500, 1)
    seconds, samples, resident = readings[0]
    running = True
    while running and seconds < limit_s:
        time.sleep(0.05)
        running, before, seconds = run.poll() is None, seconds, time.perf_counter() - started
        while samples < n:
            further = min(samples + step, n) if samples else 1
            if not picture_path(out, "depth", further - 1, ".png").exists():
                break
            samples = further
        if int(seconds) > int(before):
            with suppress(psutil.NoSuchProcess):
                resident = sum(process.memory_info().rss for process in (run, *run.children(recursive=True)))
        if samples > readings[-1].samples:
            readings.append(Reading(seconds, samples, resident))
        if seconds // _PROGRESS_S > before // _PROGRESS_S:
            print(f"  {seconds:.0f} s: {samples:,} samples, {resident / 1e9:.1f} GB", file=sys.stderr)
    if running:
        _end(run, show_stacks=seconds - readings[-1].seconds > _STALLED_S)
        outcome = f"stopped at {samples:,} of {n:,} samples after {seconds:.1f} s"
    elif run.returncode:
        sys.exit(f"synth failed after {samples:,} samples and {seconds:.1f} s")
    else:
        outcome = f"{n:,} samples in {seconds:.1f} s"
    return "; ".join([outcome, *_rates(readings[1:])])


def _rates(readings: list[Reading]) -> list[str]:
    """The steady rate leaves out the first fifth, during which workers are still starting."""
    if not readings:
        return []
    counts = [reading.samples for reading in readings]
    marks = sorted({bisect.bisect_left(counts, counts[-1] * fifth / 5) for fifth in range(6)})
    start = f"the first after {readings[0].seconds:.1f} s"
    if len(marks) < 3:
        return [start]

    def rate(a: int, b: int) -> str:
        return f"{(counts[b] - counts[a]) / (readings[b].seconds - readings[a].seconds):,.0f}"

    fifths = (
        f"{rate(a, b)}/s {max(reading.resident_bytes for reading in readings[a : b + 1]) / 1e9:.2f} GB"
        for a, b in itertools.pairwise(marks)
    )
    return [start, f"steady at {rate(marks[1], marks[-1])} a second", f"by fifths: {', '.join(fifths)}"]


def _end(run: psutil.Popen, show_stacks: bool) -> None:
    """On Linux, an abort makes a Python process print where each of its threads stands."""
    with suppress(psutil.NoSuchProcess):
        run.suspend()  # or it would end the other workers once one has gone
        if show_stacks and sys.platform == "linux":
            for process in (*run.children()[-2:], run):
                print(f"No progress. Process {process.pid} stands at:", file=sys.stderr)
                process.rlimit(psutil.RLIMIT_CORE, (0, 0))
                process.send_signal(signal.SIGABRT)
                process.resume()
                time.sleep(0.5)
        run.kill()  # its workers follow
    run.wait()


if __name__ == "__main__":
    print(watch(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]))
