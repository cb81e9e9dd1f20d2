"""Muon (Jordan and others, 2024): momentum, with each layer's update made nearly orthogonal.

PyTorch's own takes only matrices, and needs bfloat16.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAM_RMS = 0.2  # updates are scaled to the usual size of Adam's, so that one rate serves both


def suits_muon(parameter: Tensor) -> bool:
    """Whether this is the weight of a convolution with many input and output channels."""
    return parameter.ndim == 4 and min(parameter.shape[:2]) >= 16


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            self._step(group)

    def _step(self, group: dict[str, Any]) -> None:
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            state = self.state[parameter]
            if not state:
                state["momentum"] = torch.zeros_like(parameter)
            update = parameter.grad.lerp_(state["momentum"].lerp_(parameter.grad, 1 - MOMENTUM), MOMENTUM)
            by_shape[parameter.shape].append((parameter, update.permute(0, 2, 3, 1).flatten(1)))
        for pairs in by_shape.values():
            updates = orthogonalised(torch.stack([update for _, update in pairs]).to(self.dtype))
            rate = group["lr"] * _ADAM_RMS * max(updates.shape[1:]) ** 0.5
            for (parameter, _), update in zip(pairs, updates, strict=True):
                weights = parameter.permute(0, 2, 3, 1)
                weights.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update.reshape(weights.shape), alpha=rate
                )


def orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iteration, which brings each singular value of (N, rows, columns) matrices near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)).contiguous()
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
