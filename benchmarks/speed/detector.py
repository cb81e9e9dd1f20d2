"""The detector's speed, as ratios measured in one run. It needs no data and no download.

python -m benchmarks.speed.detector [operator] [inference] [backbones] [--rounds N]
"""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import click
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from rgbd_data.detector.detect import Detector
from rgbd_data.detector.model.batch import MASK_SIDE, Inputs, Targets
from rgbd_data.detector.model.checkpoint import Checkpoint, build_network
from rgbd_data.detector.model.involution import depth_weights, involve
from rgbd_data.detector.settings import DEFAULT_BACKBONES, PAPER, Augmentation, ModelConfig
from rgbd_data.detector.training.learner import Learner
from rgbd_data.detector.training.plan import Plan, has_bfloat16
from rgbd_data.runtime.devices import keep_freed_memory, torch_device
from rgbd_data.runtime.threads import torch_cores, torch_threads

DEVICE = torch_device()
CLASSES = tuple("abcdefg")
BACKBONES = ("mobilenetv4_conv_small", "mobilenetv3_large_100", "resnet18")


def medians_ms(jobs: list[Callable[[], object]], rounds: int) -> list[float]:
    """The jobs take turns, so that a busy moment slows them all alike. The first two rounds warm up."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 2):
        for job, record in zip(jobs, times, strict=True):
            began = time.perf_counter()
            job()
            if DEVICE != "cpu":
                torch.cuda.synchronize()
            record.append(1000 * (time.perf_counter() - began))
    return [statistics.median(record[2:]) for record in times]


def by_unfolding(image: Tensor, kernels: Tensor, depth: Tensor, size: int) -> Tensor:
    """The usual form, which stores every window."""
    batch, channels, height, width = image.shape
    windows = F.unfold(image, size, padding=size // 2).view(batch, channels, -1, height, width)
    neighbours = F.unfold(depth, size, padding=size // 2).view(batch, -1, height, width)
    weights = torch.rsqrt(1 + (9.5 * (neighbours - depth)) ** 2)
    return ((kernels * weights)[:, None] * windows).sum(2)


def ours(image: Tensor, kernels: Tensor, depth: Tensor, size: int) -> Tensor:
    return involve(
        image, kernels * depth_weights(depth, torch.ones_like(depth), size, "inverse-multiquadric", 9.5)
    )


def time_operator(batch: int, channels: int, side: int, size: int, rounds: int) -> None:
    image, kernels = (
        torch.randn(batch, n, side, side, device=DEVICE, requires_grad=True) for n in (channels, size**2)
    )
    depth, upstream = torch.rand(batch, 1, side, side, device=DEVICE), torch.randn_like(image)
    outputs = [form(image, kernels, depth, size) for form in (by_unfolding, ours)]
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-4)
    forward = medians_ms(
        [lambda f=form: f(image, kernels, depth, size) for form in (by_unfolding, ours)], rounds
    )
    backward = medians_ms(
        [
            lambda o=out: torch.autograd.grad(o, (image, kernels), upstream, retain_graph=True)
            for out in outputs
        ],
        rounds,
    )
    parts = (
        f"{name} {slow:.1f} / {fast:.1f} ms = {slow / fast:.1f}x"
        for name, (slow, fast) in (("forward", forward), ("backward", backward))
    )
    print(f"unfold / ours, {batch} x {channels} x {side} x {side}, kernel {size}: {', '.join(parts)}")


def operator(rounds: int = 9) -> None:
    for shape in ((4, 3, 416, 3), (1, 3, 416, 7), (8, 12, 64, 3)):
        time_operator(*shape, rounds)


def detection(model: str, width: int, height: int) -> Callable[[], object]:
    """From arrays to boxes at the frame's full size, with a threshold that 100 candidates pass."""
    config, rng = ModelConfig(model, CLASSES, width), np.random.default_rng(0)
    detector = Detector(Checkpoint(config, build_network(config), 0.5, {}), DEVICE)
    rgb, depth = (
        rng.integers(0, 256, (height, width, 3), np.uint8),
        rng.integers(500, 900, (height, width), np.uint16),
    )
    with torch.inference_mode():
        inputs = detector.predictor.inputs(
            *detector.tensors(rgb, depth.astype(np.float32), "metric", None), detector.size
        )
        detector.threshold = (
            detector.predictor.network.candidates(inputs)[1].flatten().topk(100).values[-1].item()
        )
    return lambda: detector(rgb, depth)


def inference(rounds: int = 30) -> None:
    model = DEFAULT_BACKBONES[DEVICE]
    paper, default = medians_ms([detection(PAPER, 416, 416), detection(model, 640, 480)], rounds)
    print(
        f"paper at 416 x 416 / {model} at 640 x 480: {paper:.1f} / {default:.1f} ms = {paper / default:.1f}x"
    )


def time_backbone(model: str, rounds: int) -> None:
    config = ModelConfig(model, CLASSES, 416)
    shards = 2 if DEVICE == "cpu" else 1
    plan = Plan(
        config,
        DEVICE,
        bfloat16=False,
        crop=256,
        batch=16,
        shards=shards,
        epochs=1,
        minutes=None,
        steps=None,
        learning_rate=1e-3,
        paper_optimiser=False,
        augmentation=Augmentation(),
        mirror=False,
        pretrained=True,
        seed=0,
    )
    count = plan.batch // plan.shards
    inputs = Inputs(
        torch.randint(256, (count, 256, 256, 3), dtype=torch.uint8),
        500 + 9 * torch.rand(count, 256, 256),
        torch.full((count,), 500.0),
        torch.ones(count),
    )
    corners, index = 150 * torch.rand(3 * count, 2), torch.arange(3 * count)
    targets = Targets(
        index % count,
        index % 7,
        torch.cat([corners, corners + 60], 1),
        index < 0,
        torch.ones(count, 7) > 0,
        torch.full((3 * count, MASK_SIDE, MASK_SIDE), 255, dtype=torch.uint8),
    )
    plans = [plan, replace(plan, bfloat16=True)] if has_bfloat16(DEVICE) else [plan]
    learners, shards = (
        [Learner(build_network(config), each) for each in plans],
        [(inputs, targets)] * plan.shards,
    )
    with torch_threads(max(torch_cores() // 2, 1)), ThreadPoolExecutor(2) as pool:
        steps = medians_ms(
            [lambda each=learner: each.step(shards, 0.5, pool) for learner in learners], rounds
        )
    rates = " and ".join(f"{1000 * plan.batch / ms:.0f}" for ms in steps)
    (frame,) = medians_ms([detection(model, 640, 480)], 2 * rounds)
    print(
        f"{model}: trains on {rates} crops of 256 px a second in float32 and bfloat16; {frame:.1f} ms a frame"
    )


def backbones(rounds: int = 5) -> None:
    for model in BACKBONES:
        time_backbone(model, rounds)


PARTS = {part.__name__: part for part in (operator, inference, backbones)}


@click.command(help=__doc__)
@click.argument("names", type=click.Choice(list(PARTS)), nargs=-1)
@click.option("--rounds", type=int)
def main(names: tuple[str, ...], rounds: int | None) -> None:
    keep_freed_memory()
    for name in names or PARTS:
        PARTS[name](*[rounds] * bool(rounds))


if __name__ == "__main__":
    main()
