"""A trained detector as one safetensors file, which carries all that is needed to rebuild it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rgbd_data import __version__
from rgbd_data.detector.model.paper import PaperNetwork
from rgbd_data.detector.model.pyramid import PyramidNetwork
from rgbd_data.detector.settings import PAPER, ModelConfig, Streams
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import replacing

FORMAT = 1
_KEY = "rgbd-data detector"

Network = PaperNetwork | PyramidNetwork


def build_network(config: ModelConfig, pretrained: bool | Path = False) -> Network:
    network = PaperNetwork(config) if config.model == PAPER else PyramidNetwork(config, pretrained)
    return network.to(memory_format=torch.channels_last)


@dataclass
class Checkpoint:
    config: ModelConfig
    network: Network
    threshold: float  # the score at which F1 peaked in validation
    training: dict[str, Any]  # the run's settings and scores, for the record

    def save(self, path: Path) -> None:
        tensors = self.network.state_dict()
        if not _finite(tensors):
            raise InputError(f"{path}: left as it was, because the new weights are not all finite")
        facts = {"design": asdict(self.config), "threshold": self.threshold, "training": self.training}
        write_tensors(path, tensors, facts)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        """Reads numbers and JSON only, and downloads nothing."""
        tensors, facts = read_tensors(path)
        try:
            config = config_from(facts["design"])
            checkpoint = cls(config, build_network(config), float(facts["threshold"]), facts["training"])
            checkpoint.network.load_state_dict(tensors)
        except (InputError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{path}: does not hold a whole detector: {str(error)[:300]}") from error
        if not _finite(tensors):
            raise InputError(f"{path}: is damaged: its weights are not all finite")
        return checkpoint


def config_from(fields: Mapping[str, Any]) -> ModelConfig:
    # Version 0.1 stored no `focal_scaling`, and a ratio of 1 where it knew no camera.
    scaling = "never" if fields["model"] == PAPER or fields.get("focal_ratio", 1) == 1 else "wider"
    return ModelConfig(
        **{
            "focal_scaling": scaling,
            **fields,
            "classes": tuple(fields["classes"]),
            "streams": Streams(**fields["streams"]),
        }
    )


def copy_weights(source: Checkpoint, network: Network, classes: tuple[str, ...]) -> None:
    """Start `network` from `source`. Classes match by name, and a new one keeps its fresh outputs."""
    old, new = source.network.state_dict(), network.state_dict()
    old_classes = source.config.classes
    pairs = [(old_classes.index(name), index) for index, name in enumerate(classes) if name in old_classes]
    for old_index, new_index in [(-1, -1), *pairs]:
        old_rows = source.network.class_rows(old_index)
        for name, rows in network.class_rows(new_index).items():
            new[name][rows] = old[name][old_rows[name]]
    fresh = network.class_rows(-1).keys() | (new.keys() - old.keys())  # a mask head may be new, or go
    network.load_state_dict({name: (new if name in fresh else old)[name] for name in new})


def write_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    """The file is replaced in one step."""
    metadata = {_KEY: json.dumps({"format": FORMAT, "version": __version__, **facts})}
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replacing(path) as file:
        file.write(safetensors.torch.save(packed, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; train-detector writes best.safetensors in its --out folder")
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {})[_KEY])
            if facts["format"] != FORMAT:
                raise InputError(f"{path}: checkpoint format {facts['format']} needs a newer rgbd-data")
            return {name: file.get_tensor(name).clone() for name in file.keys()}, facts  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: is cut short, or is not a safetensors file ({error})") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: is a safetensors file, but not one that train-detector wrote") from error


def _finite(tensors: Mapping[str, Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())
