"""The folder of a training run. A stopped run is taken up again, and no other is ever written over."""

import csv
import io
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import read_document, replacing

BEST, STATE = "best.safetensors", "resume.safetensors"
SETTINGS, RESULT, METRICS, CURVES = "settings.json", "result.json", "metrics.csv", "curves.png"
MESHES = "best.meshes.npz"
_LOCK = ".lock"


def numbered(folder: Path) -> Iterator[Path]:
    """`folder`, `folder-2`, `folder-3` and so on."""
    yield folder
    yield from (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))


@contextmanager
def claim(out: Path | None, default: Path, settings: Mapping[str, Any]) -> Iterator[Path]:
    """Lock `out` or, without it, the first folder named after `default` that this run may use."""
    settings = json.loads(json.dumps(settings))
    for folder in numbered(default) if out is None else [out]:
        with ExitStack() as stack:
            obstacle = _obstacle(folder, settings)
            if obstacle is None:
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
                except filelock.Timeout:
                    obstacle = "another run is writing here"
                else:
                    write_json(folder / SETTINGS, settings)
                    yield folder
                    return
    raise InputError(f"{out}: {obstacle}; choose another --out")


def _obstacle(folder: Path, settings: Mapping[str, Any]) -> str | None:
    if not folder.exists():
        return None
    if not folder.is_dir():
        return "is a file"
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")} - {MESHES}
    if RESULT in names:
        return "holds a finished run"
    if not names or (names == {SETTINGS} and "fingerprints" in read_document(folder / SETTINGS)):
        return None  # at most a run that ended before it had learnt anything
    if not {SETTINGS, STATE} <= names:
        return "holds other files"
    stored = read_document(folder / SETTINGS)
    if changed := [name for name in settings if stored.get(name) != settings[name]]:
        return f"holds a stopped run with other settings or data ({', '.join(changed)})"
    return None


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=1).encode())


def write_metrics(path: Path, rows: Sequence[Mapping[str, float]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in rows)
    with replacing(path) as file:
        file.write(text.getvalue().encode())
