"""A CAD file on disk, with its settings and the side files that it may name."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from rgbd_data.formats.bop.reader import stated_classes
from rgbd_data.runtime.files import file_hash
from rgbd_data.synth.cad.settings import PartSettings

CAD_SUFFIXES = (".stl", ".obj", ".ply", ".off", ".glb", ".gltf", ".dae", ".3mf", ".step", ".stp")
# Options of an MTL `map_Kd` line, such as `-s 1 1 1` or `-clamp on`, come before the file's name.
_MAP_OPTIONS = re.compile(r"^(-[a-z]+(\s+(on|off|[-+.\d]+)(?=\s))+\s+)+")


@dataclass(frozen=True)
class CadFile:
    folder: Path  # the CAD folder
    model: str  # the file's path from there
    settings: PartSettings
    units: str | None  # `--units`

    @property
    def path(self) -> Path:
        return self.folder / self.model

    @property
    def is_bop(self) -> bool:
        return self.path.stem.startswith("obj_") and self.path.with_name("models_info.json").is_file()

    @property
    def label(self) -> str:
        first, *rest = PurePosixPath(self.model).parts
        if self.is_bop and (number := self.path.stem.removeprefix("obj_")).isdecimal():
            return stated_classes(self.path.with_name("models_info.json")).get(int(number), self.path.stem)
        return unicodedata.normalize("NFC", first if rest else self.path.stem)  # as a keyboard types it

    def side_file(self, reference: str, beside: str = "") -> Path | None:
        """The file that the model means by `reference`, if it is there.

        Models come from strangers, so nothing outside the CAD folder (or, behind a link, the model's
        own folder) is ever opened. `beside` is the reference of an MTL that may hold this one.
        """
        places = [self.path.parent]
        if beside and (holder := self.side_file(beside)):
            places.insert(0, holder.parent)
        allowed = (self.folder.resolve(), self.path.parent.resolve(), self.path.resolve().parent)
        for name in self._spellings(reference):
            for place in places:
                found = _find(place, name)
                if found and any(found.resolve().is_relative_to(root) for root in allowed):
                    return found
        return None

    def side_hashes(self, references: Sequence[Sequence[str]]) -> list[str | None]:
        """The hash of what each (reference, beside) pair finds today."""
        paths = (self.side_file(*reference) for reference in references)
        return [file_hash(path) if path else None for path in paths]

    def _spellings(self, reference: str) -> Iterator[str]:
        """As written; then by name alone, since exporters write paths of the author's own computer."""
        written = _MAP_OPTIONS.sub("", reference.strip()).strip('"').replace("\\", "/")
        for name in (written, unquote(written).removeprefix("file://")):
            if not re.match(r"/|\w+:", name):
                yield name
            elif (absolute := Path(os.path.normpath(name))).is_relative_to(self.folder.resolve()):
                yield Path(os.path.relpath(absolute, self.path.parent.resolve())).as_posix()
            yield PurePosixPath(name).name
            yield f"textures/{PurePosixPath(name).name}"


def _find(place: Path, name: str) -> Path | None:
    """A regular file under any case of its name, as Windows and macOS would find it."""
    try:
        for step in PurePosixPath(name).parts:
            if not (place / step).exists():
                step = min(entry.name for entry in place.iterdir() if entry.name.lower() == step.lower())
            place = place / step
        return place if place.is_file() else None
    except OSError, ValueError:  # no match, or a name that no file can have
        return None


def text_hash(*items: object) -> str:
    """SHA-256 of plain values, in hex."""
    return hashlib.sha256(ascii(items).encode()).hexdigest()
