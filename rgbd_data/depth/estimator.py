"""Depth from one photo, by a pretrained model. Importing this module loads nothing heavy."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rgbd_data.errors import InputError
from rgbd_data.runtime.pretrained import load_model, model_folder

if TYPE_CHECKING:
    import numpy as np
    import torch


MODELS = {
    "dpt-hybrid": "Intel/dpt-hybrid-midas",
    "depth-anything-v2": "depth-anything/Depth-Anything-V2-Small-hf",
}
_INVERSE_DEPTH_TYPES = ("dpt", "depth_anything")  # unless the checkpoint says that it is metric
_DISTANCE_TYPES = ("depth_pro", "glpn", "zoedepth")
_NEAREST_M = 0.1  # keeps a metric model's stray zero from taking the whole inverse range


def batch_size(device: str) -> int:
    """On a CPU, more than one picture would only spill out of the cache."""
    return 1 if device == "cpu" else 16


def batches_at_once(device: str, cores: int, gpus: int = 1) -> int:
    """A GPU takes three, so that one is decoded and one encoded while it runs another."""
    return cores if device == "cpu" else min(cores, 3 * gpus)


def locate_model(model: str) -> Path:
    """The folder of a model named in `MODELS`, of a Hugging Face id, fetched if need be, or a local one."""
    if model not in MODELS and "/" not in model and not Path(model).exists():
        raise InputError(
            f"{model}: not a depth model; give {', '.join(MODELS)}, a Hugging Face id or a local folder"
        )
    return model_folder(MODELS.get(model, model))


class DepthEstimator:
    """Turns (H, W, 3) uint8 pictures into (H, W) uint16 `relative` depth: 1 is farthest, 65535 nearest.

    The same list of pictures and the same thread count give the same bytes.
    """

    def __init__(self, model: str | Path, device: str = "cpu") -> None:
        folder = model_folder(str(model)) if isinstance(model, Path) else locate_model(model)

        from transformers import AutoModelForDepthEstimation

        from rgbd_data.depth.network import FastNetwork
        from rgbd_data.runtime.devices import torch_device

        network, self._processor = load_model(folder, AutoModelForDepthEstimation)
        kind = network.config.model_type
        if kind not in (known := _INVERSE_DEPTH_TYPES + _DISTANCE_TYPES):
            raise InputError(f"{model}: is a {kind} model; the depth models known are {', '.join(known)}")
        says_metric = getattr(network.config, "depth_estimation_type", None) == "metric"
        self._gives_distance = says_metric or kind in _DISTANCE_TYPES
        self._model = model
        self._device = device = torch_device(device)
        self._network = FastNetwork(network, device)
        self.batch_size = batch_size(device)

    def __call__(self, rgbs: Sequence[np.ndarray]) -> list[np.ndarray]:
        inputs = self._prepare(rgbs) if rgbs else []
        depths = {}
        by_shape = sorted(range(len(rgbs)), key=lambda i: inputs[i].shape)
        for _, group in itertools.groupby(by_shape, key=lambda i: inputs[i].shape):
            while batch := list(itertools.islice(group, self.batch_size)):
                outputs = self._network([inputs[i] for i in batch])
                sizes = [rgbs[i].shape[:2] for i in batch]
                results = self._processor.post_process_depth_estimation(outputs, sizes)
                for i, size, result in zip(batch, sizes, results, strict=True):
                    depths[i] = self._stored(result["predicted_depth"].reshape(size).cpu().numpy())
        return [depths[i] for i in range(len(rgbs))]

    def _prepare(self, rgbs: Sequence[np.ndarray]) -> list[torch.Tensor]:
        """On the network's device, which is sent all before it starts on any, so that nothing waits."""
        import numpy as np
        import torch

        pictures = [
            torch.from_numpy(np.require(rgb, requirements=["C", "W"])).to(self._device) for rgb in rgbs
        ]
        return self._processor(images=pictures, input_data_format="channels_last")["pixel_values"]

    def _stored(self, prediction: np.ndarray) -> np.ndarray:
        import numpy as np

        from rgbd_data.images import quantise_relative

        if not np.isfinite(prediction).all():
            raise InputError(f"{self._model}: gives depths that are not numbers; its weights may be damaged")
        return quantise_relative(1 / prediction.clip(_NEAREST_M) if self._gives_distance else prediction)
