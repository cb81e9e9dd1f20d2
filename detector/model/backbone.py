"""A timm backbone's features at strides 8, 16 and 32, with the fused streams added after its stem."""

import logging
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbd_data.detector.model.feature_noise import FeatureNoise, channel_dropout, dsu
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import read_document

STRIDES = (8, 16, 32)
# Transformers take pictures of any size only if told to, and each family has its own words for that.
_ANY_SIZE: tuple[dict[str, Any], ...] = (
    {},
    {"dynamic_img_size": True, "dynamic_img_pad": True},
    {"strict_img_size": False},
)
_WEIGHTS = "model.safetensors"
_PROBE = (1, 3, 64, 96)
# Of the forward pass that this thread is in: what joins the stem's output, and the noise to add.
_joining: ContextVar[tuple[Tensor, FeatureNoise | None]] = ContextVar("joining")


class Backbone(nn.Module):
    """The fused features, which have stride 4, join the backbone's own at that stride.

    `stem` lists the layers before that point. A backbone with no such point, as a plain ViT, has the features
    added to its input picture.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, fused_channels: int, pretrained: bool | Path) -> None:
        super().__init__()
        self.body, maps = _create(name, pretrained)
        info = self.body.feature_info
        reductions = info.reduction()
        self.levels = [_last_nearest(reductions, stride) for stride in STRIDES]
        self.channels = [info.channels()[level] for level in self.levels]
        self.channels_last = maps[-1].shape[1] != self.channels[-1]
        if name.startswith(("mobilenetv3_", "mobilenetv4_")):
            # A MobileNet ends by widening its features for the classifier, which the pyramid would only undo.
            self.channels[-1] = self.body.blocks[-1][0].conv.in_channels
            self.body.blocks[-1] = nn.Identity()
        self.stem = [] if self.channels_last else _stem(self.body)
        joined_channels = info.channels()[reductions.index(4)] if self.stem else 3 * 4 * 4
        self.join = nn.Conv2d(fused_channels, joined_channels, 1, bias=False)
        self.join.weight.data.mul_(0.1)
        if self.stem:
            self.stem[-1].register_forward_hook(_add_fused)
        config = self.body.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]))
        self.register_buffer("deviation", 255 * torch.tensor(config["std"]))

    def normalise(self, rgb: Tensor) -> Tensor:
        """(B, H, W, 3) from 0 to 255 as the (B, 3, H, W) that the backbone was trained on."""
        width = rgb.shape[2]  # whole rows at a time are several times as fast as triples
        rows = rgb.flatten(2).to(torch.float32, copy=True)
        rows.sub_(self.mean.repeat(width)).mul_(self.deviation.reciprocal().repeat(width))
        return rows.view(rgb.shape).permute(0, 3, 1, 2)

    def forward(self, picture: Tensor, fused: Tensor, noise: FeatureNoise | None = None) -> list[Tensor]:
        addend = self.join(fused)
        token = _joining.set((addend, noise))
        maps = self.body(picture if self.stem else picture + F.pixel_shuffle(addend, 4))
        _joining.reset(token)
        features = []
        for level, stride in zip(self.levels, STRIDES, strict=True):
            feature = maps[level].permute(0, 3, 1, 2) if self.channels_last else maps[level]
            size = (picture.shape[2] // stride, picture.shape[3] // stride)
            features.append(
                feature if feature.shape[2:] == size else F.interpolate(feature, size, mode="bilinear")
            )
        if noise is None:
            return features
        return [channel_dropout(feature, noise.channel_dropout_rate, noise.rng) for feature in features]


def _add_fused(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    addend, noise = _joining.get()
    return (output if noise is None else dsu(output, noise.dsu_rate, noise.rng)) + addend.to(output.dtype)


def name_in_folder(folder: Path) -> str:
    """The timm name of the model that `hf download` has put in a folder."""
    if not (folder / _WEIGHTS).is_file():
        raise InputError(f"--model {folder}: has no {_WEIGHTS}")
    config = read_document(folder / "config.json")
    try:
        tag = config.get("pretrained_cfg", {}).get("tag")
        return f"{config['architecture']}.{tag}" if tag else str(config["architecture"])
    except (AttributeError, KeyError) as error:
        raise InputError(f"{folder / 'config.json'}: is not timm's, as it names no architecture") from error


def _create(name: str, pretrained: bool | Path) -> tuple[Any, list[Tensor]]:
    """The model, and its features for a small picture."""
    # timm also takes hub addresses and folders for names; a checkpoint must not be able to send it there.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"--model {name}: neither 'paper' nor a timm model, such as resnet18.a1_in1k")
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)  # it warns of the unused classifier
    causes = []
    for options in _ANY_SIZE:
        try:
            body = timm.create_model(name, features_only=True, **options).eval()
            with torch.no_grad():
                maps = body(torch.zeros(_PROBE))
            break
        except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
            causes.append(error)
    else:
        raise InputError(f"--model {name}: gives no feature maps for pictures of any size: {causes[0]}")
    if pretrained:
        local = {"file": str(pretrained / _WEIGHTS)} if isinstance(pretrained, Path) else None
        try:
            body = timm.create_model(name, True, features_only=True, pretrained_cfg_overlay=local, **options)
            body.eval()
        except Exception as error:  # the hub's client has many kinds
            if local:
                raise InputError(
                    f"{local['file']}: cannot be loaded as {name}: {str(error)[:300]}"
                ) from error
            raise InputError(
                f"--model {name}: its pretrained weights could not be fetched ({error}); "
                f"run `hf download timm/{name} --local-dir FOLDER` elsewhere and give --model FOLDER"
            ) from error
    return body, maps


def _last_nearest(reductions: list[int], stride: int) -> int:
    return min(reversed(range(len(reductions))), key=lambda level: abs(reductions[level] - stride))


def _stem(body: Any) -> list[nn.Module]:
    """The modules that run up to and including the one that outputs stride 4; none if no module does."""
    reductions = body.feature_info.reduction()
    if 4 not in reductions:
        return []
    calls = []
    hooks = [
        m.register_forward_hook(lambda module, _, out: calls.append((module, out))) for m in body.modules()
    ]
    with torch.no_grad():
        wanted = body(torch.zeros(_PROBE))[reductions.index(4)]
    for hook in hooks:
        hook.remove()
    modules = [module for module, _ in calls]
    makers = [i for i, (module, out) in enumerate(calls) if out is wanted and modules.count(module) == 1]
    return modules[: makers[-1] + 1] if makers else []
