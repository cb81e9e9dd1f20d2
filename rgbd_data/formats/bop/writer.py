"""Writing a dataset as BOP scenes and models."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import pycocotools.mask

from rgbd_data.dataset.records import Record
from rgbd_data.errors import InputError
from rgbd_data.formats.bop.numbering import object_ids, scene_ids
from rgbd_data.formats.photos import whole_pixels
from rgbd_data.formats.target import Target, copy_photo, stem, write_bytes, write_text
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.masks import mask_area
from rgbd_data.sample import Instance, Rle, Sample

if TYPE_CHECKING:
    from rgbd_data.formats.bop.meshes import BopMesh

_UNFILTERED = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]  # for masks, smaller and faster


def _to_bop(box: tuple[int, int, int, int]) -> list[int]:
    x0, y0, x1, y1 = box
    return [x0, y0, x1 - x0 - 1, y1 - y0 - 1]


@dataclass
class _BopObject:
    id: int
    mesh: BopMesh


def write(target: Target) -> None:
    parts = _write_models(target)
    scenes = scene_ids(target.samples)
    folders = {one.id: target.folder / one.split / f"{scenes[one.id]:06d}" for one in target.samples}
    for folder in set(folders.values()):
        for name in ("rgb", "depth", "mask", "mask_visib"):
            (folder / name).mkdir(parents=True)
    frames = target.each(lambda sample: _write_frame(sample, folders[sample.id], parts))
    documents: dict[Path, Record] = {}
    for sample, records in zip(target.samples, frames, strict=True):
        for name, record in records.items():
            documents.setdefault(folders[sample.id] / f"{name}.json", {})[str(sample.id)] = record
    for path, document in documents.items():
        _write_json(path, document)
    camera = target.samples[0].camera
    assert camera
    pinhole = {key: getattr(camera, key) for key in ("fx", "fy", "cx", "cy", "width", "height")}
    _write_json(target.folder / "camera.json", pinhole | {"depth_scale": 1.0})
    distorted = sum(bool(one.camera and one.camera.distortion) for one in target.samples)
    target.note(distorted, "Pictures with lens distortion, which this format cannot say")
    target.note(sum(not _is_metric(sample) for sample in target.samples), "Pictures with no metric depth")
    instances = [instance for sample in target.samples for instance in sample.instances]
    target.note(sum(not (one.mask and one.amodal_mask) for one in instances), "Objects that lack a mask")


def _write_models(target: Target) -> dict[tuple[str, str], _BopObject]:
    from rgbd_data.dataset.models import read_models
    from rgbd_data.formats.bop.meshes import BopMesh

    for sample in target.samples:
        if sample.camera is None or not all(instance.pose for instance in sample.instances):
            raise InputError(
                f"{sample.rgb_path}: has no {'poses' if sample.camera else 'camera matrix'}, which BOP "
                "needs; sets from `synth` and `import bop` have them"
            )
    ids = object_ids(target.samples, target.classes)
    models, parts, infos = read_models(target.origin, (model for _, model in ids)), {}, {}
    for (label, model), id in ids.items():
        parts[label, model] = part = _BopObject(id, BopMesh(models[model]))
        write_bytes(target.subfolder("models") / f"obj_{id:06d}.ply", part.mesh.ply())
        named = {} if label == f"obj_{id:06d}" else {"class": label, "model": model}
        infos[str(id)] = part.mesh.info() | named
    _write_json(target.subfolder("models") / "models_info.json", infos)
    target.note(len(set(target.classes) - {label for label, _ in ids}), "Classes left out, as none shows")
    return parts


def _write_frame(sample: Sample, folder: Path, parts: dict[tuple[str, str], _BopObject]) -> Record:
    """Write a frame's pictures, and give its entry in each of the scene's JSON files."""
    copy_photo(sample, folder / "rgb")
    readings = np.zeros((sample.height, sample.width), bool)
    if sample.depth_path and _is_metric(sample):
        write_bytes(folder / "depth" / f"{stem(sample)}.png", sample.depth_path.read_bytes())
        readings = np.asarray(sample.depth()) > 0
    truths, infos = [], []
    for number, instance in enumerate(sample.instances):
        assert instance.pose
        part = parts[instance.label, instance.pose.model]
        mesh_to_camera = instance.pose.cad_to_camera @ part.mesh.mesh_to_cad
        t = mesh_to_camera.translation
        truths.append({"cam_R_m2c": instance.pose.R, "cam_t_m2c": t.tolist(), "obj_id": part.id})
        name = f"{stem(sample)}_{number:06d}.png"
        _write_mask(instance.mask, folder / "mask_visib" / name, sample, readings.shape)
        whole = _write_mask(instance.amodal_mask, folder / "mask" / name, sample, readings.shape)
        infos.append(_info(instance, sample, part.mesh, mesh_to_camera))
        if whole is not None:
            infos[-1]["px_count_valid"] = int(np.count_nonzero(whole & readings))
    labelled = [
        p.id for (label, _), p in parts.items() if sample.labelled is None or label in sample.labelled
    ]
    camera = {"cam_K": sample.K, "depth_scale": 1.0, "labelled": labelled}
    return {"scene_camera": camera, "scene_gt": truths, "scene_gt_info": infos}


def _info(instance: Instance, sample: Sample, mesh: BopMesh, mesh_to_camera: RigidTransform) -> Record:
    """BOP's silhouette goes on beyond the picture, where a dataset's ends, so the mesh supplies the rest."""
    size = sample.width, sample.height
    whole = x0, y0, x1, y1 = whole_pixels(instance.amodal_box_xyxy or instance.box_xyxy, *size)
    beyond = 0
    if x0 <= 0 or y0 <= 0 or x1 >= sample.width or y1 >= sample.height:
        assert sample.camera
        beyond, box = mesh.overhang(sample.camera, mesh_to_camera)
        whole = box if box and beyond else whole
    info: Record = {"bbox_obj": _to_bop(whole), "bbox_visib": _to_bop(whole_pixels(instance.box_xyxy, *size))}
    if instance.mask and instance.amodal_mask:
        visible, count = mask_area(instance.mask), mask_area(instance.amodal_mask) + beyond
        return info | {
            "px_count_all": count,
            "px_count_visib": visible,
            "visib_fract": visible / max(count, 1),
        }
    return info | {"visib_fract": 1.0 if instance.visible_fraction is None else instance.visible_fraction}


def _write_mask(mask: Rle | None, path: Path, sample: Sample, shape: tuple[int, ...]) -> np.ndarray | None:
    if not mask:
        return None
    if not isinstance(mask, dict) or tuple(mask["size"]) != shape or shape != (sample.height, sample.width):
        raise InputError(f"{sample.rgb_path}: its depth or a mask has another size than it has")
    pixels = cv2.transpose(pycocotools.mask.decode(mask).T)
    write_bytes(path, cv2.imencode(".png", pixels * np.uint8(255), _UNFILTERED)[1].tobytes())
    return pixels.view(bool)


def _is_metric(sample: Sample) -> bool:
    return sample.depth_path is not None and sample.depth_kind != "relative"


def _write_json(path: Path, document: dict[str, Any]) -> None:
    """An entry a line, as BOP's own files are."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
