"""The weights file: each stage's layers, and a description."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import replacing
from rgbd_data.synth.stgan.generator import LAYER_SHAPES, StageWeights

SHIPPED_WEIGHTS = Path(__file__).with_name("compositor.safetensors")
FORMAT = 1
METADATA_KEY = "rgbd-data compositor"
MAX_STAGES = 8


def read_description(path: Path) -> dict[str, Any]:
    """The format, the number of stages, the command that made the weights and their scores."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safetensors.safe_open(path, "numpy") as weights:
            description = json.loads(weights.metadata()[METADATA_KEY])
        if description["format"] != FORMAT:
            raise InputError(f"{path}: format {description['format']} needs a newer rgbd-data")
        if description["stages"] not in range(1, MAX_STAGES + 1):
            raise ValueError
    except safetensors.SafetensorError as error:
        raise _unusable(path, "it is not a whole safetensors file") from error
    except (KeyError, TypeError, ValueError) as error:
        raise _unusable(path, "it does not describe itself as such") from error
    return description


def read_weights(path: Path) -> list[StageWeights]:
    numbers = range(read_description(path)["stages"])
    shapes = {f"{layer}.weight": shape for layer, shape in LAYER_SHAPES.items()}
    shapes |= {f"{layer}.bias": shape[:1] for layer, shape in LAYER_SHAPES.items()}
    try:
        stored = safetensors.numpy.load_file(path)
    except TypeError as error:  # bfloat16, for one
        raise _unusable(path, "its numbers are not float32") from error
    if {key: array.shape for key, array in stored.items()} != _by_key([shapes for _ in numbers]):
        raise _unusable(path, "its layers are those of another network")
    if not all(np.isfinite(array).all() for array in stored.values()):
        raise _unusable(path, "some weights are not numbers")
    return [{name: _for_products(stored[_key(number, name)]) for name in shapes} for number in numbers]


def write_weights(path: Path, stages: Sequence[StageWeights], description: dict[str, Any]) -> None:
    description = {"format": FORMAT, "stages": len(stages)} | description
    arrays = {key: np.ascontiguousarray(array) for key, array in _by_key(stages).items()}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, {METADATA_KEY: json.dumps(description)}))


def _key(stage: int, name: str) -> str:
    return f"stages.{stage}.{name}"


def _by_key(stages: Sequence[StageWeights]) -> dict[str, Any]:
    return {_key(number, name): value for number, stage in enumerate(stages) for name, value in stage.items()}


def _for_products(weight: np.ndarray) -> np.ndarray:
    """The same float32 values, with outputs and then inputs last in memory, so that no layer copies them."""
    order = (2, 3, 1, 0) if weight.ndim == 4 else tuple(range(weight.ndim))
    return np.ascontiguousarray(weight.transpose(order), np.float32).transpose(np.argsort(order))


def _unusable(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: not weights from `rgbd-data train-compositor`: {cause}")
