"""Writing a dataset as a stream that survives being stopped at any moment.

Records are appended to journals in `.progress/`, and a state file, replaced in one step, says how much of
each journal counts. Finishing joins the journals into COCO files, one record a line, and writes the manifest
last. Reopening a finished set splits those files into journals again, and leaves them as they are, so the set
opens as it was until it is finished once more.
"""

import itertools
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import filelock

from rgbd_data.dataset.reader import Dataset
from rgbd_data.dataset.records import (
    FORMAT,
    Record,
    annotation_record,
    image_record,
    instance_from,
    sample_from,
)
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import MANIFEST, PROGRESS, naming_failures, read_document, replacing
from rgbd_data.sample import Sample

MAX_SAMPLES = 1_000_000
FILES_PER_FOLDER = 1000
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_OPENINGS = {"images": b'"images":[\n', "annotations": b'],"annotations":[\n'}
_CLOSING = b"]}\n"


def picture_path(root: Path, kind: str, index: int, suffix: str) -> Path:
    """Where the `rgb` or `depth` picture of the sample at `index`, counted from 0, belongs."""
    return root / kind / f"{index // FILES_PER_FOLDER:03d}" / f"{index + 1:06d}{suffix}"


def write_picture(path: Path, data: bytes) -> None:
    """A cut file does no harm: it is written again unless its sample was added after it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming_failures(path):
        path.write_bytes(data)


class EncodedSample(NamedTuple):
    """A sample's records as lines of JSON. Each annotation comes with its class, and has no id yet."""

    split: str
    image: bytes
    annotations: list[tuple[str, bytes]]


def _entry(root: Path, category_ids: Mapping[str, int], sample: Sample) -> EncodedSample:
    annotations = [
        (instance.label, _line(annotation_record(instance, sample.id, category_ids)))
        for instance in sample.instances
    ]
    return EncodedSample(sample.split, _line(image_record(sample, root, category_ids)), annotations)


