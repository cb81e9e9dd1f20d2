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
from pathlib import Path

import numpy as np

from benchmarks.commands import SAMPLE_PARTS, rgbd_data
from rgbd_data.dataset import Dataset
from rgbd_data.exporting import export_dataset
from rgbd_data.formats.yolo_rgbd import four_channels
from rgbd_data.sample import Sample

PLATE_MM = (120, 80, 6)


def synth(cad: Path, out: Path, *words: object) -> Dataset:
    rgbd_data("synth", "--cad", cad, "--out", out, *words)
    return Dataset(out)


def exported(format: str, dataset: Dataset) -> Path:
    out = dataset.root.with_name(f"{dataset.root.name}-{format}")
    return out if out.exists() else export_dataset(format, dataset.root, out).folder


def assert_same(sample: Sample, labels: list[str], boxes_xyxy: object, within: float) -> None:
    assert labels == [one.label for one in sample.instances], (sample.rgb_path, labels)
    wanted = np.reshape([one.box_xyxy for one in sample.instances], (-1, 4))
    np.testing.assert_allclose(np.reshape(np.array(boxes_xyxy), (-1, 4)), wanted, atol=within, rtol=0)


def check_ultralytics(dataset: Dataset) -> str:
    import matplotlib

    home = dataset.root.with_name("ultralytics")
    home.mkdir()
    os.environ.update(YOLO_CONFIG_DIR=str(home), YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    import ultralytics
    from ultralytics.utils import USER_CONFIG_DIR

    ultralytics.settings.update(sync=False)
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copyfile(font, USER_CONFIG_DIR / "Arial.ttf")  # or it would fetch one
    data = exported("yolo-rgbd", dataset) / "data.yaml"
    model = ultralytics.YOLO("yolo11n.yaml")
    settings = {"imgsz": 224, "batch": 8, "workers": 0, "device": "cpu", "amp": False, "plots": False}
    model.train(data=data, epochs=1, pretrained=False, project=home, verbose=False, **settings)
    assert next(model.model.parameters()).shape[1] == 4
    loaded, samples = model.trainer.train_loader.dataset, {s.id: s for s in dataset.samples("train")}
    assert len(loaded.labels) == len(samples)
    for label in loaded.labels:
        sample = samples[int(Path(label["im_file"]).stem)]
        boxes = ultralytics.utils.ops.xywhn2xyxy(label["bboxes"], sample.width, sample.height)
        assert_same(sample, [model.names[int(number)] for number in label["cls"][:, 0]], boxes, 0.01)
        frame = four_channels(sample.rgb(), sample.depth(), data)
        assert np.array_equal(ultralytics.utils.patches.imread(label["im_file"], loaded.cv2_flag), frame)
    assert model.predict(frame, imgsz=224, verbose=False)[0].orig_shape == frame.shape[:2]
    header, row = (model.trainer.save_dir / "results.csv").read_text().split()
    loss = float(dict(zip(header.split(","), row.split(","), strict=True))["train/box_loss"])
    assert 0 < loss < np.inf
    return (
        f"{ultralytics.__version__} trained one epoch on {len(samples)} four-channel pictures (box loss "
        f"{loss:.2f}); it read the bytes that four_channels gives, and predicts on those"
    )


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
    readings = [
        (reader.from_coco(str(dataset.root), str(dataset.splits["train"])), train),
        (
            reader.from_yolo(str(yolo / "images/train"), str(yolo / "labels/train"), str(yolo / "data.yaml")),
            train,
        ),
        (reader.from_pascal_voc(str(voc / "JPEGImages"), str(voc / "Annotations")), len(samples)),
    ]
    for read, count in readings:
        assert len(read) == count
        for path, _, found in read:
            labels = [read.classes[number] for number in found.class_id]
            assert_same(samples[int(Path(path).stem)], labels, found.xyxy, 0.01)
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
    version, *files = map(json.loads, lines)
    for sample, (picture_bytes, shapes) in zip(samples, files, strict=True):
        assert picture_bytes
        assert_same(sample, [label for label, _ in shapes], [box for _, box in shapes], 0)
    return f"{version} opens {len(samples)} files with their pictures and boxes, and shows one in its window"


CHECKS: dict[str, Callable[[Dataset], str]] = {
    "torchvision": check_torchvision,
    "supervision": check_supervision,
    "labelme": check_labelme,
    "open3d": check_open3d,
    "ultralytics": check_ultralytics,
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
