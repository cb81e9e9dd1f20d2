"""A faster backward pass for depthwise convolutions on a CPU.

oneDNN has no fast gradients for those that are strided or wider than 3, and its fallback takes half of a
MobileNet's training step.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


def speed_up_depthwise(network: nn.Module) -> None:
    """Change the class of those layers in place. Their parameters and results stay the same."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and 1 < layer.groups == layer.in_channels == layer.out_channels
            and (max(layer.kernel_size) > 3 or max(layer.stride) > 1)
            and (layer.dilation, layer.padding_mode) == ((1, 1), "zeros")
            and not isinstance(layer.padding, str)
        ):
            layer.__class__ = _Depthwise


class _Depthwise(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        out = _Convolve.apply(input, self.weight, self.stride, self.padding)
        return out if self.bias is None else out + self.bias.to(out.dtype)[:, None, None]


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
        ctx.save_for_backward(image, weight)
        ctx.stride, ctx.padding = stride, padding
        return F.conv2d(image, weight, None, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        image, weight = ctx.saved_tensors
        arrays = [x.detach().permute(0, 2, 3, 1).float().contiguous().numpy() for x in (image, gradient)]
        taps = weight.detach()[:, 0].permute(1, 2, 0).contiguous().numpy()
        to_image, to_taps = map(
            torch.from_numpy, _gradients(arrays[0], arrays[1], taps, ctx.stride, ctx.padding)
        )
        return to_image.permute(0, 3, 1, 2), to_taps.permute(2, 0, 1)[:, None], None, None


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _gradients(
    image: np.ndarray,
    gradient: np.ndarray,
    taps: np.ndarray,
    stride: tuple[int, int],
    padding: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray]:
    """Channels come last in all arrays."""
    batch, height, width, channels = gradient.shape
    to_image, to_taps = np.zeros_like(image), np.zeros_like(taps)
    for b in range(batch):
        for y in range(height):
            top = y * stride[0] - padding[0]
            for i in range(max(-top, 0), min(taps.shape[0], image.shape[1] - top)):
                for x in range(width):
                    left = x * stride[1] - padding[1]
                    for j in range(max(-left, 0), min(taps.shape[1], image.shape[2] - left)):
                        for c in range(channels):
                            to_taps[i, j, c] += gradient[b, y, x, c] * image[b, top + i, left + j, c]
                            to_image[b, top + i, left + j, c] += gradient[b, y, x, c] * taps[i, j, c]
    return to_image, to_taps
