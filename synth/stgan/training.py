"""Training ST-GAN: regression first, then WGAN-GP, one stage at a time in both."""

import copy

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import trange

from rgbd_data.synth.stgan.examples import ExamplePool
from rgbd_data.synth.stgan.networks import Critic, WarpGenerator

_BATCH, _ADVERSARIAL_BATCH = 64, 32
_REGRESSION_RATE, _GENERATOR_RATE, _CRITIC_RATE = 1.5e-3, 2e-5, 5e-4
_CRITIC_STEPS = 2
_GRADIENT_PENALTY = 10
_UPDATE_PENALTY = 0.02  # the original 0.3 outweighs this smaller critic, and undoes the warp


def pretrain(generator: WarpGenerator, stage: int, examples: ExamplePool, steps: int) -> None:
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
    generator: WarpGenerator, stage: int, critic: Critic, examples: ExamplePool, steps: int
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
