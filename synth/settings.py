"""Everything that decides what a sample looks like. `docs/generating.md` explains each setting."""

import dataclasses
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rgbd_data.errors import InputError

Range = tuple[float, float]

MAX_OBJECTS = 200
MAX_SIDE_PX = 4096
MAX_DISTANCE_MM = 60_000  # 16-bit depth ends at 65,535
MAX_JITTER_DEGREES = 10
_BIN_SIDE_MM = (10, 10_000)
CHOICES = {
    "placement": ("stgan", "surface", "heap", "random"),
    "sensor": ("none", "kinect", "realsense", "smoothed"),
    "renderer": ("native", "pyrender"),
    "recipe": ("default", "paper"),
}
RANGE_LIMITS: dict[str, Range] = {
    "objects": (0, MAX_OBJECTS),
    "distance": (1, MAX_DISTANCE_MM),
    "azimuth": (-360, 360),
    "elevation": (5, 90),
    "x": (0, 1),
    "y": (0, 1),
    "z": (0, 10),
    "roll": (-180, 180),
    "pitch": (-180, 180),
    "yaw": (-180, 180),
}
_TURNS = ("roll", "pitch", "yaw")
_PLACEMENT_DEFAULTS: dict[str, dict[str, Any]] = {
    "surface": dict.fromkeys(_TURNS, (0, 0)),
    "heap": dict.fromkeys(_TURNS, (0, 0)) | {"objects": (1, 50)},
    "random": dict.fromkeys(_TURNS, (-180, 180)),
}
_UNUSED = {"stgan": {"z"}, "surface": {"z", *_TURNS}, "heap": {"x", "y", "z"}, "random": set()}
_PATHS = ("backgrounds", "camera", "compositor", "distractors")


@dataclass(frozen=True)
class Settings:
    """Build these with `Settings.of`, which checks them."""

    seed: int = 0
    size: tuple[int, int] | None = None
    camera: Path | None = None
    units: str | None = None
    backgrounds: Path | None = None
    background_depth: str = "dpt-hybrid"
    bin: tuple[float, float, float] | Path | None = None  # its inner size in mm, or its CAD file
    distractors: Path | None = None
    objects: Range = (3, 8)
    distance: Range | None = None
    azimuth: Range = (0, 360)
    elevation: Range | None = None
    jitter: float | None = None  # in degrees
    x: Range = (0.04, 0.96)
    y: Range = (0.04, 0.96)
    z: Range = (0, 1)
    roll: Range = (-30, 30)
    pitch: Range = (-5, 5)
    yaw: Range = (-5, 5)
    placement: str = "stgan"
    compositor: Path | None = None
    depth: str = "render"
    sensor: str = "none"
    renderer: str = "native"

    @property
    def frames_keep_scale(self) -> bool:
        """Whether RGB-D backgrounds are the user's own cell, and so are neither cropped nor scaled."""
        return self.placement == "heap" or self.jitter is not None

    @classmethod
    def of(cls, **options: Any) -> Settings:
        """Settings from values as the command line, a settings file or Python gives them; None is unset."""
        given = {name: parse_option(name, value) for name, value in options.items() if value is not None}
        if given.pop("recipe", None) == "paper":
            given = {"placement": "stgan", "depth": "dpt-hybrid"} | given
        if given.get("depth", "render") != "render":
            given = {"background_depth": given["depth"]} | given
        if "bin" in given:
            given = {"placement": "heap"} | given
        settings = cls(**_PLACEMENT_DEFAULTS.get(given.get("placement", ""), {}) | given)
        if settings.sensor != "none" and settings.depth != "render":
            raise InputError(
                "--sensor needs metric depth, which a depth model does not give; drop one of them"
            )
        if settings.compositor and settings.placement != "stgan":
            raise InputError(
                f"--compositor is not used by --placement {settings.placement}; drop one of them"
            )
        if settings.bin and settings.backgrounds:
            raise InputError(
                "--bin draws a bin, and --backgrounds shows yours; drop one of them "
                "(frames of the empty bin need only --placement heap)"
            )
        if settings.placement == "random" and (fixed := sorted(given.keys() & {"bin", "jitter"})):
            raise InputError(f"--{fixed[0]} is for parts that rest, not --placement random; drop one of them")
        if unused := sorted(given.keys() & _UNUSED[settings.placement]):
            raise InputError(
                f"--{unused[0]} has no effect with --placement {settings.placement}; use --placement random"
            )
        return settings

    @classmethod
    def from_file(cls, path: Path, **options: Any) -> Settings:
        """Settings from a TOML, YAML or JSON file, whose paths start at its folder. `options` win over it."""
        from rgbd_data.runtime.files import read_document

        document = read_document(path)
        if not isinstance(document, dict):
            raise InputError(f"{path}: must hold settings by name, such as seed and size")
        stored = {}
        for key, value in document.items():
            name = str(key).replace("-", "_")
            try:
                parsed = None if value is None else parse_option(name, value)
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
            stored[name] = path.parent / parsed if isinstance(parsed, Path) else parsed
        return cls.of(**stored | {name: value for name, value in options.items() if value is not None})


