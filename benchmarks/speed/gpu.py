"""Every GPU test and figure, with no network. It is sized to take under 10 minutes on an H100.

    python -m benchmarks.speed.gpu
    python -m benchmarks.speed.gpu --device cpu --share 0.01    # tries the script itself

Each generator figure is a whole command with its files written, after a short run that fills the caches.
All networks but ST-GAN have random weights, which cost the same time as trained ones. Needs the `dev` extra,
and 15 GB of temporary files.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import torch

from benchmarks.commands import SAMPLE_PARTS, rgbd_data, trained
from benchmarks.inputs import save_random_dpt_hybrid
from benchmarks.speed import detector
from benchmarks.speed.generator_run import watch
from rgbd_data.runtime.devices import usable_cores

ROOT = Path(__file__).parents[2]
TESTS = "tests/synth", "tests/depth", "tests/detector"


def time_recipe(name: str, out: Path, n: int, *options: object) -> None:
    options = "--cad", SAMPLE_PARTS, *options
    rgbd_data("synth", "--n", 1, "--out", f"{out}-warm-up", *options)
    print(f"{name}: {watch(out, n, *options)}", flush=True)


@click.command(help=__doc__)
@click.option("--device", default="cuda")
@click.option("--share", default=1.0, help="Of the default recipe's samples and of the training time.")
def main(device: str, share: float) -> None:
    card = "no GPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"{card}, {usable_cores()} cores, PyTorch {torch.__version__}", flush=True)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "on_a_gpu", *TESTS], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        scratch, where = Path(folder), ("--device", device)
        time_recipe("Default recipe", scratch / "long", max(round(160_000 * share), 20), *where)
        rgbd_data(
            "synth",
            "--cad",
            SAMPLE_PARTS,
            "--n",
            max(round(4000 * share), 20),
            "--out",
            scratch / "set",
            *where,
        )
        paper = "--recipe", "paper", "--depth", save_random_dpt_hybrid(scratch / "dpt")
        time_recipe("Paper's recipe", scratch / "paper", 16000 if device != "cpu" else 6, *paper, *where)
        for name, model in (("default", ()), ("paper", ("--model", "paper"))):
            trained(
                scratch / "set",
                scratch / f"run-{name}",
                "--minutes",
                share / 2,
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
    detector.DEVICE = device
    detector.inference(rounds=max(round(30 * share), 1))
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
