"""`parts.toml`: what a user knows about a part and its file does not say."""

import logging
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from PIL import ImageColor

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import entries, folded, read_document
from rgbd_data.sample import MATERIALS
from rgbd_data.synth.cad.units import unit_name

log = logging.getLogger(__name__)
_FOLDERS_ABOVE = 2


@dataclass(frozen=True)
class PartSettings:
    unit: str | None = None
    length_mm: float | None = None  # the longest side of the bounding box
    colour: tuple[int, ...] | None = None  # sRGB, 0 to 255
    material: str | None = None
    up: tuple[float, ...] | None = None  # a unit vector in the file's frame


def read_settings(folder: Path, models: Sequence[str], whole_folder: bool) -> dict[str, PartSettings]:
    """Each model's settings, from every `parts.toml` from the model up to a little above `folder`.

    A deeper file wins over a higher one, and a file's name over a pattern. Where `models` is the
    `whole_folder`, a heading there that matches nothing is a slip that would leave a part at the wrong size.
    """
    folder = folded(folder)
    paths = {folder / model: model for model in models}
    above = folder.parents[:_FOLDERS_ABOVE]
    chosen: dict[str, dict[str, Any]] = {model: {} for model in models}
    for parent in sorted({*above, *(folder / parent for model in models for parent in Path(model).parents)}):
        if not (path := _settings_file(parent)):
            continue
        below = {
            one.relative_to(parent).as_posix(): model for one, model in paths.items() if parent in one.parents
        }
        for key, entry in sorted(
            read_document(path, syntax=".toml").items(), key=lambda item: item[0] in below
        ):
            values = _parse_entry(entry, f'{path}: ["{key}"]')
            matched = [below[name] for name in _matches(key, list(below))]
            if parent in above and not matched and not (parent / key).exists():
                matched = _matches(key, list(models))  # as written from `folder`
            if parent in above and matched:
                log.info('Using ["%s"] of %s', key, path)
            elif whole_folder and not matched and parent not in above:
                raise InputError(f'{path}: ["{key}"] matches no CAD file; give its path from {path.parent}')
            for model in matched:
                chosen[model].update(values)
    return {model: PartSettings(**values) for model, values in chosen.items()}


def _settings_file(folder: Path) -> Path | None:
    """In any case, or with the `.txt` that Notepad adds."""
    files = entries(folder) if os.access(folder, os.R_OK) else {}
    found = [files[name] for name in ("parts.toml", "parts.toml.txt") if name in files]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]}: keep one of them")
    return found[0] if found else None


def _matches(key: str, names: list[str]) -> list[str]:
    key = key.replace("\\", "/").removeprefix("./")
    if key in names:
        return [key]
    return [name for name in names if fnmatchcase(name.lower(), key.lower())]


def _parse_entry(entry: Any, origin: str) -> dict[str, Any]:
    if not isinstance(entry, dict) or any(isinstance(value, dict) for value in entry.values()):
        raise InputError(f'{origin}: settings go under a file name in quotes, such as ["nut/m10.stl"]')
    values = {}
    for written, value in entry.items():
        key = _OTHER_SPELLINGS.get(written, written)
        if key not in _PARSERS:
            raise InputError(f"{origin}: unknown setting {written!r}; use {', '.join(_PARSERS)}")
        values[key] = _PARSERS[key](value, f"{origin} {written}")
    if "unit" in values and "length_mm" in values:
        raise InputError(f"{origin}: give unit or length_mm, not both")
    if "unit" in values or "length_mm" in values:  # either replaces what a wider entry said of the size
        return {"unit": None, "length_mm": None} | values
    return values


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _length(value: Any, origin: str) -> float:
    if not _is_number(value) or value <= 0:
        raise InputError(f"{origin}: {value!r} is not a positive number of millimetres")
    return float(value)


def _colour(value: Any, origin: str) -> tuple[int, ...]:
    if isinstance(value, list) and len(value) == 3 and all(type(c) is int and 0 <= c <= 255 for c in value):
        return tuple(value)
    try:
        return tuple(min(channel, 255) for channel in ImageColor.getrgb(str(value))[:3])
    except ValueError:
        raise InputError(f'{origin}: {value!r} is no colour; use "#c02020", "red" or [192, 32, 32]') from None


def _material(value: Any, origin: str) -> str:
    if str(value).lower() not in MATERIALS:
        raise InputError(f"{origin}: unknown material {value!r}; use one of {', '.join(MATERIALS)}")
    return str(value).lower()


def _up(value: Any, origin: str) -> tuple[float, ...]:
    if isinstance(value, str) and (axis := re.fullmatch(r"([+-]?)([xyz])", value.lower())):
        return tuple(float(axis[1] + "1") if name == axis[2] else 0.0 for name in "xyz")
    if isinstance(value, list) and len(value) == 3 and all(map(_is_number, value)) and any(value):
        return tuple(component / math.hypot(*value) for component in value)
    raise InputError(f'{origin}: {value!r} is no direction; use "z", "-y" or [0, 0, 1]')


_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "unit": unit_name,
    "length_mm": _length,
    "colour": _colour,
    "material": _material,
    "up": _up,
}
_OTHER_SPELLINGS = {"units": "unit", "length": "length_mm", "color": "colour", "up_axis": "up"}