class DatasetWriter:
    """Adds samples to a new, stopped or finished set. Use it in a `with` block, which holds a lock.

    `classes` are names, numbered from 1, or a map from name to category id. A folder that holds a set with
    another `recipe` (its "libraries" aside), or anything else, is refused. The first `count` samples are
    there already.
    """

    def __init__(self, root: Path, classes: Sequence[str] | Mapping[str, int], recipe: Record) -> None:
        self.root = root
        numbered = classes if isinstance(classes, Mapping) else {name: i for i, name in enumerate(classes, 1)}
        self._category_ids = dict(numbered)
        self.entry = partial(_entry, root, self._category_ids)  # can be sent to another process
        self._progress = root / PROGRESS
        self._lock = filelock.FileLock(self._progress / "lock", blocking=False)
        self._state: Record = {
            "recipe": json.loads(json.dumps(recipe)),
            "count": 0,
            "boxes": dict.fromkeys(numbered, 0),
            "splits": {},  # name -> bytes that count in each journal
        }

    @property
    def count(self) -> int:
        return self._state["count"]

    @property
    def boxes(self) -> dict[str, int]:
        """Boxes of each class so far."""
        return dict(self._state["boxes"])

    def __enter__(self) -> Self:
        self.refuse_other_contents()
        self._progress.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{self.root}: another run is writing here") from None
        try:
            if (stopped := self._stopped_state()) and stopped["count"]:
                self._state = stopped
            elif (self.root / MANIFEST).exists():
                self._split_finished_files()
            else:
                self._save_state()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()
        if not (self._progress / "state.json").exists():
            shutil.rmtree(self._progress, ignore_errors=True)

    def add(self, samples: Iterable[Sample]) -> None:
        """Record samples whose pictures are already under the root: all of them or, if stopped, none."""
        self.add_entries(map(self.entry, samples))

    def add_entries(self, entries: Iterable[EncodedSample]) -> None:
        """The same for samples that other processes have put through `entry`, which is most of the work."""
        lines: dict[tuple[str, str], list[bytes]] = {}
        boxes, count = self.boxes, self.count
        ids = itertools.count(sum(boxes.values()) + 1)
        for split, image, annotations in entries:
            lines.setdefault((split, "images"), []).append(image)
            for label, line in annotations:
                lines.setdefault((split, "annotations"), []).append(b'{"id":%d,' % next(ids) + line[1:])
                boxes[label] += 1
            count += 1
        if count > MAX_SAMPLES:
            raise InputError(f"{self.root}: a set holds at most {MAX_SAMPLES:,} samples; make several sets")
        for (split, kind), records in lines.items():
            self._append(split, kind, records)
        self._state |= {"boxes": boxes, "count": count}
        self._save_state()

    def first(self, split: str, count: int) -> list[Sample]:
        """The first samples of a split, read with no need to hold the rest."""
        if split not in self._state["splits"]:
            return []
        names = {id: name for name, id in self._category_ids.items()}
        images = itertools.islice(self._records(split, "images"), count)
        samples = {record["id"]: sample_from(dict(record), self.root, split, names) for record in images}
        for record in itertools.takewhile(
            lambda r: r["image_id"] in samples, self._records(split, "annotations")
        ):
            samples[record["image_id"]].instances.append(instance_from(record, names))
        return list(samples.values())

    def finish(self, splits: Sequence[str] = ()) -> Dataset:
        """Write the annotation files and the manifest. The `splits` named exist even if empty."""
        names = list(dict.fromkeys([*splits, *self._state["splits"]]))
        for split in names:
            with replacing(self.root / "annotations" / f"{split}.json") as file:
                file.write(self._header())
                for kind, opening in _OPENINGS.items():
                    file.write(opening)
                    self._append(split, kind, [])
                    with self._journal(split, kind).open("rb") as journal:
                        shutil.copyfileobj(journal, file)
                file.write(_CLOSING)
        manifest = {
            "format": FORMAT,
            "classes": list(self._category_ids),
            "splits": {split: f"annotations/{split}.json" for split in names},
            "recipe": self._state["recipe"],
        }
        self._remove_strays()
        with replacing(self.root / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode())
        (self._progress / "state.json").unlink(missing_ok=True)
        return Dataset(self.root)

    def refuse_other_contents(self) -> None:
        """Entering does this too; call it early to fail before costly preparation."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.root}: is a file; choose a folder for --out")
        if stopped := self._stopped_state():
            if not stopped["count"]:  # a run that failed before its first sample binds nothing
                return
            stored = stopped["recipe"]
        elif (self.root / MANIFEST).exists():
            stored = Dataset(self.root).recipe
        elif self.root.exists() and {path.name for path in self.root.iterdir()} - LITTER - {PROGRESS}:
            raise InputError(f"{self.root}: holds other files; choose a new or empty folder for --out")
        else:
            return
        if changed := _differences(stored, self._state["recipe"]):
            listed = ", ".join(changed[:6]) + (", ..." if len(changed) > 6 else "")
            raise InputError(
                f"{self.root}: holds a set made with other settings or inputs ({listed}); "
                "choose another --out, or delete that folder"
            )

    def _stopped_state(self) -> Record | None:
        path = self._progress / "state.json"
        return read_document(path) if path.exists() else None

    def _remove_strays(self) -> None:
        """A stopped run leaves drafts, and pictures of samples that it never recorded."""
        for place in (".", "annotations", "models/**"):  # pictures have none, and may be millions
            for draft in self.root.glob(f"{place}/.*.draft"):
                draft.unlink()
        for folder in (*self.root.glob("rgb/[0-9]*"), *self.root.glob("depth/[0-9]*")):
            if folder.name.isdecimal() and int(folder.name) >= self.count // FILES_PER_FOLDER:
                for picture in folder.iterdir():
                    if picture.stem.isdecimal() and int(picture.stem) > self.count:
                        picture.unlink()

    def _split_finished_files(self) -> None:
        names = {id: name for name, id in self._category_ids.items()}
        for split, path in Dataset(self.root).splits.items():
            with path.open("rb") as file:
                try:
                    if file.readline(1 << 24) != self._header() or file.readline() != _OPENINGS["images"]:
                        raise ValueError
                    self._append(split, "images", self._tally(file, _OPENINGS["annotations"], None))
                    self._append(split, "annotations", self._tally(file, _CLOSING, names))
                except KeyError, TypeError, ValueError:
                    raise InputError(
                        f"{path}: was changed after it was written, so this set cannot be added to; "
                        "choose another --out"
                    ) from None

    def _tally(self, file: Iterable[bytes], end: bytes, names: Mapping[int, str] | None) -> Iterable[bytes]:
        """Yield the records up to the line `end`, counting them as boxes or, with no `names`, as samples."""
        for line in file:
            if line == end:
                return
            line = line.removeprefix(b",")
            if names is None:
                self._state["count"] += 1
            else:
                self._state["boxes"][names[json.loads(line)["category_id"]]] += 1
            yield line
        raise ValueError

    def _append(self, split: str, kind: str, lines: Iterable[bytes]) -> None:
        sizes = self._state["splits"].setdefault(split, dict.fromkeys(_OPENINGS, 0))
        size = sizes[kind]
        with naming_failures(self.root), self._journal(split, kind).open("ab") as journal:
            if journal.tell() < size:
                raise InputError(f"{journal.name}: was cut short; delete {self.root} and start again")
            journal.truncate(size)
            for line in lines:
                size += journal.write(b"," + line if size else line)
        sizes[kind] = size

    def _records(self, split: str, kind: str) -> Iterator[Record]:
        self._append(split, kind, [])
        with self._journal(split, kind).open("rb") as journal:
            yield from (json.loads(line.removeprefix(b",")) for line in journal)

    def _journal(self, split: str, kind: str) -> Path:
        return self._progress / f"{split}.{kind}"

    def _header(self) -> bytes:
        categories = [{"id": id, "name": name} for name, id in self._category_ids.items()]
        return b'{"info":{},"licenses":[],"categories":' + _line(categories).rstrip() + b",\n"

    def _save_state(self) -> None:
        with replacing(self._progress / "state.json") as file:
            file.write(_line(self._state))


def _line(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _differences(stored: Record, wanted: Record) -> list[str]:
    names = []
    for key in sorted((stored.keys() | wanted.keys()) - {"libraries"}):
        old, new = stored.get(key), wanted.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            names += _differences(old, new)
        elif old != new:
            names.append(key)
    return names
