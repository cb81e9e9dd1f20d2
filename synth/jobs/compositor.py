"""`train-compositor`: from CAD files and backgrounds to scored ST-GAN weights."""

import shlex
from pathlib import Path

import torch

from rgbd_data.errors import InputError
from rgbd_data.synth.assets.build import build_assets
from rgbd_data.synth.cad import load_parts
from rgbd_data.synth.job import prepare_job
from rgbd_data.synth.pipeline import background_sources
from rgbd_data.synth.settings import Settings
from rgbd_data.synth.stgan.compositor import Compositor
from rgbd_data.synth.stgan.examples import ExamplePool, SceneStream
from rgbd_data.synth.stgan.networks import Critic, WarpGenerator
from rgbd_data.synth.stgan.scoring import PlacementScore, score
from rgbd_data.synth.stgan.training import (
    pretrain,
    train_adversarially,
)
from rgbd_data.synth.stgan.weights import MAX_STAGES, write_weights

_HOLD_OUT_EVERY = 4


def train_compositor(
    cad: str | Path,
    out: str | Path,
    *,
    backgrounds: str | Path | None = None,
    units: str | None = None,
    stages: int = 2,
    steps: int = 5000,
    adversarial_steps: int = 1500,
    test_scenes: int = 1000,
    seed: int = 0,
) -> dict[str, PlacementScore]:
    """Write weights for `synth --compositor`. The step counts are for each stage.

    Returns the scores before training, after regression and after adversarial training, on scenes that
    training never saw and, given four parts or more, on every fourth part, which it never saw either.
    """
    out = Path(out)
    if out.exists():
        raise InputError(f"{out}: exists already; choose another --out, or delete it")
    if not 1 <= stages <= MAX_STAGES:
        raise InputError(f"--stages {stages}: must be 1 to {MAX_STAGES}")
    out.parent.mkdir(parents=True, exist_ok=True)
    settings = Settings.of(backgrounds=backgrounds, units=units, placement="surface")
    job = prepare_job(load_parts(Path(cad), units), settings, "cpu")
    library, assets = build_assets(job.parts)
    unseen = assets[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    seen = [asset for number, asset in enumerate(assets, 1) if number % _HOLD_OUT_EVERY]
    sources = background_sources(job, library)
    examples = ExamplePool(SceneStream(job.camera, seen, sources["train"], f"train {seed}"), seed)

    def test(compositor: Compositor | None) -> PlacementScore:
        return score(
            compositor, SceneStream(job.camera, unseen or seen, sources["val"], f"test {seed}"), test_scenes
        )

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        generator, critic = WarpGenerator(stages), Critic()
        scores = {"projector": test(None)}
        for stage in range(stages):
            pretrain(generator, stage, examples, steps)
        scores["pretrained"] = test(generator.compositor())
        for stage in range(stages):
            train_adversarially(generator, stage, critic, examples, adversarial_steps)
        scores["adversarial"] = test(generator.compositor())

    # Folders go by their names alone, since weights are passed on.
    options = {"cad": Path(cad).name, "backgrounds": backgrounds and Path(backgrounds).name, "units": units}
    numbers = {"stages": stages, "steps": steps, "adversarial-steps": adversarial_steps, "seed": seed}
    words = [f"--{name}={value}" for name, value in (options | numbers).items() if value is not None]
    command = shlex.join(["rgbd-data", "train-compositor", *words, f"--out={out.name}"])
    description = {"command": command, "scores": {name: s._asdict() for name, s in scores.items()}}
    write_weights(out, generator.compositor().stages, description)
    return scores
