"""Candidates from a folder of photos with labels in LabelMe, COCO, YOLO or VOC form."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path

from rgbd_data.errors import InputError
from rgbd_data.formats import FORMATS, format_module
from rgbd_data.formats.source import Contents, Source
from rgbd_data.importing.intake import clip_boxes
from rgbd_data.outdoor import CLASSES
from rgbd_data.outdoor.curation import Candidate, Curation, Found, class_counts
from rgbd_data.outdoor.vocabulary import is_indoor
from rgbd_data.sample import Sample

log = logging.getLogger(__name__)

_MARKS = {  # by suffix: what the start of a file of each format holds
    ".json": {"labelme": rb'"(shapes|imagePath|imageData)"', "coco": rb'"(images|annotations|categories)"'},
    ".xml": {"voc": rb"<(bndbox|size)>", "labelme": rb"<annotation"},
    ".txt": {"yolo": rb"\A\W*\d+(\.0+)?([ \t]+[-\d.e]+){4}"},
}
_FILES_SNIFFED = 50


def label_format(source: Source) -> str:
    """The format that most of the source's label files have."""
    if source.path.suffix.lower() in (".yaml", ".yml"):
        return "yolo"
    votes: Counter[str] = Counter()
    files = source.files(_MARKS)
    for suffix, marks in _MARKS.items():
        formats = (_sniff(path, marks) for path in files if path.suffix.lower() == suffix)
        votes.update(itertools.islice(filter(None, formats), _FILES_SNIFFED))
    if not votes:
        raise InputError(
            f"{source.path}: holds no LabelMe, COCO, YOLO or VOC labels; name them with --labels, "
            "or draft some with `rgbd-data outdoor prelabel`"
        )
    return votes.most_common(1)[0][0]


def _sniff(path: Path, marks: dict[str, bytes]) -> str | None:
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return next((name for name, mark in marks.items() if re.search(mark, start)), None)


def own_candidates(source: Source, curation: Curation) -> list[Candidate]:
    format = label_format(source)
    log.info("Reading %s as %s.", source.path, FORMATS[format])
    name = (source.images or source.folder).resolve()
    name = name.parent if name.name.lower() in ("images", "jpegimages") else name
    return labelled_candidates(format_module(format).read(source), source, name.name, curation)


def labelled_candidates(
    contents: Contents,
    source: Source,
    name: str,
    curation: Curation,
    is_outdoor: Callable[[Sample], bool] | None = None,
) -> list[Candidate]:
    """The usable photos of the source called `name`. With no `is_outdoor`, their labels decide.

    The source counts as having looked for each class that it declares, or boxes in any photo.
    """
    meaning = curation.vocabulary.of_text
    sought = {meaning(label).target for label in contents.classes}
    samples = []
    for sample in contents.samples:
        with source.skipping(sample.rgb_path):
            clip_boxes(sample, source)
            boxes = [
                Found(one.label, what := meaning(one.label), one.box_xyxy, one.crowd or what.crowd)
                for one in sample.instances
            ]
            sought.update(box.meaning.target for box in boxes)
            outdoor = is_outdoor(sample) if is_outdoor else not is_indoor(box.meaning for box in boxes)
            sample.instances = curation.admit(boxes, outdoor)
            if sample.instances:
                samples.append(sample)
    for sample in samples:
        checked = sought if sample.labelled is None else {meaning(label).target for label in sample.labelled}
        sample.labelled = [target for target in CLASSES if target in checked]
        sample.extra |= {"source": name, "source_file": source.name_of(sample.rgb_path)}
    return [
        Candidate(sample.extra["source_file"], class_counts(sample.instances), partial(copy, sample))
        for sample in samples
    ]
