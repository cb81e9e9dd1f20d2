"""Pascal VOC: an XML file a photo, with 1-based, inclusive corners, and splits in `ImageSets/Main`."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from rgbd_data.dataset.splits import split_named
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import PhotoFinder, whole_pixels
from rgbd_data.formats.source import Contents, Source, listed_classes, text_lines
from rgbd_data.formats.target import Target, copy_photo, stem, write_bytes, write_text
from rgbd_data.formats.xml_file import Element, corners, read_annotation, text
from rgbd_data.images import encode_jpeg
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import entries
from rgbd_data.sample import Instance, Sample


def read(source: Source) -> Contents:
    return Contents(_samples(source), listed_classes(source.folder))


def _samples(source: Source) -> Iterator[Sample]:
    finder = PhotoFinder(source)
    lists: dict[Path, dict[str, str]] = {}
    for path in source.files({".xml"}):
        if path.parent not in lists:
            lists[path.parent] = _listed_splits(path.parent.absolute().parent)
        with source.skipping(path):
            sample = _sample(path, finder)
            by_folder = source.split_of(path) or source.split_of(sample.rgb_path)
            sample.split = lists[path.parent].get(path.stem) or by_folder or "train"
            yield sample


def _listed_splits(root: Path) -> dict[str, str]:
    """The split of each stem. `train`, `val` and `test` win over other lists, such as `trainval`."""
    sets = entries(root).get("imagesets")
    main = sets and entries(sets).get("main")
    lists = {}
    for path in entries(main).values() if main else ():
        if path.suffix.lower() == ".txt":
            lower = path.stem.lower()
            lists[lower if split_named(lower) == lower else path.stem] = path
    order = sorted(lists, key=lambda name: (split_named(name) == name, name != "trainval", name))
    # A class's own list, such as `cat_train.txt`, has a flag after each stem, so its lines match no file.
    return {line: re.sub(r"[^\w.-]", "_", name) for name in order for line in text_lines(lists[name])}


def _sample(path: Path, finder: PhotoFinder) -> Sample:
    root = read_annotation(path)
    photo = finder.find(
        path, f"{path.stem}{Path(text(root, 'filename')).suffix or '.jpg'}", text(root, "filename")
    )
    header = PhotoHeader.read(photo)
    instances = [_instance(item) for item in root.iterfind("object")]
    if header.drawn_on_stored(text(root, "size/width"), text(root, "size/height")):
        header.turn(instances)
    credit = {"author": text(root, "owner/name").strip("?")}
    return Sample(photo, *header.size, instances, extra=credit if credit["author"] else {})


def _instance(item: Element) -> Instance:
    box = item.find("bndbox")
    if box is None or not text(item, "name"):
        raise InputError(f"line {item.sourceline}: an <object> needs a <name> and a <bndbox>")
    x0, y0, x1, y1 = corners(box)
    return Instance(
        text(item, "name"), (x0 - 1, y0 - 1, x1, y1), text(item, "difficult").lower() in ("1", "true")
    )


def write(target: Target) -> None:
    photos, annotations = target.subfolder("JPEGImages"), target.subfolder("Annotations")

    def write_sample(sample: Sample) -> bool:
        is_jpeg = sample.rgb_path.suffix == ".jpg"
        if is_jpeg:
            copy_photo(sample, photos)
        else:  # VOC's readers look for no other suffix
            write_bytes(photos / f"{stem(sample)}.jpg", encode_jpeg(sample.rgb()))
        write_text(annotations / f"{stem(sample)}.xml", _annotation(sample))
        return not is_jpeg

    target.write_class_list()
    target.note(sum(target.each(write_sample)), "Pictures saved anew as JPEG")
    target.note_partly_labelled()
    for split in target.splits:
        stems = (f"{stem(sample)}\n" for sample in target.samples if sample.split == split)
        write_text(target.subfolder("ImageSets", "Main") / f"{split}.txt", "".join(stems))


def _annotation(sample: Sample) -> str:
    return (
        f"<annotation>\n  <folder>JPEGImages</folder>\n  <filename>{stem(sample)}.jpg</filename>\n"
        f"  <size><width>{sample.width}</width><height>{sample.height}</height><depth>3</depth></size>\n"
        "  <segmented>0</segmented>\n"
        f"{''.join(_object(instance, sample) for instance in sample.instances)}</annotation>\n"
    )


def _object(instance: Instance, sample: Sample) -> str:
    x0, y0, x1, y1 = whole_pixels(instance.box_xyxy, sample.width, sample.height)
    truncated = x0 == 0 or y0 == 0 or x1 == sample.width or y1 == sample.height
    name = escape(instance.label).encode("ascii", "xmlcharrefreplace").decode()  # for readers that guess
    return (
        f"  <object>\n    <name>{name}</name>\n    <pose>Unspecified</pose>\n"
        f"    <truncated>{truncated:d}</truncated>\n    <difficult>{instance.crowd:d}</difficult>\n"
        f"    <bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox>\n"
        "  </object>\n"
    )
