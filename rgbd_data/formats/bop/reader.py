"""Reading BOP scenes and models."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.dataset.model_files import ModelFile
from rgbd_data.dataset.records import Record
from rgbd_data.dataset.splits import split_named
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import ScaledSample, whole_pixels
from rgbd_data.formats.source import Contents, Source
from rgbd_data.images import PHOTO_SUFFIXES, open_picture
from rgbd_data.masks import encode_mask, mask_area, mask_box
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import entries, folded, read_document
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Box, Instance, Pose, Rle, Sample

MIN_VISIBLE_FRACTION = 0.1  # BOP scores nothing that shows less
_MODEL_FOLDERS = ("models", "models_cad", "models_eval", "models_reconst")
_SCENE_FILE = re.compile(r"scene_camera(|_\w+)\.json")
MODEL_FILE = re.compile(r"obj_(\d+)\.ply")


@dataclass
class _BopModels:
    """What `models/` says of each `obj_id`."""

    meshes: dict[int, Path]
    classes: dict[int, str]
    symmetries: dict[int, Record]

    def model(self, id: int) -> str:
        return self.meshes[id].name if id in self.meshes else f"obj_{id:06d}.ply"

    def label(self, id: int) -> str:
        return self.classes.get(id) or self.model(id)[: -len(".ply")]


@dataclass
class _BopScene:
    folder: Path
    split: str
    cameras: Record  # these three by frame number, as text
    truths: Record | None  # None where they are withheld
    infos: Record
    labelled: set[int]
    pictures: dict[str, dict[str, Path]]  # by sub-folder, then by stem


def read(source: Source) -> Contents:
    files = source.files({".json"}, source.folder)
    scenes = [
        (path.parent, found[1]) for path in files if (found := _SCENE_FILE.fullmatch(path.name.lower()))
    ]
    if not scenes:
        raise InputError(f"{source.path}: holds no BOP scene, as it has no scene_camera.json")
    roots = dict.fromkeys(folded(folder).parent.parent for folder, _ in scenes)
    if len(roots) > 1 and sum(bool(_models_folder(root)) for root in roots) > 1:
        raise InputError(
            f"{source.path}: holds several BOP sets, whose objects differ; import each by itself"
        )
    objects = _objects(next(filter(None, map(_models_folder, [*roots, source.folder])), None))
    classes = {objects.label(id): id for id in objects.meshes}
    if objects.classes or 0 in objects.meshes:  # otherwise a category's id is its `obj_id`
        classes = {name: id for id, name in enumerate(classes, 1)}
    models = {
        objects.model(id): ModelFile(mesh, objects.symmetries.get(id)) for id, mesh in objects.meshes.items()
    }
    return Contents(_samples(source, scenes, objects), classes, models=models)


def _models_folder(root: Path) -> Path | None:
    found = entries(root)
    return next((found[name] for name in _MODEL_FOLDERS if name in found), None)


def _objects(folder: Path | None) -> _BopModels:
    files = entries(folder) if folder else {}
    meshes = {int(found[1]): path for name, path in files.items() if (found := MODEL_FILE.fullmatch(name))}
    info = files.get("models_info.json")
    classes, symmetries = (stated_classes(info), _stated_symmetries(info)) if info else ({}, {})
    return _BopModels(dict(sorted(meshes.items())), classes, symmetries)


def stated_classes(models_info: Path) -> dict[int, str]:
    """The class of each `obj_id` for which a `models_info.json` states one."""
    document = read_document(models_info)
    try:
        return {int(id): str(info["class"]) for id, info in document.items() if "class" in info}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{models_info}: must map each object's number to its measures") from error


def _stated_symmetries(models_info: Path) -> dict[int, Record]:
    """Of each `obj_id`. A file that gives no object any symmetry is taken to leave the matter open."""
    from rgbd_data.geometry.symmetries import Symmetries

    stated = {}
    for id, info in read_document(models_info).items():
        try:
            stated[int(id)] = Symmetries.from_bop(info).to_bop()
        except ValueError as error:
            raise InputError(f"{models_info}: object {id}: {error}") from error
    return stated if any(stated.values()) else {}


def _samples(source: Source, scenes: list[tuple[Path, str]], objects: _BopModels) -> Iterator[Sample]:
    for folder, sensor in scenes:
        scene = None
        with source.skipping(folder):
            scene = _scene(folder, sensor)
        if scene:
            yield from _frames(scene, objects, source)


def _scene(folder: Path, sensor: str) -> _BopScene:
    """A scene with several sensors ends each one's file and folder names in `sensor`, such as `_cam1`."""
    own = (path for path in entries(folder).values() if path.stem.lower().endswith(sensor))
    files = {(path.stem.lower().removesuffix(sensor) + path.suffix.lower()): path for path in own}
    cameras, truths, infos = (
        {str(int(frame)): value for frame, value in read_document(files[name]).items()}
        if name in files
        else None
        for name in ("scene_camera.json", "scene_gt.json", "scene_gt_info.json")
    )
    pictures = {
        name: {
            "_".join(part.lstrip("0") or "0" for part in path.stem.split("_")): path
            for path in entries(files.get(name, folder / f"{name}{sensor}")).values()
            if path.suffix.lower() in PHOTO_SUFFIXES
        }
        for name in ("rgb", "gray", "depth", "mask", "mask_visib")
    }
    if truths and not infos and not pictures["mask_visib"]:
        raise InputError("has no scene_gt_info.json and no mask_visib/; run BOP's calc_gt_info.py for boxes")
    labelled = {int(truth["obj_id"]) for frame in (truths or {}).values() for truth in frame}
    parent = folded(folder).parent
    is_split = split_named(parent.name) or _models_folder(parent.parent)
    split = re.sub(r"[^\w.-]+", "_", parent.name) if is_split else "train"
    return _BopScene(folder, split, cameras or {}, truths, infos or {}, labelled, pictures)