def parse_option(name: str, value: Any) -> Any:
    try:
        return _parse(name, value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"--{name.replace('_', '-')} {value}: {error}") from error


def _parse(name: str, value: Any) -> Any:
    if name in RANGE_LIMITS:
        low, high = _pair(value, ":", "MIN:MAX or one number")
        least, most = RANGE_LIMITS[name]
        if not least <= low <= high <= most:
            unit = ", in millimetres" if name == "distance" else ""
            raise ValueError(f"needs {least} <= MIN <= MAX <= {most}{unit}")
        return _whole(low, high) if name == "objects" else (low, high)
    if name == "size":
        size = _whole(*_pair(value, "x", "WIDTHxHEIGHT or one number"))
        if not 32 <= min(size) <= max(size) <= MAX_SIDE_PX:
            raise ValueError(f"each side must be 32 to {MAX_SIDE_PX} pixels")
        return size
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise ValueError(f"must be one of {', '.join(CHOICES[name])}")
        return value
    if name in _PATHS:
        return Path(value)
    if name == "bin":
        return _bin(value)
    if name == "jitter":
        least, most = _pair(value, ":", "one number")
        if not 0 <= least == most <= MAX_JITTER_DEGREES:
            raise ValueError(f"must be one number of degrees, from 0 to {MAX_JITTER_DEGREES}")
        return most
    if name == "seed":
        return int(str(value))
    if name not in (field.name for field in dataclasses.fields(Settings)):
        raise ValueError("no such setting")
    return str(value)


def _bin(value: Any) -> tuple[float, ...] | Path:
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if isinstance(value, Path) or re.search(r"\.\d?[a-z]{2,}$", text, re.IGNORECASE):
        return Path(value)
    if not re.fullmatch(r"\d+(\.\d*)?(x\d+(\.\d*)?){2}", text, re.IGNORECASE):
        raise ValueError("write it as LENGTHxWIDTHxHEIGHT in millimetres, or name a CAD file")
    sides, (least, most) = tuple(map(float, text.lower().split("x"))), _BIN_SIDE_MM
    if min(sides[:2]) < least or sides[2] < 1 or max(sides) > most:
        raise ValueError(
            f"the floor's sides must be {least} to {most:,} millimetres, and the height 1 or more"
        )
    return sides


def _pair(value: Any, separator: str, form: str) -> Range:
    words = value if isinstance(value, list | tuple) else str(value).lower().split(separator)
    try:
        numbers = [float(word) for word in words]
    except ValueError:
        numbers = []
    if len(numbers) not in (1, 2) or not all(map(math.isfinite, numbers)):
        raise ValueError(f"write it as {form}")
    return numbers[0], numbers[-1]


def _whole(a: float, b: float) -> tuple[int, int]:
    if a % 1 or b % 1:
        raise ValueError("needs whole numbers")
    return int(a), int(b)
