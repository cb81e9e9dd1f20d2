"""COCO JSON, one file a split. Records wait in a temporary database, so a large file needs little memory."""

import marshal
import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pycocotools.mask

from rgbd_data.camera import Camera
from rgbd_data.dataset.model_files import ModelFile, model_files
from rgbd_data.dataset.records import Record, instance_from, lens_of
from rgbd_data.dataset.splits import split_named
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import PhotoFinder, extent
from rgbd_data.formats.source import Contents, Source
from rgbd_data.masks import as_text, decode_mask, encode_mask
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import enclosing_dataset
from rgbd_data.runtime.json_stream import list_items
from rgbd_data.sample import CREDIT_KEYS, MATERIALS, ORIGIN_KEYS, Box, Instance, Rle, Sample

_OTHER_TASKS = ("captions_", "image_info_", "panoptic_", "person_keypoints_", "stuff_")


@dataclass
class _CocoFile:
    path: Path
    number: int
    split: str = "train"
    names: dict[str, str] = field(default_factory=dict)  # by category id
    licences: dict[str, str] = field(default_factory=dict)


def read(source: Source) -> Contents:
    store = sqlite3.connect("")  # on disk, and gone once closed
    store.execute("CREATE TABLE images (file, id, record)")
    store.execute("CREATE TABLE annotations (file, id, record)")
    paths = [path for path in source.files({".json"}) if path.name != "dataset.json" or source.path == path]
    files = []
    for number, path in enumerate([p for p in paths if not p.name.startswith(_OTHER_TASKS)] or paths):
        with source.skipping(path):
            files.append(_load(_CocoFile(path, number), store, source))
    store.execute("CREATE INDEX by_image ON annotations (file, id)")
    for file in files:
        by_name = re.sub(r"\W+", "_", file.path.stem).strip("_") if len(files) > 1 else None
        file.split = split_named(file.path.stem) or source.split_of(file.path) or by_name or "train"
    return Contents(_samples(source, files, store), _classes(files), models=_models(files))


def _load(file: _CocoFile, store: sqlite3.Connection, source: Source) -> _CocoFile:
    has_images, parents, roots, used = False, set(), {}, set()
    for key, record in list_items(file.path):
        if key in ("images", "annotations"):
            has_images |= key == "images"
            used.add(_key(record.get("category_id")) if isinstance(record, dict) else None)
            id = record.get("id" if key == "images" else "image_id") if isinstance(record, dict) else None
            store.execute(
                f"INSERT INTO {key} VALUES (?, ?, ?)", (file.number, _key(id), marshal.dumps(record))
            )
        elif key == "categories":
            if record["name"] is None or not str(record["name"]).strip():
                raise InputError(f"category {record['id']} has no name")
            file.names[_key(record["id"])] = str(record["name"])
            parents.add(str(record.get("supercategory")))
            if record.get("supercategory") == "none":
                roots[_key(record["id"])] = str(record["name"])
        elif key == "licenses" and isinstance(record, dict):
            file.licences[_key(record.get("id"))] = record.get("url") or record.get("name") or ""
    if not has_images:
        raise InputError("not a COCO file, as it lists no 'images'")
    for id in (id for id, name in roots.items() if name in parents and id not in used):
        del file.names[id]  # Roboflow lists the project as a category, and as the parent of the classes
    return file


def _models(files: list[_CocoFile]) -> dict[str, ModelFile]:
    """The meshes of one of our datasets, with their symmetries."""
    roots = dict.fromkeys(filter(None, (enclosing_dataset(file.path.absolute()) for file in files)))
    return {model: file for root in roots for model, file in model_files(root).items()}


def _key(id: Any) -> str:
    """Equal for 7, 7.0 and "7", which tools mix."""
    return str(id).removesuffix(".0")


def _classes(files: list[_CocoFile]) -> dict[str, int]:
    """Each name with its first id, unless another name has that. Ids that start at 0 move up by one."""
    shift = int(any("0" in file.names for file in files))
    ids: dict[int, str] = {}
    homeless = []
    for file in files:
        for id, name in file.names.items():
            if name not in ids.values() and not (
                id.isdecimal() and ids.setdefault(int(id) + shift, name) == name
            ):
                homeless.append(name)
    for name in homeless:
        if name not in ids.values():
            ids[max(ids, default=0) + 1] = name
    return {name: id for id, name in sorted(ids.items())}


def _samples(source: Source, files: list[_CocoFile], store: sqlite3.Connection) -> Iterator[Sample]:
    finder = PhotoFinder(source)
    with closing(store):
        for file in files:
            doubles = "SELECT id FROM images WHERE file = ? GROUP BY id HAVING count(*) > 1"
            doubled = {id for (id,) in store.execute(doubles, [file.number])}
            for id, image in store.execute("SELECT id, record FROM images WHERE file = ?", [file.number]):
                rows = store.execute(
                    "SELECT record FROM annotations WHERE file = ? AND id = ?", (file.number, id)
                )
                with source.skipping(f"{file.path}, image {id}"):
                    if id in doubled:
                        raise InputError("several images have this id")
                    yield _sample(marshal.loads(image), [marshal.loads(row) for (row,) in rows], file, finder)
            strays = "SELECT id FROM annotations WHERE file = :n EXCEPT SELECT id FROM images WHERE file = :n"
            for (id,) in store.execute(strays, {"n": file.number}):
                source.skip(f"{file.path}, image {id}", "annotations name it, but 'images' does not")


