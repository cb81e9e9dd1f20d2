"""Whether `synth`, `outdoor build` and `train-detector` outlast kills and bad surroundings. Linux only.

    python -m benchmarks.checks.endurance [--command synth] [--trial kills] [--kills 1]

Whatever a stopped command has written by the time it is finished must equal an unbroken run's, byte for byte.
The surroundings are mounts that only the command sees, made by `unshare`.
"""

import os
import random
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import click

from benchmarks.commands import PROGRAM, rgbd_data
from benchmarks.inputs import OUTDOOR_CLASSES, save_random_dpt_hybrid, write_parts
from rgbd_data.runtime.files import file_hash

TRIALS = ("kills", "surroundings")
KILLS = {"synth": 7, "outdoor": 7, "train": 6}
LINES = {
    "synth": "synth --cad cad --n 1600 --size 192",
    "outdoor": "outdoor build --images voc --class-map classes.toml --any-scene --n 12 --depth ./dpt",
    "train": "train-detector --data few --epochs 12 --size 96 --no-pretrained",
}
SMALL_DISK = "mount -t tmpfs -o size=256k none {out}"
CONTAINER = (
    "mount -t tmpfs -o size=64m none /dev/shm && mount -t tmpfs none /sys/fs/cgroup && "
    "echo 100000 100000 > /sys/fs/cgroup/cpu.max"
)


def start(name: str, out: str, mounts: str = "", afterwards: str = "true") -> subprocess.Popen[str]:
    words = [str(PROGRAM), *LINES[name].split(), "--device", "cpu", "--out", out]
    if mounts:
        Path(out).mkdir()
        script = f"{mounts.format(out=out)} && {shlex.join(words)}; status=$?; {afterwards}; exit $status"
        words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    cache = {"RGBD_DATA_CACHE": f"{out}-cache"} if name == "outdoor" else {}
    return subprocess.Popen(
        words,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | cache,
        process_group=0,
    )


def ending(run: subprocess.Popen[str]) -> str:
    said = run.communicate()[1]
    if "Traceback" in said or run.returncode not in (0, 1):
        sys.exit(said)
    return said.splitlines()[-1] if run.returncode else "works"


def contents(out: str) -> dict[Path, str | None]:
    """A training run's other files hold times."""
    files = [path for path in Path(out).rglob("*") if path.is_file()]
    timed = Path(out, "result.json").exists()
    return {
        path.relative_to(out): None if timed and path.suffix != ".safetensors" else file_hash(path)
        for path in files
    }


def finish(name: str, out: str) -> None:
    if not Path(out, "result.json").exists() and (end := ending(start(name, out))) != "works":
        sys.exit(end)
    if wrong := contents(out).items() ^ contents(f"{name}-unbroken").items():
        sys.exit(f"{out} differs from an unbroken run in {min(path for path, _ in wrong)}")


def kills(name: str, seconds: float, count: int) -> None:
    rng, killed, number = random.Random(0), 0, 0
    while killed < count:
        run = start(name, f"{name}-{number}")
        with suppress(subprocess.TimeoutExpired):
            run.communicate(timeout=rng.uniform(0.3, 0.9) * seconds)
        if run.poll() is None:
            rng.choice((os.kill, os.killpg))(run.pid, signal.SIGKILL)  # the command alone, or its workers too
            run.communicate()
            killed += 1
        if (
            run.returncode != -signal.SIGKILL
            or killed == count
            or Path(f"{name}-{number}/result.json").exists()
        ):
            finish(name, f"{name}-{number}")
            number += 1
    print(
        f"{name}: {killed} kills in {number} runs; each ended with the bytes of an unbroken one", flush=True
    )


def surroundings(name: str) -> None:
    full = ending(start(name, f"{name}-full", SMALL_DISK, f"cp -a {name}-full {name}-moved"))
    finish(name, f"{name}-moved")
    read_only = ending(start(name, f"{name}-read-only", "mount -t tmpfs -o ro none {out}"))
    both = sorted(map(ending, [start(name, f"{name}-twice") for _ in range(2)]))
    finish(name, f"{name}-twice")
    contained = ending(start(name, f"{name}-contained", CONTAINER))
    print(f"{name}\n  full disk: {full}\n  read-only: {read_only}\n  two at once: {'; '.join(both)}")
    print(f"  a quota of one core, 64 MB of /dev/shm: {contained}", flush=True)


@click.command(help=__doc__)
@click.option("--command", "names", type=click.Choice(list(LINES)), multiple=True, default=list(LINES))
@click.option("--trial", "trials", type=click.Choice(TRIALS), multiple=True, default=TRIALS)
@click.option("--kills", "count", type=int, help="For each command.  [default: 20 in all]")
def main(names: tuple[str, ...], trials: tuple[str, ...], count: int | None) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_parts(Path("cad"), [500] * 3)
        rgbd_data("synth", "--cad", "cad", "--n", 100, "--size", 192, "--out", "few")
        if "outdoor" in names:
            Path("classes.toml").write_text(OUTDOOR_CLASSES)
            save_random_dpt_hybrid(Path("dpt"))
            rgbd_data("export", "voc", "few", "--out", "voc")
        for name in names:
            began = time.perf_counter()
            if (end := ending(start(name, f"{name}-unbroken"))) != "works":
                sys.exit(end)
            if "kills" in trials:
                kills(name, time.perf_counter() - began, count or KILLS[name])
            if "surroundings" in trials:
                surroundings(name)


if __name__ == "__main__":
    main()
