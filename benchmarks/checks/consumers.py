"""Prove the dataset and its exports against the tools that are meant to read them.

    pip install ultralytics supervision open3d labelme torchvision      # in an environment of its own
    python -m benchmarks.checks.consumers [--only open3d labelme] [--n 80]

It generates a small set from `models/`, and each check raises if its tool sees other boxes, pictures or sizes
than the set has. Nothing is downloaded or sent: Ultralytics builds its model from a YAML file.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from benchmarks.commands import SAMPLE_PARTS, rgbd_data
from rgbd_data.dataset import Dataset
from rgbd_data.exporting import export_dataset
from rgbd_data.formats.yolo_rgbd import four_channels
from rgbd_data.masks import decode_mask
from rgbd_data.regrouping import split_dataset
from rgbd_data.sample import Sample
from rgbd_data.visibility import GENERATED_MIN_VISIBLE

PLATE_MM = (120, 80, 6)


def synth(cad: Path, out: Path, *words: object) -> Dataset:
    rgbd_data("synth", "--cad", cad, "--out", out, *words)
    return Dataset(out)


def exported(format: str, dataset: Dataset) -> Path:
    out = dataset.root.with_name(f"{dataset.root.name}-{format}")
    return out if out.exists() else export_dataset(format, dataset.root, out).folder


def labels_of(sample: Sample) -> list[str]:
    return [one.label for one in sample.instances]


def as_in_yolo(sample: Sample) -> Sample:
    """Without the mostly hidden objects, which a YOLO export leaves out."""
    shown = [one for one in sample.instances if one.visible_fraction >= GENERATED_MIN_VISIBLE]
    return replace(sample, instances=shown)


def assert_same(sample: Sample, labels: list[str], boxes_xyxy: object, within: float) -> None:
    assert labels == labels_of(sample), (sample.rgb_path, labels)
    wanted = np.reshape([one.box_xyxy for one in sample.instances], (-1, 4))
    np.testing.assert_allclose(np.reshape(np.array(boxes_xyxy), (-1, 4)), wanted, atol=within, rtol=0)


def trained(model_yaml: str, data: Path, home: Path) -> Any:
    """An Ultralytics model after one epoch on the export that `data` describes."""
    import matplotlib

    home.mkdir(exist_ok=True)
    os.environ.update(YOLO_CONFIG_DIR=str(home), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    import ultralytics
    from ultralytics.utils import USER_CONFIG_DIR

    ultralytics.settings.update(sync=False)
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copyfile(font, USER_CONFIG_DIR / "Arial.ttf")  # or it would fetch one
    model = ultralytics.YOLO(model_yaml)
    settings = {"imgsz": 224, "batch": 8, "workers": 0, "device": "cpu", "amp": False, "plots": False}
    model.train(data=data, epochs=1, pretrained=False, project=home, verbose=False, **settings)
    header, row = (model.trainer.save_dir / "results.csv").read_text().split()
    assert 0 < float(dict(zip(header.split(","), row.split(","), strict=True))["train/box_loss"]) < np.inf
    return model


def trained_on(format: str, model_yaml: str, dataset: Dataset) -> tuple[Any, list[tuple[Sample, Any]]]:
    """The model, and each training sample with the labels that Ultralytics read for it."""
    model = trained(
        model_yaml, exported(format, dataset) / "data.yaml", dataset.root.with_name("ultralytics")
    )
    labels, samples = model.trainer.train_loader.dataset.labels, {s.id: s for s in dataset.samples("train")}
    assert len(labels) == len(samples)
    pairs = [(as_in_yolo(samples[int(Path(label["im_file"]).stem)]), label) for label in labels]
    for sample, label in pairs:
        assert [model.names[int(number)] for number in label["cls"][:, 0]] == labels_of(sample)
    return model, pairs


def assert_yolo_boxes(sample: Sample, label: dict, within: float) -> None:
    from ultralytics.utils.ops import xywhn2xyxy

    assert_same(sample, labels_of(sample), xywhn2xyxy(label["bboxes"], sample.width, sample.height), within)


def check_yolo_rgbd(dataset: Dataset) -> str:
    model, pairs = trained_on("yolo-rgbd", "yolo11n.yaml", dataset)
    from ultralytics.utils.patches import imread

    assert next(model.model.parameters()).shape[1] == 4
    for sample, label in pairs:
        assert_yolo_boxes(sample, label, 0.01)
        frame = four_channels(sample.rgb(), sample.depth(), exported("yolo-rgbd", dataset) / "data.yaml")
        assert np.array_equal(imread(label["im_file"], model.trainer.train_loader.dataset.cv2_flag), frame)
    assert model.predict(frame, imgsz=224, verbose=False)[0].orig_shape == frame.shape[:2]
    return (
        f"Ultralytics {version('ultralytics')} trained one epoch on {len(pairs)} four-channel pictures; it "
        "read the bytes that four_channels gives, and predicts on those"
    )


def check_yolo_seg(dataset: Dataset) -> str:
    _, pairs = trained_on("yolo-seg", "yolo11n-seg.yaml", dataset)
    from ultralytics.data.utils import polygon2mask
    from ultralytics.utils.ops import resample_segments

    ious: dict[str, list[float]] = {"plain": [], "with holes": [], "in pieces": []}
    for sample, label in pairs:
        assert_yolo_boxes(sample, label, 0.05)
        for instance, polygon in zip(sample.instances, label["segments"], strict=True):
            mask = decode_mask(instance.mask)
            (polygon,) = resample_segments([polygon], max(1000, len(polygon) + 1))  # as its loader does
            filled = polygon2mask(mask.shape, [(polygon * mask.shape[::-1]).ravel()]) > 0
            assert filled[mask].all()
            pieces, holed = ndimage.label(mask, np.ones((3, 3)))[1], ndimage.binary_fill_holes(mask) != mask
            kind = "in pieces" if pieces > 1 else "with holes" if holed.any() else "plain"
            ious[kind].append(mask.sum() / filled.sum())
    assert all(np.mean(values) > 0.97 for values in ious.values() if values), ious
    found = (f"{len(v)} {kind}, mean {np.mean(v):.3f}, least {min(v):.3f}" for kind, v in ious.items() if v)
    return f"Ultralytics trained one epoch; the IoU of its masks with the set's: {'; '.join(found)}"


def check_yolo_obb(dataset: Dataset) -> str:
    _, pairs = trained_on("yolo-obb", "yolo11n-obb.yaml", dataset)
    from ultralytics.utils.ops import xyxyxyxy2xywhr

    count = overhanging = 0
    for sample, label in pairs:
        for instance, corners in zip(sample.instances, label["segments"], strict=True):
            x, y, width, height, angle = xyxyxyxy2xywhr(corners[None] * (sample.width, sample.height))[0]
            rows, columns = np.nonzero(decode_mask(instance.mask))
            turned = (columns + 0.5 - x + 1j * (rows + 0.5 - y)) * np.exp(-1j * angle)
            for along, side in ((turned.real, width), (turned.imag, height)):
                np.testing.assert_allclose([-along.min(), along.max()], side / 2 - 0.6, atol=0.15)
            count, overhanging = count + 1, overhanging + (corners.min() < 0 or corners.max() > 1)
    return (
        f"Ultralytics trained one epoch; each of its {count} boxes holds its mask and touches it on four "
        f"sides, the {overhanging} that overhang the picture too"
    )


def check_yolo_lists(dataset: Dataset) -> str:
    """A set with no `val` split is exported with `train.txt` and `val.txt`."""
    whole = split_dataset(dataset.root, dataset.root.with_name("unsplit"), {"train": 1}).dataset
    folder = exported("yolo", whole)
    trainer = trained("yolo11n.yaml", folder / "data.yaml", dataset.root.with_name("ultralytics")).trainer
    counts = []
    for name, loader in (("train.txt", trainer.train_loader), ("val.txt", trainer.test_loader)):
        listed = {folder / line for line in (folder / name).read_text().split()}
        assert {Path(label["im_file"]) for label in loader.dataset.labels} == listed
        assert any(len(label["cls"]) for label in loader.dataset.labels)
        counts.append(f"the {len(listed)} pictures of {name}")
    return f"Ultralytics trained one epoch on {counts[0]}, and validated on {counts[1]}"


def check_open3d(dataset: Dataset) -> str:
    """From the BOP export alone: depth, mask and camera give a cloud, which is measured without the pose."""
    import open3d
    import trimesh

    cad = dataset.root.with_name("cad")
    cad.mkdir()
    trimesh.creation.box(PLATE_MM).export(cad / "plate.stl")
    words = "--n", 16, "--objects", "1:1", "--distance", "300:400", "--placement", "surface"
    bop = exported("bop", synth(cad, dataset.root.with_name("plate"), *words))
    scene = bop / "train/000000"
    cameras, truths, infos = (
        json.loads((scene / f"scene_{name}.json").read_bytes()) for name in ("camera", "gt", "gt_info")
    )
    surface = open3d.t.geometry.RaycastingScene()
    surface.add_triangles(open3d.t.io.read_triangle_mesh(str(bop / "models/obj_000001.ply")))
    sides, gaps = [], []
    for frame in (frame for frame, info in infos.items() if info and info[0]["visib_fract"] == 1):
        depth = np.asarray(open3d.io.read_image(str(scene / f"depth/{int(frame):06d}.png")))
        mask = np.asarray(open3d.io.read_image(str(scene / f"mask_visib/{int(frame):06d}_000000.png")))
        K = np.reshape(cameras[frame]["cam_K"], (3, 3))
        camera = open3d.camera.PinholeCameraIntrinsic(*depth.shape[::-1], K)
        part = open3d.geometry.Image(depth * (mask > 0))
        cloud = open3d.geometry.PointCloud.create_from_depth_image(
            part, camera, depth_scale=1, depth_trunc=1e5
        )
        sides.append(sorted(cloud.get_minimal_oriented_bounding_box().extent)[:0:-1])
        (truth,) = truths[frame]
        on_model = (np.asarray(cloud.points) - truth["cam_t_m2c"]) @ np.reshape(truth["cam_R_m2c"], (3, 3))
        gaps.append(surface.compute_distance(on_model.astype(np.float32)).numpy().max())
    assert len(sides) >= 3 and max(gaps) < 1
    np.testing.assert_allclose(sides, [PLATE_MM[:2]] * len(sides), atol=2)
    length, width = np.median(sides, axis=0)
    return (
        f"{open3d.__version__} measures a {PLATE_MM[0]} x {PLATE_MM[1]} mm plate as {length:.1f} x "
        f"{width:.1f} mm (median of {len(sides)} clouds); no point is over {max(gaps):.2f} mm from the mesh"
    )


def check_torchvision(dataset: Dataset) -> str:
    import torchvision
    from torchvision.datasets import CocoDetection, wrap_dataset_for_transforms_v2

    coco = CocoDetection(dataset.root, str(dataset.splits["train"]))
    wrapped = wrap_dataset_for_transforms_v2(coco, target_keys=["boxes", "labels", "masks"])
    for sample, (picture, target) in zip(dataset.samples("train"), wrapped, strict=True):
        labels = [coco.coco.cats[id]["name"] for id in target["labels"].tolist()]
        assert_same(sample, labels, target["boxes"].tolist(), 0)
        assert_same(
            sample,
            labels,
            (torchvision.ops.masks_to_boxes(target["masks"]).numpy() + np.array([0, 0, 1, 1])),
            0,
        )
        assert np.array_equal(picture, sample.rgb())
    return (
        f"{torchvision.__version__} CocoDetection gives the pictures, boxes and masks of {len(coco)} samples"
    )


def check_supervision(dataset: Dataset) -> str:
    import supervision

    reader, yolo, voc = supervision.DetectionDataset, exported("yolo", dataset), exported("voc", dataset)
    samples = {sample.id: sample for split in dataset.splits for sample in dataset.samples(split)}
    train = len(dataset.samples("train"))
    from_yolo = reader.from_yolo(
        str(yolo / "images/train"), str(yolo / "labels/train"), str(yolo / "data.yaml")
    )
    readings = [
        (reader.from_coco(str(dataset.root), str(dataset.splits["train"])), train),
        (from_yolo, train),
        (reader.from_pascal_voc(str(voc / "JPEGImages"), str(voc / "Annotations")), len(samples)),
    ]
    for read, count in readings:
        assert len(read) == count
        for path, _, found in read:
            sample, labels = (
                samples[int(Path(path).stem)],
                [read.classes[number] for number in found.class_id],
            )
            assert_same(as_in_yolo(sample) if read is from_yolo else sample, labels, found.xyxy, 0.01)
    return (
        f"{supervision.__version__} reads the same boxes from the dataset, the yolo export and the voc export"
    )


def check_labelme(dataset: Dataset) -> str:
    """In a process of its own, as labelme is GPL and starts Qt."""
    folder, samples = exported("labelme", dataset), dataset.samples("train")
    script = """
