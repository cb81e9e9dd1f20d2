"""A transformers depth network, run in 16 bits where that is safe. No layer's own code is replaced.

Two layers stay in float32: the BiT backbone of DPT-hybrid, whose group norms amplify rounding tenfold, and
the convolution that gives the depth, where bfloat16's 128 levels an octave would show as bands.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import BitBackbone

from rgbd_data.runtime.precision import InFloat32, WithoutAutocast, narrow_weights, reduced_precision

# The other families turn their outputs into bins or metres in steps that 16 bits would spoil.
_NARROWED_TYPES = ("dpt", "depth_anything")
# These enlarge the largest feature maps, which CUDA's autocast would first convert to float32.
_DECODER = ("neck.fusion_stage", "head")


class FastNetwork:
    """Runs (3, H, W) inputs of one shape as a batch. It takes `network` over and converts its weights."""

    def __init__(self, network: Any, device: str) -> None:
        self._network, sensitive = network, _sensitive_layers(network)
        self.dtype = reduced_precision(device) if sensitive else None  # None is float32 throughout
        if self.dtype:
            for name in sensitive:
                network.set_submodule(name, InFloat32(network.get_submodule(name)))
            narrow_weights(network, self.dtype)
            for name in _DECODER:
                layer = network.get_submodule(name)
                if not any(isinstance(inner, nn.BatchNorm2d) for inner in layer.modules()):  # not narrowed
                    network.set_submodule(name, WithoutAutocast(layer, torch.device(device).type))
        network.to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        pixels = torch.stack(list(inputs)).contiguous(memory_format=torch.channels_last)
        with torch.autocast(pixels.device.type, self.dtype, enabled=self.dtype is not None):
            return self._network(pixel_values=pixels)


def _sensitive_layers(network: Any) -> list[str]:
    """The names of the layers that need float32; none if the network is not built as expected."""
    layers, config = dict(network.named_modules()), network.config
    backbones = [name for name, layer in layers.items() if isinstance(layer, BitBackbone)]
    outputs = [name for name, one in layers.items() if isinstance(one, nn.Conv2d) and one.out_channels == 1]
    expected = len(outputs) == 1 and len(backbones) == getattr(config, "is_hybrid", False)
    return backbones + outputs if expected and config.model_type in _NARROWED_TYPES else []
