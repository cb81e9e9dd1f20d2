"""Train and score the paper's model and its ablations (Tables 2, 4, 5, 7, 8 and 9) on one dataset.

    python -m benchmarks.accuracy.paper_ablation data/nyu --schedule nyu  # every variant
    python -m benchmarks.accuracy.paper_ablation data/nyu --schedule nyu --variant proposed
    python -m benchmarks.accuracy.paper_ablation data/synth --size 96 --epochs 2  # a quick check

Run it again after a stop: finished variants are only scored, and the stopped one resumes.
"""

import logging
from pathlib import Path

import click
import torch
from torch.utils.flop_counter import FlopCounterMode

from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import evaluate
from rgbd_data.detector.model.batch import Inputs
from rgbd_data.detector.model.checkpoint import build_network
from rgbd_data.detector.model.streams import make_operator
from rgbd_data.detector.settings import (
    OPERATORS,
    PAPER,
    PAPER_SCHEDULES,
    PAPER_SIZE,
    ModelConfig,
    Streams,
    Training,
)
from rgbd_data.detector.train import train_detector
from rgbd_data.detector.training import run_folder
from rgbd_data.errors import InputError

VARIANTS = {
    "proposed": Streams(),
    "baseline": Streams(operator="convolution", fusion="concatenation"),
    "baseline-fusion": Streams(operator="convolution"),
    "concatenation": Streams(fusion="concatenation"),
    "involution": Streams(operator="involution"),
    "no-weighting": Streams(rbf="none"),
    "gaussian": Streams(rbf="gaussian"),
    "triangular": Streams(rbf="triangular"),
    "wendland": Streams(rbf="wendland"),
    "gamma-0.5": Streams(gamma=0.5),
    "kernel-5": Streams(kernel_size=5),
    "kernel-7": Streams(kernel_size=7),
}


def parameters(module: torch.nn.Module) -> int:
    """As Keras counts them, with batch normalisation's running statistics."""
    return sum(tensor.numel() for tensor in module.state_dict().values() if tensor.ndim)


def cost(streams: Streams) -> str:
    """At the paper's size and with its 19 classes. FLOPs are the convolutions', two a multiply-add."""
    network = build_network(
        ModelConfig(PAPER, tuple(map(str, range(19))), PAPER_SIZE, streams=streams)
    ).eval()
    shape = (1, PAPER_SIZE, PAPER_SIZE)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network(Inputs(torch.zeros(*shape, 3), torch.ones(shape), torch.ones(1), torch.ones(1)))
    return f"{parameters(network):,} | {counter.get_total_flops() / 1e9:.2f}"


@click.command(help=__doc__)
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--schedule", type=click.Choice(list(PAPER_SCHEDULES)))
@click.option("--variant", "variants", type=click.Choice(list(VARIANTS)), multiple=True)
@click.option("--size", type=int)
@click.option("--epochs", type=int)
@click.option("--out", type=click.Path(path_type=Path), default="runs/ablation")
def main(
    data: Path,
    schedule: str | None,
    variants: tuple[str, ...],
    size: int | None,
    epochs: int | None,
    out: Path,
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rgbd_data").setLevel(logging.INFO)
    rows = ["| Variant | Parameters | GFLOPs | VOC mAP50 | COCO AP |", "|---|---|---|---|---|"]
    for name in variants or VARIANTS:
        folder = (
            out
            / f"{data.resolve().name}-{schedule or 'synthetic'}-{size or PAPER_SIZE}-{epochs or 'full'}"
            / name
        )
        options = Training(
            PAPER, size=size, streams=VARIANTS[name], epochs=epochs, schedule=schedule or "synthetic"
        )
        try:
            if not (folder / run_folder.RESULT).exists():
                train_detector([data], folder, options)
            scores = evaluate(Detector.load(folder / run_folder.BEST), data)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        print(f"{name}\n{scores.table()}\n")
        voc, coco = 100 * scores.mean("voc_map50"), 100 * scores.mean("map")
        rows.append(f"| {name} | {cost(VARIANTS[name])} | {voc:.1f} | {coco:.1f} |")
    print("\n".join([*rows, "", "| Parameters of one layer | 3 x 3 | 5 x 5 | 7 x 7 |", "|---|---|---|---|"]))
    for name in OPERATORS:
        print(f"| {name} |", *(f"{parameters(make_operator(name, 3, side))} |" for side in (3, 5, 7)))


if __name__ == "__main__":
    main()
