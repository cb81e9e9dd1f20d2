"""Time to the first sample and in all, and the rate and memory in each fifth, of one `rgbd-data synth` run.

python -m benchmarks.speed.generator_run OUT_DIR N --cad models/
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.commands import PROGRAM
from rgbd_data.dataset.writer import picture_path


def watch(out: Path, n: int, *options: object) -> str:
    """Memory is the peak of all processes together. The last fifth ends once the annotations are written."""
    marks = [0, *(n * fifth // 5 for fifth in range(1, 5))]
    command = list(map(str, [PROGRAM, "synth", "--out", out, "--n", n, *options]))
    started, times, peaks = time.perf_counter(), [], [0] * (len(marks) + 1)
    run = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"TQDM_DISABLE": "1"})
    while run.poll() is None:
        while len(times) < len(marks) and picture_path(out, "depth", marks[len(times)], ".png").exists():
            times.append(time.perf_counter() - started)
        with suppress(psutil.NoSuchProcess):
            used = sum(process.memory_info().rss for process in (run, *run.children(recursive=True)))
            peaks[len(times)] = max(peaks[len(times)], used)
        time.sleep(0.1)
    if run.returncode:
        sys.exit(run.returncode)
    times.append(time.perf_counter() - started)
    fifths = [
        f"{n / 5 / (b - a):,.0f}/s {peak / 1e9:.2f} GB"
        for a, b, peak in zip(times, times[1:], peaks[1:], strict=False)
    ]
    return (
        f"{n:,} samples in {times[-1]:.1f} s, the first after {times[0]:.1f} s, "
        f"then {n / (times[-1] - times[0]):,.0f} a second; by fifths: {', '.join(fifths)}"
    )


if __name__ == "__main__":
    print(watch(Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]))
