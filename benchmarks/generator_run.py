"""Time to the first sample, time in all and peak memory of one `rgbd-data synth` run.

python benchmarks/generator_run.py OUT_DIR --cad models/ --n 16000
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def main(out: str, *options: str) -> None:
    command = [Path(sys.executable).with_name("rgbd-data"), "synth", "--out", out, *options]
    started, first_seconds, peak_bytes = time.perf_counter(), 0.0, 0
    run = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while run.poll() is None:
        if not first_seconds and any(Path(out).glob("depth/*/*.png")):
            first_seconds = time.perf_counter() - started
        with suppress(psutil.NoSuchProcess):
            peak_bytes = max(
                peak_bytes, sum(p.memory_info().rss for p in (run, *run.children(recursive=True)))
            )
        time.sleep(0.2)
    seconds = time.perf_counter() - started
    print(f"first sample {first_seconds:.1f} s, all {seconds:.1f} s, peak memory {peak_bytes / 1e9:.2f} GB")
    sys.exit(run.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
