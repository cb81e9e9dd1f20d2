"""Training ST-GAN: regression first, then WGAN-GP, one stage at a time in both."""

import copy
import shlex
from pathlib import Path

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import trange

from rgbd_data.errors import InputError
from rgbd_data.synth.cad import load_parts
from rgbd_data.synth.job import prepare_job
from rgbd_data.synth.pipeline import background_sources
from rgbd_data.synth.settings import Settings
from rgbd_data.synth.stgan.compositor import Compositor
from rgbd_data.synth.stgan.examples import Examples, Scenes
from rgbd_data.synth.stgan.networks import Critic, WarpGenerator
from rgbd_data.synth.stgan.scoring import Score, score
from rgbd_data.synth.stgan.weights import MAX_STAGES
from rgbd_data.synth.stock import take_stock

_BATCH, _ADVERSARIAL_BATCH = 64, 32
_REGRESSION_RATE, _GENERATOR_RATE, _CRITIC_RATE = 1.5e-3, 2e-5, 5e-4
_CRITIC_STEPS = 2
_GRADIENT_PENALTY = 10
_UPDATE_PENALTY = 0.02  # the original 0.3 outweighs this smaller critic, and undoes the warp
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
) -> dict[str, Score]:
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
    library, pieces = take_stock(job.parts)
    unseen = pieces[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY]
    seen = [piece for number, piece in enumerate(pieces, 1) if number % _HOLD_OUT_EVERY]
    sources = background_sources(job, library)
    examples = Examples(Scenes(job.camera, seen, sources["train"], f"train {seed}"), seed)

    def test(compositor: Compositor | None) -> Score:
        return score(
            compositor, Scenes(job.camera, unseen or seen, sources["val"], f"test {seed}"), test_scenes
        )

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        compositor, critic = Compositor(WarpGenerator(stages)), Critic()
        scores = {"projector": test(None)}
        for stage in range(stages):
            pretrain(compositor.generator, stage, examples, steps)
        scores["pretrained"] = test(compositor)
        for stage in range(stages):
            train_adversarially(compositor.generator, stage, critic, examples, adversarial_steps)
        scores["adversarial"] = test(compositor)

    # Folders go by their names alone, since weights are passed on.
    options = {"cad": Path(cad).name, "backgrounds": backgrounds and Path(backgrounds).name, "units": units}
    numbers = {"stages": stages, "steps": steps, "adversarial-steps": adversarial_steps, "seed": seed}
    words = [f"--{name}={value}" for name, value in (options | numbers).items() if value is not None]
    command = shlex.join(["rgbd-data", "train-compositor", *words, f"--out={out.name}"])
    compositor.save(out, {"command": command, "scores": {name: s._asdict() for name, s in scores.items()}})
    return scores


def pretrain(generator: WarpGenerator, stage: int, examples: Examples, steps: int) -> None:
    """Teach one stage to undo what the stages before it leave of a known perturbation."""
    network = generator.stages[stage]
    if stage:  # what the previous stage learnt to see saves most of the steps
        previous = copy.deepcopy(generator.stages[stage - 1].state_dict())
        network.load_state_dict(
            {name: w for name, w in previous.items() if "update" not in name}, strict=False
        )
    optimiser = torch.optim.AdamW(network.parameters(), _REGRESSION_RATE, fused=True)
    for step in trange(steps, desc=f"Pretraining stage {stage + 1}", leave=False):
        optimiser.param_groups[0]["lr"] = _REGRESSION_RATE * min((step + 1) / 100, 1 - step / steps)
        batch = examples.batch(_BATCH)
        p, _ = generator(*batch.inputs(), stages=stage + 1)
        _descend(optimiser, (p - batch.remedy).square().sum(1).mean())


def train_adversarially(
    generator: WarpGenerator, stage: int, critic: Critic, examples: Examples, steps: int
) -> None:
    """Only this stage learns; the critic carries over from the one before."""
    network = generator.stages[stage]
    optimiser = torch.optim.Adam(network.parameters(), _GENERATOR_RATE, betas=(0.5, 0.9), fused=True)
    critic_optimiser = torch.optim.Adam(critic.parameters(), _CRITIC_RATE, betas=(0.5, 0.9), fused=True)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    for step in trange(steps, desc=f"Adversarial stage {stage + 1}", leave=False):
        for _ in range(_CRITIC_STEPS):
            batch = examples.batch(_ADVERSARIAL_BATCH)
            with torch.no_grad():
                p, _ = generator(*batch.inputs(), stages=stage + 1)
                # Half-corrected fakes keep plain faults in the critic's view.
                p[::2] *= torch.rand(len(p) // 2, 1)
                real, fake = batch.composites(p)
            _descend(critic_optimiser, critic_loss(critic, real, fake))
        if stage or step >= steps // 2:  # a new critic has nothing to teach yet
            batch = examples.batch(_ADVERSARIAL_BATCH)
            p, update = generator(*batch.inputs(), stages=stage + 1)
            _descend(
                optimiser, (_UPDATE_PENALTY * update.square().sum(1) - critic(batch.composites(p)[1])).mean()
            )
            average.update_parameters(network)
    network.load_state_dict(average.module.state_dict())


def critic_loss(critic: torch.nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """The Wasserstein loss, with a penalty on slopes other than 1 between the real and the fake."""
    blend = torch.lerp(real, fake, torch.rand(len(real), 1, 1, 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(blend).sum(), blend, create_graph=True)
    penalty = (torch.linalg.vector_norm(slope, dim=(1, 2, 3)) - 1).square()
    return (critic(fake) - critic(real) + _GRADIENT_PENALTY * penalty).mean()


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
