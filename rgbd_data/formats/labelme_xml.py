"""The XML of the MIT LabelMe web tool."""

from pathlib import Path

from rgbd_data.errors import InputError
from rgbd_data.formats.photos import PhotoFinder, extent
from rgbd_data.formats.xml_file import Element, corners, number, read_annotation, text
from rgbd_data.orientation import PhotoHeader
from rgbd_data.sample import Box, Instance, Sample


def read_file(path: Path, finder: PhotoFinder) -> Sample:
    root = read_annotation(path)
    if root.find("object/bndbox") is not None:
        raise InputError("is Pascal VOC, not LabelMe; read it as voc")
    name = text(root, "filename")
    photo = finder.find(path, name and f"{text(root, 'folder') or '.'}/{name}", path.name)
    header = PhotoHeader.read(photo)
    instances = [
        Instance(text(item, "name"), box)
        for item in root.iterfind("object")
        if text(item, "deleted") != "1" and text(item, "name") and (box := _box(item))
    ]
    if header.drawn_on_stored(text(root, "imagesize/ncols"), text(root, "imagesize/nrows")):
        header.turn(instances)
    return Sample(photo, *header.size, instances)


def _box(item: Element) -> Box | None:
    if points := item.findall("polygon/pt"):
        return extent((number(point, "x"), number(point, "y")) for point in points)
    box = item.find("segm/box")
    return None if box is None else corners(box)
