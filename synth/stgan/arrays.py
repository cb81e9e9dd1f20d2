"""The operations that NumPy and PyTorch spell differently.

With these, ST-GAN is written once: it trains on tensors, and `synth` runs it on arrays, without PyTorch.
"""

from typing import Any

import numba
import numpy as np

from rgbd_data.geometry.vectors import index

Array = Any  # a float32 NumPy array or PyTorch tensor
KERNEL = 4


def namespace(array: Array) -> Any:
    """The library that `array` belongs to."""
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def detached(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.detach()


def relu(array: Array) -> Array:
    return np.maximum(array, 0) if isinstance(array, np.ndarray) else array.relu()


def strided_conv(features: Array, weight: Array, bias: Array) -> Array:
    """(N, H, W, C) to (N, H / 2, W / 2, D), by a (D, C, KERNEL, KERNEL) weight and one pixel of padding."""
    if (xp := namespace(features)) is not np:
        return xp.conv2d(features.movedim(3, 1), weight, bias, 2, 1).movedim(1, 3)
    count, height, width, channels = features.shape
    windows = np.empty((count, height // 2, width // 2, KERNEL, KERNEL * channels), np.float32)
    _copy_windows(windows, features.reshape(count, height, -1), channels)
    kernel = weight.transpose(2, 3, 1, 0).reshape(-1, len(bias))
    products = windows.reshape(count, -1, len(kernel)) @ kernel
    products += bias
    return products.reshape(count, height // 2, width // 2, -1)


@numba.njit(cache=True)
def _copy_windows(windows: np.ndarray, rows: np.ndarray, channels: int) -> None:
    """Each row of a window is one run of a row of the features, with zeros beyond their edges."""
    count, height, length = rows.shape
    run, padded = KERNEL * channels, np.zeros((height + 2, length + 2 * channels), np.float32)
    for n in range(count):
        for y in range(height):
            for at in range(length):
                padded[y + 1, index(channels + at)] = rows[n, y, at]
        for y in range(windows.shape[1]):
            for x in range(windows.shape[2]):
                for row in range(KERNEL):
                    for at in range(run):
                        windows[n, y, x, row, at] = padded[2 * y + row, index(2 * x * channels + at)]


def average_pool(features: Array) -> Array:
    """(N, H, W, C) to (N, H / 2, W / 2, C)."""
    if (xp := namespace(features)) is not np:
        return xp.nn.functional.avg_pool2d(features.movedim(3, 1), 2).movedim(1, 3)
    rows = features[:, ::2] + features[:, 1::2]
    return (rows[:, :, ::2] + rows[:, :, 1::2]) / 4


def grid_sample(pictures: Array, x: Array, y: Array) -> Array:
    """(N, C, H, W) pictures at (N, h, w) points from -1 to 1: bilinear, corner-aligned, zero outside."""
    if (xp := namespace(pictures)) is not np:
        return xp.nn.functional.grid_sample(pictures, xp.stack([x, y], 3), align_corners=True)
    samples = np.zeros((*pictures.shape[:2], *x.shape[1:]), np.float32)
    _add_bilinear(samples, pictures, x, y)
    return samples


@numba.njit(cache=True)
def _add_bilinear(samples: np.ndarray, pictures: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    count, channels, height, width = pictures.shape
    for n in range(count):
        for row in range(x.shape[1]):
            for column in range(x.shape[2]):
                u, v = (x[n, row, column] + 1) * (width - 1) / 2, (y[n, row, column] + 1) * (height - 1) / 2
                if not (-1 < u < width and -1 < v < height):
                    continue
                left, top = int(u + 1) - 1, int(v + 1) - 1
                for j in range(max(top, 0), min(top + 2, height)):
                    for i in range(max(left, 0), min(left + 2, width)):
                        share = (1 - abs(u - i)) * (1 - abs(v - j))
                        for c in range(channels):
                            samples[n, c, row, column] += share * pictures[n, c, j, i]
