"""Open Images' lists: finding or fetching them, and reading them row by row."""

import csv
import logging
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rgbd_data.errors import InputError
from rgbd_data.formats.source import Source
from rgbd_data.outdoor.sources.download import Downloader, Gone
from rgbd_data.runtime.files import read_document

log = logging.getLogger(__name__)

PHOTO_URL = "https://open-images-dataset.s3.amazonaws.com/{split}/{id}.jpg"
_LISTS_URL = "https://storage.googleapis.com/openimages/"
_HIERARCHY = "2018_04/bbox_labels_600_hierarchy.json"
_NAMES = "v7/oidv7-class-descriptions-boxable.csv"
_SPLITS = ("validation", "test")
_BOXES = "v5/{0}-annotations-bbox.csv"
_CREDITS = "2018_04/{0}/{0}-images-with-rotation.csv"
_CHECKS = "v5/{0}-annotations-human-imagelabels-boxable.csv"


@dataclass
class Lists:
    hierarchy: Path
    names: list[Path]
    boxes: list[Path] = field(default_factory=list)
    credits: list[Path] = field(default_factory=list)  # author, licence and rotation of each photo
    checks: list[Path] = field(default_factory=list)  # classes that people found present or absent

    def lineages(self) -> dict[str, list[str]]:
        """For each class code, its name and then the names of the classes that it is a kind of."""
        names: dict[str, str] = {}
        for path in self.names:
            with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
                names |= {row[0].strip(): row[1].strip() for row in csv.reader(file) if len(row) > 1}
        codes = {code: [code] for code in names}
        try:
            for line in _descend(read_document(self.hierarchy), []):
                known = codes.setdefault(line[0], [])
                known += [code for code in line if code not in known]
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{self.hierarchy}: not Open Images' class hierarchy") from error
        return {code: [names.get(one, one) for one in line] for code, line in codes.items()}


def _descend(node: dict[str, Any], ancestors: list[str]) -> Iterator[list[str]]:
    line = [node["LabelName"], *ancestors]
    yield line
    for child in node.get("Subcategory", ()):
        yield from _descend(child, line)
    for part in node.get("Part", ()):  # a wheel is not a kind of vehicle
        yield from _descend(part, [])


def fetch_lists(downloader: Downloader, pool: Executor) -> Lists:
    """The lists of the validation and test splits."""

    def fetch(name: str) -> Path | None:
        try:
            return downloader.fetch(_LISTS_URL + name)
        except Gone as error:
            log.warning("%s; going on without it", error)
            return None

    lists = Lists(downloader.fetch(_LISTS_URL + _HIERARCHY), [downloader.fetch(_LISTS_URL + _NAMES)])
    log.info("Fetching Open Images' lists.")
    jobs = [pool.map(fetch, map(name.format, _SPLITS)) for name in (_BOXES, _CREDITS, _CHECKS)]
    lists.boxes, lists.credits, lists.checks = ([path for path in paths if path] for paths in jobs)
    if not lists.boxes:
        raise InputError("the host has no list of boxes")
    return lists


def find_lists(source: Source) -> Lists:
    """The lists in a folder. They are told apart by their first line, as each tool renames them."""
    found: dict[str | None, list[Path]] = {}
    for path in source.files({".csv"}):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            found.setdefault(_kind(_columns(file.readline(4096))), []).append(path)
    found["hierarchy"] = [path for path in source.files({".json"}) if "hierarchy" in path.name.lower()]
    for path in found.get(None, []):
        log.warning(
            "%s: not read, as its first line lacks Open Images' column names, with commas between", path
        )
    for kind, name in (("boxes", _BOXES.format(_SPLITS[0])), ("names", _NAMES), ("hierarchy", _HIERARCHY)):
        if not found.get(kind):
            raise InputError(f"{source.path}: has no list of {kind}; put there {_LISTS_URL}{name}")
    return Lists(
        found["hierarchy"][0], *(found.get(kind, []) for kind in ("names", "boxes", "credits", "checks"))
    )


def _columns(line: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([line]), [])]


def _kind(columns: list[str]) -> str | None:
    if "ImageID" not in columns:
        return "names" if columns and (columns[0].startswith("/m/") or "DisplayName" in columns) else None
    marks = {
        "XMin": "boxes",
        "XMin1": "relationships",
        "MaskPath": "masks",
        "License": "credits",
        "Confidence": "checks",
    }
    return next((kind for mark, kind in marks.items() if mark in columns), None)


def rows(path: Path, columns: Sequence[str], ids: Container[str] | None) -> Iterator[list[str]]:
    """`ImageID` and then `columns`, empty where absent, from the rows of the photos `ids` or of all."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header = _columns(file.readline())
        if "ImageID" not in header:
            raise InputError(f"{path}: has no ImageID column")
        places = [header.index(name) if name in header else -1 for name in ("ImageID", *columns)]
        lines: Iterator[str] = file
        if ids is not None and places[0] == 0 and "Title" not in header:  # a title may span lines
            # Dropping lines is far quicker than parsing them.
            lines = (line for line in file if line.partition(",")[0].strip('" ') in ids)
        padding = [""] * len(header)
        try:
            for row in csv.reader(lines):
                row += padding
                if (id := row[places[0]].strip()) and (ids is None or id in ids):
                    yield [id, *[row[place] for place in places[1:]]]
        except csv.Error as error:
            raise InputError(f"{path}: cannot be parsed: {error}") from error
