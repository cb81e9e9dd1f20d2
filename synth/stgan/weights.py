"""The description that a weights file carries, which can be read without PyTorch."""

import json
from pathlib import Path
from typing import Any

import safetensors

from rgbd_data.errors import InputError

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
        raise unusable(path, "it is not a whole safetensors file") from error
    except (KeyError, TypeError, ValueError) as error:
        raise unusable(path, "it does not describe itself as such") from error
    return description


def unusable(path: Path, cause: str) -> InputError:
    return InputError(f"{path}: not weights from `rgbd-data train-compositor`: {cause}")
