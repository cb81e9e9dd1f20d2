"""A reader's input, `Source`, and its output, `Contents`."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rgbd_data.captures.frame import FrameOptions
from rgbd_data.captures.reader import is_live
from rgbd_data.dataset.model_files import ModelFile
from rgbd_data.dataset.splits import SPLIT_WORD, split_named
from rgbd_data.errors import MALFORMED, InputError
from rgbd_data.runtime.files import entries, find_files
from rgbd_data.runtime.limits import MAX_TEXT_BYTES, read_at_most
from rgbd_data.sample import Sample


class Skipped(NamedTuple):
    file: str
    cause: str


@dataclass
class Contents:
    """A source's samples, which can be iterated once, and the id of each class that it declares."""

    samples: Iterable[Sample]
    classes: dict[str, int] = field(default_factory=dict)
    splits: list[str] = field(default_factory=list)  # those that are written even if empty
    models: dict[str, ModelFile] = field(default_factory=dict)  # by `Pose.model`


@dataclass
class Source:
    """A file or folder to read, and the list of what had to be left out."""

    path: Path
    images: Path | None = None  # where the photos are, if not with the labels
    out: Path | None = None  # never read, though it may lie inside `path`
    skipped: list[Skipped] = field(default_factory=list)
    frames: FrameOptions = field(default_factory=FrameOptions)

    def __post_init__(self) -> None:
        for path in (self.path, self.images):
            if path and not (path.exists() or is_live(path)):
                raise InputError(f"{path}: no such file or folder")

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    def files(self, suffixes: Collection[str], under: Path | None = None) -> list[Path]:
        """The files with these lower-case suffixes at `path`, or `under` another folder."""
        top = under or self.path
        if top.is_file():
            return [top] if top.suffix.lower() in suffixes else []
        files = find_files(top, suffixes)
        if self.out and top.resolve() in self.out.resolve().parents:
            inner = top / self.out.resolve().relative_to(top.resolve())
            return [file for file in files if not file.is_relative_to(inner)]
        return files

    def split_of(self, path: Path) -> str | None:
        """The split that the folders from the source's down to the file `path` name, if they do."""
        for top in (self.folder, self.images):
            if top and path.is_relative_to(top):
                inner = path.parts[len(top.parts) : -1]
                own = top.absolute().name
                return split_named(*reversed(inner)) or (own if SPLIT_WORD.fullmatch(own) else None)
        return None

    def name_of(self, path: Path) -> str:
        """A file's path from the source, which tells nothing of the folders above that."""
        tops = [top for top in (self.images, self.folder) if top and path.is_relative_to(top)]
        return path.relative_to(tops[0]).as_posix() if tops else path.name

    def skip(self, path: Path | str, cause: str) -> None:
        self.skipped.append(Skipped(str(path), cause.removeprefix(f"{path}: ")))

    @contextmanager
    def skipping(self, path: Path | str) -> Iterator[None]:
        """List `path` as skipped if the block fails on it."""
        try:
            yield
        except InputError as error:
            self.skip(path, str(error))
        except OSError as error:
            self.skip(path, error.strerror or str(error))
        except KeyError as error:
            self.skip(path, f"it has no {error}")
        except MALFORMED as error:
            self.skip(path, f"malformed: {error}")


def listed_classes(folder: Path) -> dict[str, int]:
    """The classes in the folder's `labels.txt`, without labelme's two stock lines."""
    path = entries(folder).get("labels.txt")
    lines = dict.fromkeys(text_lines(path) if path else ())
    names = [name for name in lines if name not in ("", "__ignore__", "_background_")]
    return {name: id for id, name in enumerate(names, 1)}


def text_lines(path: Path) -> list[str]:
    """The lines of a text file, stripped of white space."""
    try:
        return [line.strip() for line in read_at_most(path, MAX_TEXT_BYTES).decode("utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
