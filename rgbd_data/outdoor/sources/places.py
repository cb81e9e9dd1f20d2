"""Candidates from Places365: photos of its outdoor categories that have a LabelMe file."""

import logging
import re
from pathlib import Path, PurePosixPath

from rgbd_data.errors import InputError
from rgbd_data.formats import labelme
from rgbd_data.formats.source import Source, text_lines
from rgbd_data.outdoor.curation import Candidate, Curation
from rgbd_data.outdoor.sources.own_photos import labelled_candidates
from rgbd_data.sample import Sample

log = logging.getLogger(__name__)

_IO_LIST = "IO_places365.txt"
_OUTDOOR = "2"


def places_candidates(source: Source, curation: Curation) -> list[Candidate]:
    folder = source.images or source.path
    is_outdoor = _Categories(folder, source).is_outdoor
    if not source.files({".json", ".xml"}):
        log.warning(
            "%s: has no LabelMe files, and Places has no boxes; draft them with `rgbd-data outdoor prelabel`",
            source.path,
        )
    return labelled_candidates(labelme.read(source), source, "Places365", curation, is_outdoor)


class _Categories:
    """Tells a photo's category from its folders or, in the flat validation layout, from the list."""

    def __init__(self, folder: Path, source: Source) -> None:
        beside = sorted(folder.absolute().parent.glob("*laces365*.txt"))
        lists = {path.name.lower(): path for path in [*beside, *source.files({".txt"}, folder)]}
        if _IO_LIST.lower() not in lists:
            raise InputError(
                f"{folder}: has no {_IO_LIST}, which says what categories are outdoors; "
                "put there the one from https://github.com/CSAILVision/places365"
            )
        kinds = _pairs(lists[_IO_LIST.lower()])
        self._outdoor = {_key(category[3:]): kind == _OUTDOOR for category, kind in kinds}  # without "/a/"
        by_number = {str(number): kind == _OUTDOOR for number, (_, kind) in enumerate(kinds)}
        if path := lists.get("categories_places365.txt"):
            by_number = {number: self._outdoor.get(_key(name[3:]), False) for name, number in _pairs(path)}
        listed = _pairs(lists["places365_val.txt"]) if "places365_val.txt" in lists else []
        self._listed = {PurePosixPath(name).stem: by_number.get(number, False) for name, number in listed}

    def is_outdoor(self, sample: Sample) -> bool:
        path = sample.rgb_path.absolute()
        for category in (f"{path.parent.parent.name}/{path.parent.name}", path.parent.name):
            if _key(category) in self._outdoor:
                return self._outdoor[_key(category)]
        if path.stem not in self._listed:
            raise InputError("its category is named neither by its folder nor by places365_val.txt")
        return self._listed[path.stem]


def _key(category: str) -> str:
    """The layouts write `stadium/football`, `stadium-football` and `stadium_football`."""
    return re.sub(r"[-/]", "_", category.lower())


def _pairs(path: Path) -> list[list[str]]:
    pairs = [line.rsplit(maxsplit=1) for line in text_lines(path) if line]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"{path}: each line must hold a name and a number")
    return pairs
