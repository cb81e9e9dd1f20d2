"""Samples a second of `rgbd-data synth --objects 5:5` and of the pyrender baseline, files written.

Both run as whole commands, start-up included, for a similar time and after a short run that fills caches.
They take turns, and the best round of each counts, since the speed of a shared machine drifts.

    python -m benchmarks.speed.generator CAD_DIR [CAD_DIR ...]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.commands import BASELINE, PROGRAM

SYNTH = [str(PROGRAM), "synth", "--objects", "5:5"]


def rate(command: list[str], n: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = [word.replace("{n}", str(n)).replace("{out}", str(Path(folder, "set"))) for word in command]
        started = time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return n / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cad", nargs="+")
    parser.add_argument("--n", type=int, default=6000, help="samples of ours; the baseline makes an eighth")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    for cad in arguments.cad:
        ours, baseline = (
            [*start, "--cad", cad, "--n", "{n}", "--out", "{out}"] for start in (SYNTH, BASELINE)
        )
        rate(ours, 8), rate(baseline, 8)
        rounds = [
            (rate(ours, arguments.n), rate(baseline, arguments.n // 8)) for _ in range(arguments.rounds)
        ]
        fast, slow = map(max, zip(*rounds, strict=True))
        print(
            f"{cad}: synth {fast:.0f}/s, pyrender {slow:.1f}/s, {fast / slow:.1f} times as fast", flush=True
        )


if __name__ == "__main__":
    main()
