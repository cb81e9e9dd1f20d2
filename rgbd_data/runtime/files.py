"""Finding, reading, naming and safely writing files."""

import hashlib
import itertools
import json
import os
import tomllib
import unicodedata
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs
import yaml

from rgbd_data.errors import InputError
from rgbd_data.runtime.limits import MAX_JSON_BYTES, MAX_SETTINGS_BYTES, MAX_YAML_VALUES, read_at_most


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files under `folder` with one of the lower-case suffixes, in the same order on every system.

    Hidden entries and `__MACOSX` folders are left out. Links are followed, each folder once.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found.extend(path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found, key=Path.as_posix)


def read_document(path: Path, most_json_bytes: int = MAX_JSON_BYTES) -> Any:
    """Parse a TOML or YAML file, by its suffix, or else a JSON file."""
    try:
        if path.suffix.lower() == ".toml":
            return tomllib.loads(read_at_most(path, MAX_SETTINGS_BYTES).decode("utf-8-sig"))
        if path.suffix.lower() in (".yaml", ".yml"):
            return _first_yaml(read_at_most(path, MAX_SETTINGS_BYTES))
        return json.loads(read_at_most(path, most_json_bytes))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{path}: cannot be parsed: {error}") from error


def _first_yaml(text: bytes) -> Any:
    """`ros2 topic echo` writes several documents. Aliases of aliases can stand for billions of values."""
    loader = yaml.SafeLoader(text)
    root = loader.get_node() if loader.check_node() else None
    waiting, values = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.CollectionNode):
            values += len(node.value)
            waiting += itertools.chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        if values > MAX_YAML_VALUES:
            raise ValueError(f"it stands for over {MAX_YAML_VALUES:,} values, which is the limit")
    return root and loader.construct_document(root)


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """A write to a full disk fails without saying to which file."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with naming_failures(path), draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_hash(path: Path) -> str:
    """SHA-256 of a file's bytes, in hex."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(name: str) -> Path:
    """A folder of the user's cache, which `RGBD_DATA_CACHE` moves. It is always safe to delete."""
    folder = Path(os.environ.get("RGBD_DATA_CACHE") or platformdirs.user_cache_dir("rgbd-data"), name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def name_key(name: str) -> str:
    """Equal for names that Windows or macOS would take as one."""
    return unicodedata.normalize("NFC", name).casefold()
