"""Every GPU test and figure, with no network. Each figure is printed as soon as it is measured.

\b
    python -m benchmarks.speed.gpu
    python -m benchmarks.speed.gpu --part default --part paper
    python -m benchmarks.speed.gpu --device cpu --share 0.001 --patience 10    # tries the script itself

The parts are the GPU tests, the default recipe on the GPU and on the cores alone, the depth network alone,
the paper's recipe, training and inference. A part that fails or reaches its time limit does not stop the
others. Each recipe is a whole command with its files written, after a short run that fills the caches.
All networks but ST-GAN have random weights, which cost the same time as trained ones. Needs the `dev` extra,
and 5 GB of temporary files.
"""

import functools
import json
import math
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np

from benchmarks.commands import PROGRAM, SAMPLE_PARTS
from benchmarks.inputs import save_random_dpt_hybrid
from benchmarks.speed.generator_run import watch
from rgbd_data.depth import DepthEstimator
from rgbd_data.runtime.devices import usable_cores
from rgbd_data.runtime.threads import ONE_THREAD

ROOT = Path(__file__).parents[2]
TESTS = "tests/runtime/test_devices.py", "tests/synth", "tests/depth", "tests/detector"
# The seconds that each command of a part may take.
LIMITS_S = {
    "default": 25,
    "cores": 15,
    "network": 40,
    "paper": 60,
    "tests": 120,
    "training": 90,
    "inference": 45,
}
WARM_UP_LIMIT_S = 120
NETWORK_S = 2


class GpuBenchmark:
    """Has a method for each part, which takes its time limit."""

    def __init__(self, scratch: Path, device: str, share: float, patience: float) -> None:
        self.scratch, self.device, self.share, self.patience = scratch, device, share, patience

    def default(self, limit_s: float) -> None:
        self._recipe("Default recipe", self._count(32000), limit_s, self.device)

    def cores(self, limit_s: float) -> None:
        self._recipe("Default recipe on the cores alone", self._count(16000), limit_s, "cpu")

    def network(self, limit_s: float) -> None:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=time_network, args=(self.depth_model(), self.device))
        process.start()
        process.join(limit_s)
        process.kill()
        if process.exitcode != 0:
            sys.exit("the depth network did not finish")

    def paper(self, limit_s: float) -> None:
        n = 6 if self.device == "cpu" else self._count(16000)
        options = "--recipe", "paper", "--depth", self.depth_model()
        self._recipe("Paper's recipe", n, limit_s, self.device, *options)

    def tests(self, limit_s: float) -> None:
        self._run(limit_s, sys.executable, "-m", "pytest", "-v", "--no-header", "-k", "on_a_gpu", *TESTS)

    def training(self, limit_s: float) -> None:
        data, where = self.scratch / "set", ("--device", self.device)
        self.warm_up()
        self._run(limit_s, PROGRAM, "synth", "--cad", SAMPLE_PARTS, "--n", self._count(4000), "--out", data)
        for name, model in (("default", ()), ("paper", ("--model", "paper"))):
            out = self.scratch / f"run-{name}"
            options = "--data", data, "--out", out, "--minutes", self.share / 2, "--no-pretrained"
            self._run(limit_s, PROGRAM, "train-detector", *options, *model, *where)
            result = json.loads((out / "result.json").read_text())
            rate, waiting = result["crops_per_second"], result["waiting_share"]
            print(f"Training the {name} model: {rate:,.0f} crops a second, {waiting:.0%} waiting for data")

    def inference(self, limit_s: float) -> None:
        rounds = math.ceil(30 * self.share)
        self._run(limit_s, sys.executable, "-m", "benchmarks.speed.detector", "inference", "--rounds", rounds)

    def depth_model(self) -> Path:
        folder = self.scratch / "dpt"
        return folder if folder.exists() else save_random_dpt_hybrid(folder)

    def _count(self, n: int) -> int:
        return max(round(n * self.share), 20)

    def warm_up(self) -> None:
        if not (out := self.scratch / "warm-up").exists():
            out.mkdir()
            options, limit_s = (
                ("--cad", SAMPLE_PARTS, "--device", self.device),
                WARM_UP_LIMIT_S * self.patience,
            )
            print(f"Filling the caches: {watch(out, 16, *options, limit_s=limit_s)}")

    def _recipe(self, name: str, n: int, limit_s: float, device: str, *options: object) -> None:
        self.warm_up()
        out, options = Path(tempfile.mkdtemp(dir=self.scratch)), ("--device", device, *options)
        print(f"{name}: {watch(out, n, '--cad', SAMPLE_PARTS, *options, limit_s=limit_s)}")

    def _run(self, limit_s: float, *words: object) -> None:
        subprocess.run(list(map(str, words)), cwd=ROOT, timeout=limit_s, check=True)


def time_network(model: Path, device: str) -> None:
    """One worker's depth model with nothing else to do, which is near the most that the recipe can make."""
    os.environ.update(ONE_THREAD)
    pictures = list(np.random.default_rng(0).integers(0, 256, (16, 416, 416, 3), np.uint8))
    started = time.perf_counter()
    estimate = DepthEstimator(model, device)
    print(f"DPT-hybrid alone: imported and loaded in {time.perf_counter() - started:.1f} s", flush=True)
    for name, least_s in (("the first batch", 0), ("steady", NETWORK_S)):
        started, count = time.perf_counter(), 0
        while not count or time.perf_counter() - started < least_s:
            count += len(estimate(pictures[: estimate.batch_size]))
        seconds = time.perf_counter() - started
        print(
            f"DPT-hybrid alone, {name}: {count} in {seconds:.2f} s, {count / seconds:,.1f} a second",
            flush=True,
        )


@contextmanager
def gpu_load_shown() -> Iterator[None]:
    """Prints how busy the GPUs are every few seconds, which also shows whether another job is using them."""
    if not shutil.which("nvidia-smi"):
        yield
        return
    query = "--query-gpu=name,utilization.gpu,memory.used", "--format=csv,noheader", "--loop=4"
    with subprocess.Popen(["nvidia-smi", *query]) as monitor:
        try:
            yield
        finally:
            monitor.terminate()


def succeeds(name: str, part: Callable[[], object]) -> bool:
    started = time.perf_counter()
    try:
        part()
    except (SystemExit, subprocess.SubprocessError) as error:
        print(f"Part {name} failed after {time.perf_counter() - started:.0f} s: {error}")
        return False
    return True


@click.command(help=__doc__)
@click.option(
    "--part", "parts", type=click.Choice(list(LIMITS_S)), multiple=True, help="In order; default: all."
)
@click.option("--device", type=click.Choice(["cuda", "cpu"]), default="cuda")
@click.option("--share", default=1.0, help="Of the samples and of the training time.")
@click.option("--patience", default=1.0, help="Multiplies the time limits.")
def main(parts: tuple[str, ...], device: str, share: float, patience: float) -> None:
    sys.stdout.reconfigure(line_buffering=True)
    os.environ.update({"PYTHONUNBUFFERED": "1"} | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}))
    print(f"{usable_cores()} cores, PyTorch {version('torch')}")
    parts = parts or tuple(LIMITS_S)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, gpu_load_shown():
        benchmark = GpuBenchmark(Path(folder), device, share, patience)
        if {"network", "paper"} & set(parts):
            with ThreadPoolExecutor() as pool:  # neither is a figure, so they may share the time
                pool.submit(benchmark.depth_model)
                succeeds("warm-up", benchmark.warm_up)
        results = [
            succeeds(name, functools.partial(getattr(benchmark, name), LIMITS_S[name] * patience))
            for name in parts
        ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
