"""The depth-weighted involution of the paper's Equations 2 and 3.

O(p, c) = sum over the window's offsets o of P(p, o) W(p, o) I(p + o, c), with zeros outside the picture.
Offsets are numbered row by row.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# Each takes r = gamma |d(p) - d(p + o)|.
RADIAL_BASES: dict[str, Callable[[Tensor], Tensor]] = {
    "inverse-multiquadric": lambda r: (r * r).add_(1).rsqrt_(),
    "gaussian": lambda r: torch.exp(-r * r),
    "triangular": lambda r: torch.relu(1 - r),
    "wendland": lambda r: torch.relu(1 - r) ** 4 * (4 * r + 1),
}


def depth_weights(depth: Tensor, valid: Tensor, size: int, rbf: str, gamma: float) -> Tensor:
    """W, (B, size², H, W), from `depth` and its 0-or-1 `valid`, both (B, 1, H, W).

    A pair with a hole in it has weight 1, so with no depth at all the involution is a plain one.
    """
    difference = torch.cat(_shifted(depth, size), 1).sub_(depth)
    gain = torch.cat(_shifted(valid, size), 1).mul_(valid * gamma)
    return RADIAL_BASES[rbf](difference.mul_(gain).abs_())


def involve(image: Tensor, kernels: Tensor) -> Tensor:
    """Filter `image`, (B, C, H, W), with each pixel's own kernel, (B, size², H, W)."""
    if image.device.type == "cpu" and not torch.compiler.is_compiling():
        return _CpuInvolution.apply(image.float(), kernels.float())
    return involve_by_shifts(image, kernels)


def involve_by_shifts(image: Tensor, kernels: Tensor) -> Tensor:
    """`involve` in plain tensor operations, for GPUs and for export. It never stores the windows."""
    first, *others = _shifted(image, math.isqrt(kernels.shape[1]))
    total = first * kernels[:, :1]
    for offset, neighbour in enumerate(others, 1):
        total = torch.addcmul(total, neighbour, kernels[:, offset : offset + 1])
    return total


def _shifted(planes: Tensor, size: int) -> list[Tensor]:
    height, width = planes.shape[-2:]
    padded = F.pad(planes, [size // 2] * 4)
    return [padded[..., y : y + height, x : x + width] for y in range(size) for x in range(size)]


class _CpuInvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, kernels: Tensor) -> Tensor:
        (batch, channels, height, width), margin = image.shape, math.isqrt(kernels.shape[1]) // 2
        padded = image.new_zeros(batch, channels, height + 2 * margin, width + 2 * margin)
        padded[..., margin : margin + height, margin : margin + width] = image  # in any layout, in one pass
        kernels = kernels.contiguous()
        ctx.save_for_backward(padded, kernels)
        return torch.from_numpy(_filter(padded.numpy(), kernels.detach().numpy()))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        padded, kernels = (saved.detach().numpy() for saved in ctx.saved_tensors)
        to_padded, to_kernels = _gradients(
            padded, kernels, gradient.contiguous().numpy(), ctx.needs_input_grad[0]
        )
        crop = [-(math.isqrt(kernels.shape[1]) // 2)] * 4
        to_image = F.pad(torch.from_numpy(to_padded), crop) if ctx.needs_input_grad[0] else None
        return to_image, torch.from_numpy(to_kernels)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _filter(padded: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    batch, offsets, height, width = kernels.shape
    channels, size = padded.shape[1], padded.shape[2] - height + 1
    out = np.zeros((batch, channels, height, width), np.float32)
    for b in range(batch):
        for y in range(height):
            for o in range(offsets):
                dy, dx = o // size, np.uint64(o % size)  # unsigned indices let the loop be vectorised
                for c in range(channels):
                    for x in range(np.uint64(width)):
                        out[b, c, y, x] += kernels[b, o, y, x] * padded[b, c, y + dy, x + dx]
    return out


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _gradients(
    padded: np.ndarray, kernels: np.ndarray, gradient: np.ndarray, for_image: bool
) -> tuple[np.ndarray, np.ndarray]:
    batch, offsets, height, width = kernels.shape
    channels, size = padded.shape[1], padded.shape[2] - height + 1
    to_padded = np.zeros(padded.shape if for_image else (0, 0, 0, 0), np.float32)
    to_kernels = np.zeros_like(kernels)
    for b in range(batch):
        for y in range(height):
            for o in range(offsets):
                dy, dx = o // size, np.uint64(o % size)
                for c in range(channels):
                    for x in range(np.uint64(width)):
                        to_kernels[b, o, y, x] += gradient[b, c, y, x] * padded[b, c, y + dy, x + dx]
                    if for_image:
                        for x in range(np.uint64(width)):
                            to_padded[b, c, y + dy, x + dx] += gradient[b, c, y, x] * kernels[b, o, y, x]
    return to_padded, to_kernels
