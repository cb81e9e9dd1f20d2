"""A transformers depth network, made faster without changing what it computes.

Most layers multiply in 16 bits. Three stay in float32: the BiT backbone, whose group norms amplify rounding
tenfold; attention on a CPU, where float32 is no slower; and the layer that gives the depth, where
bfloat16's 128 levels an octave would show as bands.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface
from transformers.models.bit.modeling_bit import BitBackbone, BitGroupNormActivation, WeightStandardizedConv2d
from transformers.models.dpt.modeling_dpt import DPTDepthEstimationHead, DPTFeatureFusionLayer

from rgbd_data.runtime.precision import InFloat32, narrow_weights, reduced_precision

_STRIP_ROWS = 24
_FLOAT32_ATTENTION = "rgbd_data_float32"


class FastNetwork:
    """Runs (3, H, W) inputs of one shape as a batch. It takes `network` over and rewrites its layers."""

    def __init__(self, network: Any, device: str) -> None:
        self._network = network
        # The other families turn their outputs into bins or metres in steps that 16 bits would spoil.
        tried = network.config.model_type in ("dpt", "depth_anything")
        self._dtype = reduced_precision(device) if tried else None
        if self._dtype and device == "cpu":
            AttentionInterface.register(_FLOAT32_ATTENTION, _float32_attention)
            for module in network.modules():
                if getattr(getattr(module, "config", None), "_attn_implementation", None) == "sdpa":
                    module.config._attn_implementation = _FLOAT32_ATTENTION
        _rewrite(network, on_cpu=device == "cpu")
        if self._dtype:
            narrow_weights(network, self._dtype)
        network.to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[Tensor]) -> Any:
        pixels = torch.stack(list(inputs)).contiguous(memory_format=torch.channels_last)
        with torch.autocast(pixels.device.type, self._dtype, enabled=self._dtype is not None):
            return self._network(pixel_values=pixels)


class _FusionLayer(nn.Module):
    """DPT's fusion layer with its 1x1 projection before the upsampling, on a quarter of the pixels."""

    def __init__(self, layer: DPTFeatureFusionLayer) -> None:
        super().__init__()
        self.layer = layer
        layer.residual_layer1.activation2.inplace = layer.residual_layer2.activation2.inplace = True

    def forward(self, features: Tensor, skip: Tensor | None = None) -> Tensor:
        layer = self.layer
        if skip is not None:
            if skip.shape != features.shape:
                skip = F.interpolate(skip, size=features.shape[2:], mode="bilinear")
            features = layer.residual_layer1(skip).add_(features)
        features = layer.projection(layer.residual_layer2(features))
        return F.interpolate(features, scale_factor=2, mode="bilinear", align_corners=layer.align_corners)


class _HeadInStrips(nn.Module):
    """DPT's head, run on a few rows at a time so that its full-size feature maps stay in the CPU's cache."""

    def __init__(self, head: nn.Sequential) -> None:
        super().__init__()
        self.before, self.after = head[0], head[2:]  # between them: upsampling by 2, corners aligned

    def forward(self, features: Tensor) -> Tensor:
        features = self.before(features).permute(0, 2, 3, 1)
        _, height, width, _ = features.shape
        source_rows = torch.linspace(0, height - 1, 2 * height)
        strips = []
        for top in range(0, 2 * height, _STRIP_ROWS):
            margin = min(top, 1)  # the 3x3 convolution needs a row more on each side
            rows = source_rows[top - margin : top + _STRIP_ROWS + 1]
            above, share = rows.long(), rows.frac().to(features.dtype).view(-1, 1, 1)
            strip = features.index_select(1, above).lerp_(features.index_select(1, rows.ceil().long()), share)
            strip = F.interpolate(
                strip.permute(0, 3, 1, 2), (len(rows), 2 * width), mode="bilinear", align_corners=True
            )
            strips.append(self.after(strip)[:, :, margin : margin + _STRIP_ROWS])
        return torch.cat(strips, 2)


class _LinearAsConvolution(nn.Linear):
    """On a CPU, PyTorch's 1x1 convolution is faster than its matrix product."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, tokens: Tensor) -> Tensor:
        column = tokens.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        result = F.conv2d(column, self.weight[:, :, None, None], self.bias)
        return result.permute(0, 2, 3, 1).reshape(*tokens.shape[:-1], self.out_features)


def _float32_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    with torch.autocast("cpu", enabled=False):
        mixed = F.scaled_dot_product_attention(
            query.float(), key.float(), value.float(), mask, scale=options.get("scaling")
        )
    return mixed.transpose(1, 2).contiguous(), None


def _rewrite(module: nn.Module, on_cpu: bool) -> None:
    for name, child in module.named_children():
        _rewrite(child, on_cpu)
        if isinstance(child, WeightStandardizedConv2d):
            setattr(module, name, _standardised_once(child))
        elif isinstance(child, BitGroupNormActivation) and isinstance(child.activation, nn.ReLU):
            child.activation.inplace = True
        elif type(child) is nn.Linear and on_cpu:
            setattr(module, name, _LinearAsConvolution(child))
        elif isinstance(child, DPTFeatureFusionLayer):
            setattr(module, name, _FusionLayer(child))
        elif isinstance(child, DPTDepthEstimationHead) and on_cpu:
            child.add_module("head", _HeadInStrips(child.head))
        elif isinstance(child, BitBackbone) or (isinstance(child, nn.Conv2d) and child.out_channels == 1):
            setattr(module, name, InFloat32(child))


def _standardised_once(layer: Any) -> nn.Module:
    """The plain convolution that `layer` works out again from its weights at every call."""
    shape = layer.in_channels, layer.out_channels, layer.kernel_size, layer.stride, layer.padding
    plain = nn.Conv2d(*shape, dilation=layer.dilation, groups=layer.groups, device="meta")
    weight = F.layer_norm(layer.weight, layer.weight.shape[1:], eps=layer.eps)
    plain.weight, plain.bias = nn.Parameter(weight, requires_grad=False), layer.bias
    return plain if layer.pad is None else nn.Sequential(layer.pad, plain)
