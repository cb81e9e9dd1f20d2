"""Samples as the COCO records of the dataset format, and back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rgbd_data.camera import Camera
from rgbd_data.masks import mask_area
from rgbd_data.sample import ORIGIN_KEYS, Box, Instance, Pose, Sample

FORMAT = 1
Record = dict[str, Any]


def image_record(sample: Sample, root: Path, category_ids: Mapping[str, int]) -> Record:
    labelled = sample.labelled
    record = {
        "id": sample.id,
        "file_name": sample.rgb_path.relative_to(root).as_posix(),
        "width": sample.width,
        "height": sample.height,
        "depth_file": sample.depth_path and sample.depth_path.relative_to(root).as_posix(),
        "depth_kind": sample.depth_kind,
        "K": sample.extra.get("K", sample.K),
        "distortion": list(sample.camera.distortion) or None if sample.camera else None,
        "fisheye": sample.camera and (sample.camera.fisheye or None),
        "labelled": None if labelled is None else sorted(category_ids[name] for name in labelled),
    }
    return _known(record | {key: getattr(sample, key) for key in ORIGIN_KEYS}, sample.extra)


def annotation_record(instance: Instance, image_id: int, category_ids: Mapping[str, int]) -> Record:
    """All but its own id."""
    bbox = _xywh(instance.box_xyxy)
    record = {
        "image_id": image_id,
        "category_id": category_ids[instance.label],
        "bbox": bbox,
        "area": mask_area(instance.mask) if instance.mask else round(bbox[2] * bbox[3], 3),
        "iscrowd": int(instance.crowd),
        "segmentation": instance.mask,
        "bbox_amodal": instance.amodal_box_xyxy and _xywh(instance.amodal_box_xyxy),
        "segmentation_amodal": instance.amodal_mask,
        "visible_fraction": instance.visible_fraction,
        "material": instance.material,
    }
    if pose := instance.pose:
        record |= {"model": pose.model, "to_mm": pose.to_mm, "R": pose.R, "t": pose.t}
    return _known(record, instance.extra)


def sample_from(record: Record, root: Path, split: str, names: Mapping[int, str]) -> Sample:
    """Takes the keys that it knows out of `record`, which becomes the sample's `extra`."""
    depth_file, labelled = record.pop("depth_file", None), record.pop("labelled", None)
    camera = _camera_from(record)
    origin: Record = {key: bool(record.pop(key)) for key in ORIGIN_KEYS if key in record}
    return Sample(
        rgb_path=root / text(record.pop("file_name")),
        width=record.pop("width"),
        height=record.pop("height"),
        id=record.pop("id"),
        split=split,
        depth_path=root / text(depth_file) if depth_file else None,
        depth_kind=record.pop("depth_kind", None),
        camera=camera,
        labelled=None if labelled is None else [names[id] for id in labelled],
        extra=record,
        **origin,
    )


def _camera_from(record: Record) -> Camera | None:
    """A `K` that a `Camera` cannot hold as it is, being skewed or malformed, also stays in the record."""
    try:
        camera = Camera.from_matrix(record["K"], record["width"], record["height"], *lens_of(record))
    except KeyError, OverflowError, TypeError, ValueError:
        return None
    if camera.K.ravel().tolist() == record["K"]:
        del record["K"]
    return camera


def lens_of(record: Record) -> tuple[Any, bool]:
    return record.get("distortion", ()), bool(record.get("fisheye"))


def instance_from(record: Record, names: Mapping[int, str]) -> Instance:
    """Takes the keys that it knows out of `record`, which becomes the instance's `extra`."""
    for derived in ("id", "image_id", "area"):
        record.pop(derived, None)
    amodal = record.pop("bbox_amodal", None)
    return Instance(
        label=names[record.pop("category_id")],
        box_xyxy=_xyxy(record.pop("bbox")),
        crowd=bool(record.pop("iscrowd", 0)),
        mask=record.pop("segmentation", None),
        amodal_box_xyxy=amodal and _xyxy(amodal),
        amodal_mask=record.pop("segmentation_amodal", None),
        visible_fraction=record.pop("visible_fraction", None),
        pose=Pose(text(record.pop("model")), *map(record.pop, ("to_mm", "R", "t")))
        if "R" in record
        else None,
        material=record.pop("material", None),
        extra=record,
    )


def text(value: Any) -> str:
    """A name or a path."""
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{value!r} stands where a name should")
    return value


def _known(record: Record, extra: Record) -> Record:
    known = {key: value for key, value in record.items() if value is not None}
    return known | {key: value for key, value in extra.items() if key not in record and key != "id"}


def _xywh(box: Box) -> list[float]:
    x0, y0, x1, y1 = box
    return [round(value, 3) for value in (x0, y0, x1 - x0, y1 - y0)]


def _xyxy(bbox: list[float]) -> Box:
    x, y, width, height = bbox
    return x, y, x + width, y + height