import json, sys, labelme, labelme.app
from PyQt5.QtWidgets import QApplication
application = QApplication([])
print(json.dumps(labelme.__version__))
for path in sys.argv[1:]:
    file = labelme.LabelFile(path)
    shapes = [(shape["label"], [*shape["points"][0], *shape["points"][1]]) for shape in file.shapes]
    print(json.dumps([len(file.image_data), shapes]))
window = labelme.app.MainWindow(file_or_dir=path)
window.show()
application.processEvents()
assert len(window.findChild(labelme.widgets.Canvas).shapes) == len(shapes)
"""
    paths = [folder / f"train/{sample.id:06d}.json" for sample in samples]
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen", "XDG_CONFIG_HOME": str(folder.parent)}
    lines = subprocess.check_output([sys.executable, "-c", script, *paths], env=environment).splitlines()
    release, *files = map(json.loads, lines)
    for sample, (picture_bytes, shapes) in zip(samples, files, strict=True):
        assert picture_bytes
        assert_same(sample, [label for label, _ in shapes], [box for _, box in shapes], 0)
    return f"{release} opens {len(samples)} files with their pictures and boxes, and shows one in its window"


CHECKS: dict[str, Callable[[Dataset], str]] = {
    "torchvision": check_torchvision,
    "supervision": check_supervision,
    "labelme": check_labelme,
    "open3d": check_open3d,
    "yolo-lists": check_yolo_lists,
    "yolo-obb": check_yolo_obb,
    "yolo-rgbd": check_yolo_rgbd,
    "yolo-seg": check_yolo_seg,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--n", type=int, default=80)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        dataset = synth(SAMPLE_PARTS, Path(scratch, "set"), "--n", options.n)
        for name in options.only:
            print(f"PASSED {name} {CHECKS[name](dataset)}", flush=True)


if __name__ == "__main__":
    main()
