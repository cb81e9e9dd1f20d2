"""Every GPU test and figure, with no network. It is sized to take under 10 minutes on an H100.

    python benchmarks/gpu.py
    python benchmarks/gpu.py --device cpu --share 0.01    # tries the script itself

Each generator figure is a whole command with its files written, after a short run that fills the caches. The
steady rate leaves out the time of a second short run. All networks but ST-GAN have random weights, which cost
the same time as trained ones. Needs the `dev` extra.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import detector_speed
import torch
from commands import rgbd_data, trained
from depth import save_random_dpt_hybrid

from rgbd_data.machine import usable_cores

ROOT = Path(__file__).parents[1]


def seconds(out: Path, n: int, *options: object) -> float:
    shutil.rmtree(out, ignore_errors=True)
    started = time.perf_counter()
    rgbd_data("synth", "--cad", ROOT / "models", "--n", n, "--out", out, *options)
    return time.perf_counter() - started


def time_recipe(name: str, out: Path, n: int, *options: object) -> None:
    few = max(n // 100, 1)
    seconds(out, few, *options)
    short, whole = seconds(out, few, *options), seconds(out, n, *options)
    print(
        f"{name}: {n:,} samples in {whole:.1f} s; steadily {(n - few) / (whole - short):,.1f} a second",
        flush=True,
    )


@click.command(help=__doc__)
@click.option("--device", default="cuda")
@click.option("--share", default=1.0, help="Of the default recipe's samples and of the training time.")
def main(device: str, share: float) -> None:
    card = "no GPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"{card}, {usable_cores()} cores, PyTorch {torch.__version__}", flush=True)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "on_a_gpu"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        scratch, where = Path(folder), ("--device", device)
        time_recipe("Default recipe", scratch / "set", max(round(32000 * share), 20), *where)
        paper = "--recipe", "paper", "--depth", save_random_dpt_hybrid(scratch / "dpt")
        time_recipe("Paper's recipe", scratch / "paper", 16000 if device != "cpu" else 6, *paper, *where)
        for name, model in (("default", ()), ("paper", ("--model", "paper"))):
            trained(
                scratch / "set",
                scratch / f"run-{name}",
                "--minutes",
                share,
                "--no-pretrained",
                *model,
                *where,
            )
            result = json.loads((scratch / f"run-{name}" / "result.json").read_text())
            rate, waiting = result["crops_per_second"], result["waiting_share"]
            print(
                f"Training the {name} model: {rate:,.0f} crops a second, {waiting:.0%} waiting for data",
                flush=True,
            )
    detector_speed.DEVICE = device
    detector_speed.inference()
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
