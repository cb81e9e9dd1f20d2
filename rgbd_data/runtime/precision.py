"""Running a network in 16 bits, with chosen layers left in float32."""

from typing import Any

import torch
from torch import Tensor, nn


def reduced_precision(device: str) -> torch.dtype | None:
    """The 16-bit type that this device multiplies in hardware, if there is one."""
    if device != "cpu":
        return torch.float16
    features = torch.cpu.get_capabilities()
    return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else None


class InFloat32(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, features: Tensor) -> Any:
        with torch.autocast(features.device.type, enabled=False):
            return self.layer(features.float())


class WithoutAutocast(nn.Module):
    """Leaves a layer in the type of its inputs and weights."""

    def __init__(self, layer: nn.Module, device_type: str) -> None:
        super().__init__()
        self.layer, self._device_type = layer, device_type

    def forward(self, *inputs: Any) -> Any:
        with torch.autocast(self._device_type, enabled=False):
            return self.layer(*inputs)


def narrow_weights(module: nn.Module, dtype: torch.dtype) -> None:
    """Convert once the weights that autocast would convert at every call."""
    if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
        module.to(dtype)
    elif not isinstance(module, InFloat32):
        for child in module.children():
            narrow_weights(child, dtype)
