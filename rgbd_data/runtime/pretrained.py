"""Finding and loading pretrained transformers models. Code that comes with a model is never run."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import file_hash

_SETTINGS = ("config.json", "preprocessor_config.json")
_WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")  # by preference; each with its shards and index
_HUB_TIMEOUT_S = 5


def model_folder(model: str) -> Path:
    """`model` if that is a folder; else the copy of that Hugging Face id in the cache, fetched if need be."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or folder.exists() or model.startswith(".") or model.count("/") != 1:
            raise InputError(f"{model}: neither a model's folder nor a Hugging Face id such as owner/name")
        folder = _cached(model) or _download(model)
    if missing := _missing(folder):
        raise InputError(f"{model}: not a transformers model, as it has no {' and no '.join(missing)}")
    return folder


def model_digest(folder: Path) -> str:
    """SHA-256, in hex, of a model's settings and weights. It does not depend on where they lie."""
    files = [*(folder / name for name in _SETTINGS), *_weights(folder)]
    return hashlib.sha256("".join(map(file_hash, files)).encode()).hexdigest()


def load_model(folder: Path, auto_class: Any) -> tuple[Any, Any]:
    """The float32 network that one of transformers' `AutoModelFor...` classes builds, and its processor."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # missing weights are checked below
    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, **safely)
        network, report = auto_class.from_pretrained(
            folder, dtype=torch.float32, weights_only=True, output_loading_info=True, **safely
        )
    except Exception as error:  # each file's parser has errors of its own
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{folder}: cannot be loaded by {auto_class.__name__}: {cause}") from error
    # A DPT's first fusion layer has a branch that never runs, and that some checkpoints leave out.
    if lacking := sorted(key for key in report["missing_keys"] if "layers.0.residual_layer1" not in key):
        raise InputError(f"{folder}: lacks {len(lacking)} of this task's weights, such as {lacking[0]}")
    return network.eval().requires_grad_(False), processor


def _weights(folder: Path) -> list[Path]:
    return next((files for pattern in _WEIGHTS if (files := sorted(folder.glob(pattern)))), [])


def _missing(folder: Path) -> list[str]:
    missing = [name for name in _SETTINGS if not (folder / name).is_file()]
    return missing if _weights(folder) else [*missing, "model.safetensors"]


def _cached(model: str) -> Path | None:
    import huggingface_hub as hub

    with suppress(ValueError):  # a malformed id, which the download reports
        config = hub.try_to_load_from_cache(model, _SETTINGS[0])
        if isinstance(config, str) and not _missing(Path(config).parent):
            return Path(config).parent
    return None


def _download(model: str) -> Path:
    import huggingface_hub as hub

    try:
        # One request with no retries, so that a hub which is out of reach is known at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(model, _SETTINGS[0]), timeout=_HUB_TIMEOUT_S)
        for pattern in _WEIGHTS:
            folder = Path(hub.snapshot_download(model, allow_patterns=[pattern, _SETTINGS[1]]))
            if _weights(folder):
                break
        hub.hf_hub_download(model, _SETTINGS[0])  # last, so that a cached copy that has it is whole
    except Exception as error:  # the hub's client passes on the errors of several libraries
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{model}: no such folder, and it cannot be fetched from Hugging Face: {cause}\n"
            f"To use a local folder, run `hf download {model} --local-dir FOLDER` where there is a network, "
            "copy FOLDER here and give its path in place of the model's name."
        ) from error
    return folder
