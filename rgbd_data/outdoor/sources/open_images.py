"""Candidates from Open Images, on disk or still to be downloaded."""

import heapq
import itertools
import marshal
import re
import sqlite3
from collections.abc import Container, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

import numpy as np

from rgbd_data.boxes import overlaps
from rgbd_data.dataset.splits import split_named
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import EmbeddedSample, extent
from rgbd_data.formats.source import Source
from rgbd_data.images import PHOTO_SUFFIXES, encode_jpeg, read_rgb
from rgbd_data.orientation import PhotoHeader
from rgbd_data.outdoor import CLASSES
from rgbd_data.outdoor.curation import Candidate, Curation, Found, class_counts
from rgbd_data.outdoor.sources.download import Downloader
from rgbd_data.outdoor.sources.open_images_files import PHOTO_URL, Lists, rows
from rgbd_data.outdoor.vocabulary import Meaning, is_outdoor
from rgbd_data.sample import Instance, Sample

_BOX_COLUMNS = ("LabelName", "XMin", "YMin", "XMax", "YMax", "IsGroupOf", "IsDepiction", "IsInside")
_CREDIT_COLUMNS = {"Author": "author", "License": "licence", "OriginalLandingURL": "source_url"}
_ROOTS = {"/m/01g317": "human", "/m/0jbk": "animal", "/m/07yv9": "vehicle"}
_ORIENTATIONS = {"90": 8, "180": 3, "270": 6}  # degrees anticlockwise, as EXIF numbers them
_SPARES = 4  # of each mix of classes, this many times the set's size is kept to choose from