def _sample(image: Record, annotations: list[Record], file: _CocoFile, finder: PhotoFinder) -> Sample:
    photo = finder.find(file.path, image["file_name"])
    header = PhotoHeader.read(photo)
    stored = header.drawn_on_stored(image.get("width"), image.get("height"))
    instances = [_instance(record, file, header, stored) for record in annotations]
    sample = Sample(photo, *header.size, instances, split=file.split)
    sample.id = image["id"] if isinstance(image["id"], int) else 0
    licence, url = (
        file.licences.get(_key(image.get("license"))),
        image.get("flickr_url") or image.get("coco_url"),
    )
    extra = {"source_id": image["id"], "licence": licence, "source_url": url}
    sample.extra = {key: value for key, value in extra.items() if value not in (None, "")}
    sample.extra |= {key: image[key] for key in CREDIT_KEYS if key in image}
    for key in ORIGIN_KEYS:
        if isinstance(image.get(key), bool):  # a set of ours
            setattr(sample, key, image[key])
    if "labelled" in image:
        sample.labelled = [file.names[_key(id)] for id in image["labelled"]]
    if image.get("depth_kind") in ("metric", "relative"):  # a set of ours
        sample.depth_path = finder.find(file.path, image["depth_file"])
        sample.depth_kind = image["depth_kind"]
    if image.get("K"):
        sample.camera = Camera.from_matrix(image["K"], *header.size, *lens_of(image))
    return sample


def _instance(record: Record, file: _CocoFile, header: PhotoHeader, stored: bool) -> Instance:
    which = f"annotation {record.get('id', '')}"
    if (label := file.names.get(_key(record["category_id"]))) is None:
        raise InputError(f"{which}: there is no category {record['category_id']}")
    try:
        mask = parse_mask(record.get("segmentation"), *(header.stored_size if stored else header.size))
        x, y, width, height = map(
            float, record.get("bbox") or (pycocotools.mask.toBbox(mask) if mask else ())
        )
        if width < 0 or height < 0:
            raise ValueError("the width or height is negative")
    except (TypeError, ValueError) as error:
        raise InputError(f"{which}: its bbox or segmentation is malformed: {error}") from error
    box = extent([(x, y), (x + width, y + height)])
    if isinstance(attributes := record.get("attributes"), dict) and (degrees := attributes.get("rotation")):
        box = _turned(box, float(degrees))
    if stored:
        box = header.upright_box(box)
        if mask:
            mask = encode_mask(header.upright_pixels(decode_mask(mask)))
    mask = mask and as_text(mask)
    crowd = any(int(record.get(key) or 0) for key in ("iscrowd", "ignore"))
    material = record["material"] if record.get("material") in MATERIALS else None
    extra = {"source_id": record["id"]} if "id" in record else {}
    instance = Instance(label, box, crowd, mask, extra=extra, material=material)
    if "visible_fraction" in record or "to_mm" in record:  # a set of ours
        own = instance_from(dict(record), {record["category_id"]: label})
        instance.pose, instance.visible_fraction = own.pose, own.visible_fraction
        instance.amodal_box_xyxy, instance.amodal_mask = own.amodal_box_xyxy, own.amodal_mask
    return instance


def _turned(box: Box, degrees: float) -> Box:
    """The bounds of a box that CVAT has turned about its middle."""
    x0, y0, x1, y1 = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = (x1 - x0) * cos + (y1 - y0) * sin, (x1 - x0) * sin + (y1 - y0) * cos
    return extent(((x0 + x1 + side * across) / 2, (y0 + y1 + side * down) / 2) for side in (-1, 1))


def parse_mask(outline: Any, width: int, height: int) -> Rle | None:
    """Polygons or run lengths as compressed RLE. pycocotools trusts its input, so that is checked here."""
    if not outline:
        return None
    if isinstance(outline, dict):
        counts = outline["counts"]
        if list(outline["size"]) != [height, width]:
            raise ValueError("the mask has another size than the picture")
        if isinstance(counts, str):
            return {"size": [height, width], "counts": counts}
        if sum(counts) != width * height or min(counts) < 0:
            raise ValueError("the mask's runs do not fill the picture")
        return pycocotools.mask.frPyObjects(outline, height, width)
    pieces = outline if isinstance(outline[0], list) else [outline]
    polygons = [list(map(float, points)) for points in pieces if len(points) >= 6]
    if not all(sum(map(abs, points)) < len(points) * 4 * max(width, height) for points in polygons):
        raise ValueError("its outline lies far outside the picture")
    return pycocotools.mask.merge(pycocotools.mask.frPyObjects(polygons, height, width)) if polygons else None
