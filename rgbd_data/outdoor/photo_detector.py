"""A pretrained transformers object detector, with its classes mapped to ours."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoModelForObjectDetection

from rgbd_data.errors import InputError
from rgbd_data.outdoor.curation import Found, distinct_objects
from rgbd_data.outdoor.vocabulary import Vocabulary
from rgbd_data.runtime.precision import InFloat32, narrow_weights, reduced_precision
from rgbd_data.runtime.pretrained import load_model
from rgbd_data.sample import Instance

_FROZEN_EPSILON = 1e-5


class PhotoDetector:
    def __init__(self, folder: Path, min_score: float, device: str) -> None:
        self._network, self._processor = load_model(folder, AutoModelForObjectDetection)
        self._min_score, self._device, self._vocabulary = min_score, device, Vocabulary()
        self._names = self._network.config.id2label
        if not any(self._vocabulary.of_text(name).target for name in self._names.values()):
            raise InputError(f"{folder}: none of its classes is a human, an animal or a vehicle")
        self._dtype = reduced_precision(device) if self._network.config.model_type == "detr" else None
        if self._dtype:
            _narrow_detr(self._network, self._dtype)
        self._network.to(device, memory_format=torch.channels_last)

    @torch.inference_mode()
    def __call__(self, rgb: np.ndarray) -> list[Instance]:
        """The objects in a picture, the surest first."""
        height, width = rgb.shape[:2]
        inputs = self._processor(images=rgb, input_data_format="channels_last", return_tensors="pt")
        with torch.autocast(torch.device(self._device).type, self._dtype, enabled=self._dtype is not None):
            outputs = self._network(**inputs.to(self._device))
        (result,) = self._processor.post_process_object_detection(outputs, self._min_score, [(height, width)])
        order = result["scores"].argsort(descending=True)
        boxes = result["boxes"][order].cpu().numpy().clip(0, [width, height] * 2).round(1).tolist()
        names = [self._names[label] for label in result["labels"][order].tolist()]
        meanings = map(self._vocabulary.of_text, names)
        return distinct_objects(list(map(Found, names, meanings, map(tuple, boxes), strict=True)))


def _narrow_detr(network: Any, dtype: torch.dtype) -> None:
    """DETR's frozen batch norms would widen every feature map again, so each joins its convolution."""
    for module in list(network.modules()):
        for (_, conv), (name, norm) in itertools.pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                statistics = norm.running_mean, norm.running_var, _FROZEN_EPSILON, norm.weight, norm.bias
                conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
                setattr(module, name, nn.Identity())
    network.bbox_predictor = InFloat32(network.bbox_predictor)
    network.class_labels_classifier = InFloat32(network.class_labels_classifier)
    narrow_weights(network, dtype)
