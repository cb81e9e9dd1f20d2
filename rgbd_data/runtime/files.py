"""Finding, reading, naming and safely writing files."""

import hashlib
import itertools
import json
import os
import time
import tomllib
import unicodedata
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import platformdirs
import yaml

from rgbd_data.errors import InputError
from rgbd_data.runtime.limits import (
    MAX_JSON_BYTES,
    MAX_SETTINGS_BYTES,
    MAX_YAML_VALUES,
    read_at_most,
)

MANIFEST, PROGRESS = "dataset.json", ".progress"  # which mark a whole dataset, and one being written
_RENAME_WAITS_S = 0.01, 0.05, 0.2, 0.7, 2
# What NumPy raises for a damaged `.npy` or `.npz`, besides ValueError.
BAD_ARRAY_ERRORS = (
    SyntaxError,
    TokenError,
    EOFError,
    MemoryError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files under `folder` with one of the lower-case suffixes, in the same order on every system.

    Hidden entries and `__MACOSX` folders are left out. Links are followed, each folder once. Datasets
    inside `folder` count only if it holds nothing else, so that one run's output is not the next one's input.
    """
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found: list[Path] = []
    datasets: list[Path] = []
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if (
            seen
            and real not in seen
            and (PROGRESS in folders or (MANIFEST in names and is_dataset(Path(parent))))
        ):
            datasets += [Path(parent)] * (MANIFEST in names)
            seen.add(real)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found.extend(path for path in paths if path.suffix.lower() in suffixes)
    found = found or [path for dataset in datasets for path in find_files(dataset, suffixes)]
    return sorted(found, key=Path.as_posix)


def is_dataset(folder: Path) -> bool:
    """Other tools use the manifest's name too."""
    return (folder / MANIFEST).is_file() and (folder / "annotations").is_dir() and (folder / "rgb").is_dir()


def enclosing_dataset(file: Path) -> Path | None:
    """The dataset that this file is a picture of."""
    return next(filter(is_dataset, file.parents[:3]), None)


def read_document(path: Path, most_json_bytes: int = MAX_JSON_BYTES, syntax: str | None = None) -> Any:
    """Parse a TOML or YAML file, by its suffix or by that of `syntax`, or else a JSON file."""
    syntax = syntax or path.suffix.lower()
    try:
        if syntax == ".toml":
            return tomllib.loads(read_at_most(path, MAX_SETTINGS_BYTES).decode("utf-8-sig"))
        if syntax in (".yaml", ".yml"):
            return first_yaml(read_at_most(path, MAX_SETTINGS_BYTES))
        return json.loads(read_at_most(path, most_json_bytes))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
            raise InputError(f"{path}: cannot be parsed: line {mark.line + 1}: {error.problem}") from error
        raise InputError(f"{path}: cannot be parsed: {error}") from error


class _YamlLoader(yaml.SafeLoader):
    """YAML 1.1 reads `3:8` as 188, a number in base 60. Here it stays text."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.endswith((":int", ":float")) and isinstance(node.value, str) and ":" in node.value:
            return node.value
        return super().construct_object(node, deep)


def first_yaml(text: bytes | str) -> Any:
    """`ros2 topic echo` writes several documents. Aliases of aliases can stand for billions of values."""
    loader = _YamlLoader(text)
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
def draft_in(folder: Path) -> Iterator[Path]:
    """A new hidden name. A file that still has it at the end is deleted."""
    draft = folder / f".{uuid.uuid4().hex}.draft"
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft_in(path.parent) as draft:
        with naming_failures(path), draft.open("wb") as file:
            yield file
        put_in_place(draft, path)


def put_in_place(draft: Path, path: Path) -> None:
    """Rename, and try again for a few seconds: Windows refuses while a virus scanner reads either file."""
    for wait_s in _RENAME_WAITS_S:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(wait_s)
    draft.replace(path)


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


def entries(folder: Path) -> dict[str, Path]:
    """What a folder holds, by lower-case name, with no hidden files. A missing folder holds nothing."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {path.name.lower(): path for path in paths if not path.name.startswith(".")}


def folded(path: Path) -> Path:
    """Absolute, with `..` folded away, but links kept: users link photos in from other disks."""
    return Path(os.path.normpath(path.absolute()))
