"""Folding batch normalisation into the convolutions before it, for inference."""

import copy
import itertools
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

from rgbd_data.detector.model.batch import Inputs
from rgbd_data.detector.model.checkpoint import Network


@torch.no_grad()
def fold_batch_norm(network: Network) -> Network:
    """A copy in evaluation mode that gives the same results sooner.

    Only running a backbone shows which layer feeds which. If a convolution's output also has another use,
    folding changes the results, and the copy is left unfolded.
    """
    plain, fast = copy.deepcopy(network).eval(), copy.deepcopy(network).eval()
    noise = torch.rand(1, 64, 64, 4, generator=torch.Generator().manual_seed(0))
    parts = 255 * noise[..., :3], 500 + 20 * noise[..., 3], torch.tensor([100.0]), torch.ones(1)
    probe = Inputs(*(part.to(next(network.parameters()).device) for part in parts))
    names = {module: name for name, module in fast.named_modules()}
    for convolution, norm in _pairs(fast, probe):
        assert norm.running_mean is not None and norm.running_var is not None
        convolution.weight, convolution.bias = nn.utils.fuse_conv_bn_weights(
            convolution.weight,
            convolution.bias,
            norm.running_mean,
            norm.running_var,
            norm.eps,
            norm.weight,
            norm.bias,
        )
        fast.set_submodule(names[norm], norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())
    results = zip(fast.candidates(probe), plain.candidates(probe), strict=True)
    return (
        fast
        if all(torch.allclose(new, old, rtol=1e-2, atol=1e-3 * old.max().item()) for new, old in results)
        else plain
    )


def _pairs(network: Network, probe: Inputs) -> list[tuple[nn.Conv2d, nn.BatchNorm2d]]:
    calls: list[tuple[Any, Tensor, Tensor]] = []
    layers = [m for m in network.modules() if type(m) in (nn.Conv2d, nn.BatchNorm2d, BatchNormAct2d)]
    hooks = [
        m.register_forward_hook(lambda m, inputs, out: calls.append((m, inputs[0], out))) for m in layers
    ]
    network(probe)
    for hook in hooks:
        hook.remove()
    return [
        (first, second)
        for (first, _, made), (second, taken, _) in itertools.pairwise(calls)
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d) and taken is made
    ]
