"""Pascal VOC: an XML file a photo, with 1-based, inclusive corners, and splits in `ImageSets/Main`."""

from collections.abc import Iterator
from pathlib import Path

from rgbd_data.errors import InputError
from rgbd_data.formats.photos import Frame, PhotoFinder
from rgbd_data.formats.source import Contents, Source, split_named, text_lines
from rgbd_data.formats.xml_file import Element, corners, read_annotation, text
from rgbd_data.sample import Instance, Sample


def read(source: Source) -> Contents:
    return Contents(_samples(source))


def _samples(source: Source) -> Iterator[Sample]:
    finder = PhotoFinder(source)
    lists: dict[Path, dict[str, str]] = {}
    for path in source.files({".xml"}):
        if path.parent not in lists:
            lists[path.parent] = _listed_splits(path.parent.absolute().parent / "ImageSets" / "Main")
        with source.skipping(path):
            sample = _sample(path, finder)
            by_folder = source.split_of(path) or source.split_of(sample.rgb_path)
            sample.split = lists[path.parent].get(path.stem) or by_folder or "train"
            yield sample


def _listed_splits(folder: Path) -> dict[str, str]:
    """The split of each stem. `trainval` only keeps what `train` and `val` do not list."""
    lists = [path for path in folder.glob("*.txt") if split_named(path.stem) == path.stem]
    lists.sort(key=lambda path: (path.stem != "trainval", path.stem))
    return {stem: path.stem for path in lists for stem in text_lines(path)}


def _sample(path: Path, finder: PhotoFinder) -> Sample:
    root = read_annotation(path)
    photo = finder.find(
        path, f"{path.stem}{Path(text(root, 'filename')).suffix or '.jpg'}", text(root, "filename")
    )
    frame = Frame.read(photo)
    instances = [_instance(item) for item in root.iterfind("object")]
    if frame.drawn_on_stored(text(root, "size/width"), text(root, "size/height")):
        frame.turn(instances)
    credit = {"author": text(root, "owner/name").strip("?")}
    return Sample(photo, *frame.size, instances, extra=credit if credit["author"] else {})


def _instance(item: Element) -> Instance:
    box = item.find("bndbox")
    if box is None or not text(item, "name"):
        raise InputError(f"line {item.sourceline}: an <object> needs a <name> and a <bndbox>")
    x0, y0, x1, y1 = corners(box)
    return Instance(
        text(item, "name"), (x0 - 1, y0 - 1, x1, y1), text(item, "difficult").lower() in ("1", "true")
    )