def _frames(scene: _BopScene, objects: _BopModels, source: Source) -> Iterator[Sample]:
    def attempt(frame: str) -> tuple[Sample | None, Source]:
        """With a list of its own for the cause, so that causes keep their order."""
        own = Source(source.path)
        with own.skipping(f"{scene.folder}, frame {frame}"):
            return _sample(scene, frame, objects), own
        return None, own

    for sample, own in thread_map(attempt, sorted(scene.cameras, key=int), chunk_size=8):
        source.skipped += own.skipped
        if sample:
            yield sample


def _sample(scene: _BopScene, frame: str, objects: _BopModels) -> Sample:
    photo = scene.pictures["rgb"].get(frame) or scene.pictures["gray"].get(frame)
    if photo is None:
        raise InputError("has no picture in rgb/")
    camera, size = scene.cameras[frame], PhotoHeader.read(photo).size
    depth = scene.pictures["depth"].get(frame)
    scale = float(camera.get("depth_scale", 1))
    as_stored = scale == 1 and (depth is None or depth.suffix.lower() == ".png")
    sample = Sample(photo, *size) if as_stored else ScaledSample(photo, *size, mm_per_unit=scale)
    sample.id, sample.split = int(frame), scene.split
    sample.camera = Camera.from_matrix(_numbers(camera, "cam_K", 9), *size)
    sample.depth_path, sample.depth_kind = depth, "metric" if depth else None
    sample.extra = {"source_id": int(frame)}
    if (scene_name := folded(scene.folder).name).isdecimal():
        sample.extra["source_scene"] = int(scene_name)
    truths = (scene.truths or {}).get(frame)
    labelled = () if truths is None else camera.get("labelled", scene.labelled)
    sample.labelled = sorted({objects.label(int(id)) for id in labelled})
    infos = scene.infos.get(frame) or [{}] * len(truths or ())
    if len(infos) != len(truths or ()):
        raise InputError("scene_gt.json and scene_gt_info.json list different numbers of objects")
    for number, (truth, info) in enumerate(zip(truths or (), infos, strict=True)):
        masks = (scene.pictures[name].get(f"{frame}_{number}") for name in ("mask_visib", "mask"))
        seen, whole = (_mask(path, size) if path else None for path in masks)
        if instance := _instance(truth, info, objects, size, seen, whole):
            sample.instances.append(instance)
    return sample


def _instance(
    truth: Record,
    info: Record,
    objects: _BopModels,
    size: tuple[int, int],
    seen: Rle | None,
    whole: Rle | None,
) -> Instance | None:
    """None for an object of which nothing shows."""
    box = _mask_box(seen) if seen else _from_bop(_numbers(info, "bbox_visib", 4))
    if box is None:
        return None
    id = int(truth["obj_id"])
    pose = Pose(objects.model(id), 1.0, _numbers(truth, "cam_R_m2c", 9), _numbers(truth, "cam_t_m2c", 3))
    instance = Instance(objects.label(id), box, mask=seen, amodal_mask=whole, pose=pose)
    if whole:
        instance.amodal_box_xyxy = _mask_box(whole)
    elif "bbox_obj" in info and (amodal := _from_bop(_numbers(info, "bbox_obj", 4))):
        instance.amodal_box_xyxy = whole_pixels(amodal, *size)
    stated = _numbers(info, "visib_fract", 1)[0] if "visib_fract" in info else None
    measured = mask_area(seen) / max(mask_area(whole), mask_area(seen)) if seen and whole else None
    instance.visible_fraction = stated if measured is None else round(measured, 4)
    fraction = measured if stated is None else stated  # BOP's counts the pixels beyond the picture too
    instance.crowd = fraction is not None and fraction < MIN_VISIBLE_FRACTION
    return instance


def _numbers(record: Record, key: str, count: int) -> list[float]:
    values = np.asarray(record[key], float).ravel().tolist()
    if len(values) != count or not all(map(math.isfinite, values)):
        raise InputError(f"its {key} is not {'a number' if count == 1 else f'{count} numbers'}")
    return values


def _from_bop(box: list[float]) -> Box | None:
    x, y, width, height = box
    return None if min(width, height) < 0 else (x, y, x + width + 1, y + height + 1)


def _mask(path: Path, size: tuple[int, int]) -> Rle:
    with open_picture(path) as picture:
        if picture.size != size:
            raise InputError(f"{path} has another size than its photo")
        return encode_mask(np.asarray(picture.convert("L")))


def _mask_box(mask: Rle) -> Box | None:
    return box if any(box := mask_box(mask)) else None
