"""One training step, and all the state that it changes."""

import copy
import math
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import torch
from torch import Tensor

from rgbd_data.detector.data.loader import Shard
from rgbd_data.detector.model.batch import Inputs, Targets
from rgbd_data.detector.model.checkpoint import Network
from rgbd_data.detector.model.feature_noise import FeatureNoise
from rgbd_data.detector.model.pyramid import PyramidNetwork
from rgbd_data.detector.training.depthwise import speed_up_depthwise
from rgbd_data.detector.training.distributed import SINGLE_PROCESS, ProcessGroup
from rgbd_data.detector.training.muon import Muon, suits_muon
from rgbd_data.detector.training.plan import Plan

WEIGHT_DECAY = 0.05
WARM_UP, FINAL_RATE = 0.03, 0.02  # shares of the run, and of the peak rate
GRADIENT_LIMIT = 10.0
# A share of the rate. Pretrained features come from real photos, and the full rate would erase them.
BACKBONE_RATE = 0.07
AVERAGED_SHARE, MAX_AVERAGED_STEPS = 0.05, 2000


class Learner:
    """Holds the network, its optimiser, and the moving average of its weights, which is what gets saved."""

    def __init__(self, network: Network, plan: Plan, processes: ProcessGroup = SINGLE_PROCESS) -> None:
        self.plan, self.processes, self.steps = plan, processes, 0
        self.network = network.to(plan.device).train()
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        slow: set[Tensor] = set()
        if plan.pretrained and isinstance(network, PyramidNetwork):
            slow = set(network.backbone.body.parameters())
            for layer in network.backbone.stem:  # the dearest to train, and they gain nothing by it
                layer.eval().requires_grad_(False)
        if plan.device == "cpu":
            speed_up_depthwise(network)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        # Replicas share the parameters, but keep their batch statistics to themselves.
        copies = (
            copy.deepcopy(network, {id(p): p for p in network.parameters()})
            for _ in range(1, plan.shards // processes.size)
        )
        self.replicas = [network, *copies]
        self.optimisers = _optimisers(self.parameters, slow, plan)
        pairs = zip(self.average.state_dict().values(), network.state_dict().values(), strict=True)
        self._averaged, self._live = zip(
            *(pair for pair in pairs if pair[0].is_floating_point()), strict=True
        )

    def rate(self, progress: float) -> float:
        """The learning rate: a linear warm-up and a linear decay, as `progress` runs from 0 to 1."""
        if self.plan.paper_optimiser:
            return self.plan.learning_rate
        rising = max(min(progress / WARM_UP, (self.steps + 1) / 20), 0.02)
        return self.plan.learning_rate * min(rising, 1 - (1 - FINAL_RATE) * progress)

    def step(self, shards: Sequence[Shard], progress: float, pool: Executor) -> float:
        """Learn from one batch, and give its loss: NaN, with no weight changed, after an overflow."""
        losses, gradients = zip(*pool.map(self._gradients, self.replicas, shards), strict=True)
        total = gradients[0]
        for other in gradients[1:]:
            torch._foreach_add_(total, other)
        loss = torch.stack(losses).sum()
        self.processes.all_reduce([*total, loss])
        for parameter, gradient in zip(self.parameters, total, strict=True):
            parameter.grad = gradient
        limit = math.inf if self.plan.paper_optimiser else GRADIENT_LIMIT
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, limit, foreach=True)
        if not (norm + loss).isfinite():
            return math.nan
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.rate(progress) * group.get("share", 1)
        list(pool.map(lambda optimiser: optimiser.step(), self.optimisers))
        self.steps += 1
        span = min(1 + AVERAGED_SHARE * self.steps, MAX_AVERAGED_STEPS)
        torch._foreach_lerp_(self._averaged, self._live, 1 / span)
        return float(loss)

    def _gradients(self, network: Network, shard: Shard) -> tuple[Tensor, list[Tensor]]:
        device = self.parameters[0].device  # in a pool's thread, a bare "cuda" would mean the first GPU
        inputs, targets = ([tensor.to(device, non_blocking=True) for tensor in part] for part in shard)
        noise = None
        if settings := self.plan.augmentation:
            rng = torch.Generator().manual_seed(self.plan.seed + self.steps)
            noise = FeatureNoise(settings.dsu_rate, settings.channel_dropout_rate, rng)
        with torch.autocast(device.type, torch.bfloat16, enabled=self.plan.bfloat16):
            loss = network.loss(Inputs(*inputs), Targets(*targets), self.steps * self.plan.batch, noise)
        loss = loss / self.plan.shards
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        # The fused optimiser takes a gradient to lie in memory as its parameter does.
        pairs = zip(self.parameters, gradients, strict=True)
        return loss.detach(), [
            g if g.stride() == p.stride() else torch.empty_like(p).copy_(g) for p, g in pairs
        ]

    def _moments(self, parameter: Tensor) -> dict[str, Tensor]:
        return self.optimisers[-1 if suits_muon(parameter) else 0].state[parameter]

    def state(self) -> dict[str, Tensor]:
        tensors = {"steps": torch.tensor(self.steps)}
        tensors |= self.network.state_dict(prefix="network.") | self.average.state_dict(prefix="average.")
        for index, parameter in enumerate(self.parameters):
            tensors |= {f"{index}.{name}": value for name, value in self._moments(parameter).items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {
                name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)
            }

        self.steps = int(tensors["steps"])
        for replica in self.replicas:
            replica.load_state_dict(under("network."))
        self.average.load_state_dict(under("average."))
        for index, parameter in enumerate(self.parameters):
            for name, value in under(f"{index}.").items():
                laid_out = (
                    torch.empty_like(parameter).copy_(value) if value.ndim else value.to(parameter.device)
                )
                self._moments(parameter)[name] = laid_out


def _optimisers(parameters: Sequence[Tensor], slow: set[Tensor], plan: Plan) -> list[torch.optim.Optimizer]:
    """Adam alone, as in the paper; or AdamW, and Muon for the layers that suit it."""
    if plan.paper_optimiser:
        return [torch.optim.Adam(parameters, fused=True)]

    def groups(chosen: list[Tensor]) -> list[dict[str, Any]]:
        return [
            {"params": members, "share": share, "weight_decay": decay}
            for is_slow, share in ((False, 1), (True, BACKBONE_RATE))
            for is_matrix, decay in ((False, 0), (True, WEIGHT_DECAY))
            if (members := [p for p in chosen if (p in slow, p.ndim > 1) == (is_slow, is_matrix)])
        ]

    precision = torch.bfloat16 if plan.bfloat16 else torch.float32
    return [
        torch.optim.AdamW(groups([p for p in parameters if not suits_muon(p)]), fused=True),
        Muon(groups([p for p in parameters if suits_muon(p)]), precision),
    ]