class _Turned(EmbeddedSample):
    """A photo that is stored on its side with no EXIF tag to say so."""

    def rgb_file(self) -> bytes:
        return encode_jpeg(np.rot90(read_rgb(self.rgb_path), self.extra["source_rotation"] // 90).copy())


@dataclass(slots=True)
class _Photo:
    id: str
    place: Path | str  # a file or a URL
    instances: list[Instance]  # in fractions of the stored picture
    downloader: Downloader | None
    absent: set[str] = field(default_factory=set)  # classes that people found not to be there
    credit: dict[str, str] = field(default_factory=dict)
    rotation: str = ""

    def load(self) -> Sample:
        path = self.downloader.fetch(str(self.place)) if self.downloader else Path(self.place)
        try:
            return self._sample(path)
        except InputError:
            if self.downloader:  # or a bad download would stay in the cache for good
                path.unlink()
            raise

    def _sample(self, path: Path) -> Sample:
        header = PhotoHeader.read(path)
        extra = {"source": "Open Images", "source_file": path.name, "source_id": self.id, **self.credit}
        if header.orientation == 1 and self.rotation in _ORIENTATIONS:
            header = PhotoHeader(header.stored_size, _ORIENTATIONS[self.rotation])
            sample: Sample = _Turned(
                path, *header.size, extra={**extra, "source_rotation": int(self.rotation)}
            )
        else:
            sample = Sample(path, *header.size, extra=extra)
        width, height = header.stored_size
        for one in self.instances:
            x0, y0, x1, y1 = one.box_xyxy
            box = header.upright_box((x0 * width, y0 * height, x1 * width, y1 * height))
            sample.instances.append(Instance(one.label, box, one.crowd, extra=one.extra))
        checked = self.absent | {one.label for one in self.instances if not one.crowd}
        sample.labelled = [name for name in CLASSES if name in checked]
        return sample


def open_images_candidates(
    lists: Lists, source: Source, curation: Curation, n: int, downloader: Downloader | None = None
) -> list[Candidate]:
    """Photos to choose `n` from: those in the folder of `source` or, with a `downloader`, all listed."""
    files = None if downloader else {path.stem: path for path in source.files(PHOTO_SUFFIXES)}
    if files == {}:
        raise InputError(f"{source.path}: holds no photos")
    labels = {
        code: (line[0], curation.vocabulary.of_lineage(line)) for code, line in lists.lineages().items()
    }
    heaps: dict[tuple[bool, ...], list[tuple[int, str, _Photo]]] = {}
    for id, split, box_rows in _rows_by_photo(lists.boxes, files):
        with source.skipping(f"Open Images photo {id}"):
            if not re.fullmatch(r"[0-9A-Za-z_-]+", id):
                raise InputError("this is not a photo's id")
            if instances := _objects(box_rows, labels, curation):
                place = files[id] if files else PHOTO_URL.format(split=split, id=id)
                heap = heaps.setdefault(tuple(map(bool, class_counts(instances))), [])
                heapq.heappush(heap, (-curation.lot(id), id, _Photo(id, place, instances, downloader)))
                if len(heap) > _SPARES * n + 100:
                    heapq.heappop(heap)
    photos = {id: photo for heap in heaps.values() for _, id, photo in heap}
    _add_notes(photos, lists)
    return [
        Candidate(id, class_counts(photo.instances), photo.load, not files) for id, photo in photos.items()
    ]


def _rows_by_photo(
    paths: list[Path], ids: Container[str] | None
) -> Iterator[tuple[str, str, list[list[str]]]]:
    """Each photo's id, split and box rows. They are gathered on disk, to take lists of any order or size."""
    with closing(sqlite3.connect("")) as store:
        store.execute("CREATE TABLE runs (id, split, rows)")
        for path in paths:
            runs = itertools.groupby(rows(path, _BOX_COLUMNS, ids), itemgetter(0))
            split = split_named(path.name)
            store.executemany(
                "INSERT INTO runs VALUES (?, ?, ?)",
                ((id, split, marshal.dumps([row[1:] for row in run])) for id, run in runs),
            )
        for id, group in itertools.groupby(
            store.execute("SELECT * FROM runs ORDER BY id, rowid"), itemgetter(0)
        ):
            parts = list(group)
            yield id, parts[0][1], [row for _, _, run in parts for row in marshal.loads(run)]


def _objects(
    box_rows: list[list[str]], labels: Mapping[str, tuple[str, Meaning]], curation: Curation
) -> list[Instance]:
    boxes, from_inside = [], False
    for code, x0, y0, x1, y1, group, depiction, inside in box_rows:
        if _is_set(depiction):
            continue
        name, meaning = labels.get(code.strip()) or (code, Meaning((code,), None))
        box = extent([(x0, y0), (x1, y1)]) if meaning.target else (0, 0, 0, 0)
        if min(box) < -0.01 or max(box) > 1.01:
            raise InputError(f"a {name} box does not lie between 0 and 1")
        from_inside |= _is_set(inside)  # the cabin of a car, a room of a building
        if not _is_set(inside):
            boxes.append(Found(name, meaning, box, _is_set(group)))
    outdoor = not from_inside and is_outdoor(box.meaning for box in boxes)
    return curation.admit(_without_human_mammals(boxes), outdoor)


def _is_set(flag: str) -> bool:
    return flag.strip().lower() in ("1", "1.0", "true")


def _without_human_mammals(boxes: list[Found]) -> list[Found]:
    """Open Images boxes many people as Mammal. Where people show, a Mammal box proves no animal.

    On a person or a named animal it is a double. Anywhere else it becomes a region that does not count.
    """
    is_mammal = [box.meaning.lineage[0] == "mammal" for box in boxes]
    if not any(is_mammal) or not any(
        box.meaning.target == "human" or box.label.startswith(("Human ", "Clothing")) for box in boxes
    ):
        return boxes
    rest = [box for box, mammal in zip(boxes, is_mammal, strict=True) if not mammal]
    mammals = list(itertools.compress(boxes, is_mammal))
    living = [box.box_xyxy for box in rest if box.meaning.target in ("human", "animal")]
    doubles = (overlaps([box.box_xyxy for box in mammals], living) >= 0.5).sum(axis=1)
    return rest + [
        box._replace(crowd=True) for box, double in zip(mammals, doubles, strict=True) if not double
    ]


def _add_notes(photos: Mapping[str, _Photo], lists: Lists) -> None:
    for path in lists.credits:
        for id, rotation, *credit in rows(path, ["Rotation", *_CREDIT_COLUMNS], photos):
            photos[id].rotation = rotation.strip().removesuffix(".0")
            photos[id].credit = {
                key: text for key, text in zip(_CREDIT_COLUMNS.values(), credit, strict=True) if text
            }
    for path in lists.checks:
        for id, code, confidence, checker in rows(path, ["LabelName", "Confidence", "Source"], photos):
            if code in _ROOTS and confidence.strip() in ("0", "0.0") and checker != "machine":
                photos[id].absent.add(_ROOTS[code])
