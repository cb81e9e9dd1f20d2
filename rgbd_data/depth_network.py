"""A transformers depth network, made faster without changing what it computes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.models.bit.modeling_bit import WeightStandardizedConv2d
from transformers.models.dpt.modeling_dpt import DPTFeatureFusionLayer


def reduced_precision(device: str) -> torch.dtype | None:
    """The 16-bit type that this device multiplies in hardware, if there is one."""
    if device != "cpu":
        return torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


class FastNetwork:
    """Runs (1, 3, H, W) inputs of one shape as a batch. It takes `network` over and rewrites its layers."""

    def __init__(self, network: Any, device: str) -> None:
        self._device = device
        self._network = network
        _rewrite(network)
        # The other families turn their outputs into bins or metres in steps that 16 bits would spoil.
        tried = network.config.model_type in ("dpt", "depth_anything")
        self._dtype = reduced_precision(device) if tried else None
        if self._dtype:
            _narrow_weights(network, self._dtype)
        network.to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        pixels = torch.cat(list(inputs)).to(self._device, memory_format=torch.channels_last)
        with torch.autocast(pixels.device.type, self._dtype, enabled=self._dtype is not None):
            return self._network(pixel_values=pixels)


class _FusionLayer(nn.Module):
    """DPT's fusion layer with its 1x1 projection before the upsampling, on a quarter of the pixels."""

    def __init__(self, layer: DPTFeatureFusionLayer) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor, skip: Tensor | None = None) -> Tensor:
        if skip is not None:
            if skip.shape != features.shape:
                skip = F.interpolate(skip, size=features.shape[2:], mode="bilinear")
            features = features + self.layer.residual_layer1(skip)
        features = self.layer.projection(self.layer.residual_layer2(features))
        return F.interpolate(
            features, scale_factor=2, mode="bilinear", align_corners=self.layer.align_corners
        )


class _InFloat32(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return self.layer(features.float())


def _rewrite(module: nn.Module) -> None:
    for name, child in module.named_children():
        _rewrite(child)
        if isinstance(child, WeightStandardizedConv2d):
            setattr(module, name, _standardised_once(child))
        elif isinstance(child, DPTFeatureFusionLayer):
            setattr(module, name, _FusionLayer(child))
        elif isinstance(child, nn.Conv2d) and child.out_channels == 1:
            # The layer that gives the depth: bfloat16 has 256 levels an octave, which would show as bands.
            setattr(module, name, _InFloat32(child))


def _standardised_once(layer: Any) -> nn.Module:
    """The plain convolution that `layer` works out again from its weights at every call."""
    shape = layer.in_channels, layer.out_channels, layer.kernel_size, layer.stride, layer.padding
    plain = nn.Conv2d(*shape, dilation=layer.dilation, groups=layer.groups, device="meta")
    weight = F.layer_norm(layer.weight, layer.weight.shape[1:], eps=layer.eps)
    plain.weight, plain.bias = nn.Parameter(weight, requires_grad=False), layer.bias
    return plain if layer.pad is None else nn.Sequential(layer.pad, plain)


def _narrow_weights(module: nn.Module, dtype: torch.dtype) -> None:
    """Convert once the weights that autocast would convert at every call."""
    if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
        module.to(dtype)
    elif not isinstance(module, _InFloat32):
        for child in module.children():
            _narrow_weights(child, dtype)
