"""labelme and X-AnyLabeling JSON, a file a photo. `read` also takes the XML of MIT LabelMe."""

import base64
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rgbd_data.errors import InputError
from rgbd_data.formats import labelme_xml
from rgbd_data.formats.photos import EmbeddedSample, PhotoFinder, extent
from rgbd_data.formats.source import Contents, Source, listed_classes
from rgbd_data.formats.target import Target, copy_photo, stem, write_text
from rgbd_data.images import open_picture
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import read_document
from rgbd_data.sample import Box, Instance, Sample

MODEL_FLAG = "model-labelled"
_VERSION = "5.2.0"  # of the files written; later ones read them
_NO_AREA = {"point", "points", "line", "linestrip"}
_FIRST_UPRIGHT_VERSION = (3, 7)  # earlier ones showed photos without their EXIF orientation


class _Embedded(EmbeddedSample):
    def rgb_file(self) -> bytes:
        return base64.b64decode(read_document(self.rgb_path)["imageData"])


def read(source: Source) -> Contents:
    return Contents(_samples(source), listed_classes(source.folder))


def _samples(source: Source) -> Iterator[Sample]:
    finder = PhotoFinder(source)
    for path in source.files({".json", ".xml"}):
        with source.skipping(path):
            sample = read_file(path, finder)
            if sample.split == "train":
                sample.split = source.split_of(path) or source.split_of(sample.rgb_path) or "train"
            yield sample


def read_file(path: Path, finder: PhotoFinder) -> Sample:
    """The sample of one JSON or XML file."""
    if path.suffix.lower() == ".xml":
        return labelme_xml.read_file(path, finder)
    document = read_document(path)
    if not isinstance(document, dict) or "shapes" not in document:
        raise InputError("not a labelme file, as it has no 'shapes'")
    sample: Sample
    if data := document.get("imageData"):
        header = PhotoHeader.read(path, base64.b64decode(data))
        sample = _Embedded(path, *header.size)
    else:
        photo = finder.find(path, document.get("imagePath"), path.name)
        header = PhotoHeader.read(photo)
        sample = Sample(photo, *header.size)
    sample.instances = _instances(document["shapes"], path)
    if header.drawn_on_stored(document.get("imageWidth"), document.get("imageHeight")) or _is_old(document):
        header.turn(sample.instances)
    scored = any(shape.get("score") is not None for shape in document["shapes"])
    flags = document.get("flags") or {}
    if flags.get(MODEL_FLAG, scored):
        sample.extra["model_labelled"] = True
    if document.get("split") == path.parent.name:  # as `write` left it, and not moved since
        sample.split = document["split"]
    return sample


def _is_old(document: dict[str, Any]) -> bool:
    """X-AnyLabeling's version numbers are as low, but it always states the picture's size."""
    if "version" not in document:
        return "lineColor" in document
    version = tuple(int(number) for number in re.findall(r"\d+", str(document["version"]))[:2])
    return version < _FIRST_UPRIGHT_VERSION and ("lineColor" in document or "imageWidth" not in document)


def _instances(shapes: list[dict[str, Any]], path: Path) -> list[Instance]:
    instances: dict[object, Instance] = {}
    for place, shape in enumerate(shapes):
        if shape.get("shape_type") in _NO_AREA:
            continue
        if not (label := "" if shape["label"] is None else str(shape["label"]).strip()):
            raise InputError(f"shape {place + 1} has no label")
        box = _box(shape, path)
        key = place if shape.get("group_id") is None else (label, shape["group_id"])
        if other := instances.get(key):
            other.box_xyxy = extent([box[:2], box[2:], other.box_xyxy[:2], other.box_xyxy[2:]])
        else:
            crowd = shape.get("difficult") or (shape.get("flags") or {}).get("iscrowd")
            instances[key] = Instance(label, box, crowd=bool(crowd))
    return list(instances.values())


def _box(shape: dict[str, Any], path: Path) -> Box:
    box = extent(shape["points"])
    if shape.get("shape_type") == "circle":
        (x, y), rim = (list(map(float, point)) for point in shape["points"])
        radius = math.dist((x, y), rim)
        return x - radius, y - radius, x + radius, y + radius
    if shape.get("shape_type") == "mask":
        with open_picture(path, base64.b64decode(shape["mask"])) as mask:
            x0, y0, x1, y1 = mask.convert("L").getbbox() or (0, 0, 0, 0)
        left, top = int(box[0]), int(box[1])
        return left + x0, top + y0, left + x1, top + y1
    return box


def write(target: Target) -> None:
    folders = {split: target.subfolder(split) for split in target.splits}

    def write_sample(sample: Sample) -> None:
        fields = document(sample, copy_photo(sample, folders[sample.split])) | {"split": sample.split}
        if sample.instances or sample.labelled != []:  # a file with no shape would say that nothing is there
            write_text(folders[sample.split] / f"{stem(sample)}.json", json.dumps(fields))

    target.write_class_list("__ignore__", "_background_")
    target.each(write_sample)
    target.note_partly_labelled()


def document(sample: Sample, photo_name: str) -> dict[str, Any]:
    """The contents of the labelme file that lies beside the sample's photo."""
    shapes = [
        {
            "label": instance.label,
            "points": [instance.box_xyxy[:2], instance.box_xyxy[2:]],
            "group_id": None,
            "description": "",
            "shape_type": "rectangle",
            "flags": {"iscrowd": True} if instance.crowd else {},
        }
        for instance in sample.instances
    ]
    return {
        "version": _VERSION,
        "flags": {MODEL_FLAG: True} if sample.extra.get("model_labelled") else {},
        "shapes": shapes,
        "imagePath": photo_name,
        "imageData": None,
        "imageHeight": sample.height,
        "imageWidth": sample.width,
    }
