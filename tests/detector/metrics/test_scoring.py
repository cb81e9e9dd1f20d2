"""Masks and poses, on blocks of 40 x 20 x 10 mm that face a camera of 100 px focal length."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.spatial.transform import Rotation

from rgbd_data.camera import Camera
from rgbd_data.dataset.models import read_models
from rgbd_data.detector.evaluate import evaluate_results
from rgbd_data.detector.metrics.pose_errors import PartErrors
from rgbd_data.detector.metrics.visibility import PosedFrame
from rgbd_data.exporting import export_dataset
from rgbd_data.importing import import_dataset
from rgbd_data.masks import encode_mask, mask_area, mask_box
from rgbd_data.sample import Instance, Pose

DIAMETER = np.linalg.norm((40, 20, 10))
WALL = np.full((48, 64), 400)


def pose(x=0.0, y=0.0, z=205.0, degrees=0.0):
    """Of the block's middle. At z = 205 its face is 20 x 10 pixels."""
    R = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    return Pose("0/a.stl", 1.0, R.ravel().tolist(), (np.array((x, y, z)) - R @ (100, 0, 0)).tolist())


def block(x=0, y=0, z=205, **fields):
    return Instance("nut", (22 + x / 2, 19 + y / 2, 42 + x / 2, 29 + y / 2), pose=pose(x, y, z), **fields)


def rle(x0, y0, x1, y1):
    pixels = np.zeros((48, 64), bool)
    pixels[y0:y1, x0:x1] = True
    return encode_mask(pixels)


def result(estimate=None, score=0.9, **keys):
    posed = {"model": estimate.model, "R": estimate.R, "t": estimate.t} if estimate else {"R": None}
    return {"image_id": 1, "category_id": 1, "bbox": [22, 19, 20, 10], "score": score} | posed | keys


@pytest.fixture
def scene(tmp_path, save_set):
    return lambda *instances, **fields: save_set(
        tmp_path / "set", [{"instances": list(instances), "depth": WALL} | fields]
    )


@pytest.fixture
def results(tmp_path):
    def save(*records):
        (tmp_path / "results.json").write_text(json.dumps(records))
        return tmp_path / "results.json"

    return save


def test_a_pose_is_right_up_to_symmetry(scene, results):
    root, turned = scene(block()).root, results(result(pose(degrees=180)))
    scores = evaluate_results(turned, root)
    assert scores.as_dict()["per_class"]["nut"] == dict.fromkeys(
        ("map", "map50", "voc_map50", "add", "bop_ar"), 1
    )
    (root / "models/symmetries.json").write_text('{"0/a.stl": {}}')
    scores = evaluate_results(turned, root)
    (match,) = scores.poses.matches
    assert (match.add_mm, match.mssd_mm) == pytest.approx([np.hypot(40, 20)] * 2)
    assert scores.poses.recalls() == (0, 1, 0, 0) and match.detection.number == 0 and not match.is_right


def test_errors_and_recalls_of_a_shifted_pose(scene, results):
    dataset = scene(block())
    scores = evaluate_results(results(result(pose(x=4))), dataset.root)
    (match,) = scores.poses.matches
    assert (match.add_mm, match.mssd_mm, match.mspd_px, match.diameter_mm) == pytest.approx(
        (4, 4, 2, DIAMETER)
    )
    # VSD is 4 columns of 22, MSSD 0.087 diameters, and MSPD 20 px in a picture 640 wide.
    assert scores.poses.recalls()[:3] == pytest.approx((1, 0.7, 0.9)) and match.is_right
    assert scores.poses.recalls().mspd in (0.6, 0.7)


def test_vsd_leaves_out_what_the_depth_hides(scene):
    depth = WALL.copy()
    depth[:, 40:] = 100
    dataset = scene(block(), depth=depth)
    models = read_models(dataset.root)
    frame, part = PosedFrame(dataset.samples("train")[0], models), PartErrors(models["0/a.stl"])
    shifted = frame.draw(part.model, pose(x=4).cad_to_camera)
    assert part.vsd(shifted, frame.truths[0], frame) == pytest.approx([2 / 18] * 10)


def test_only_as_many_poses_count_as_there_are_parts(scene, results):
    root = scene(block(), block(y=24), block(y=-24, crowd=True)).root
    found = result(pose(z=900), 0.9, bbox=[0, 0, 2, 2]), result(pose(y=24), 0.8), result(pose(), 0.7)
    scores = evaluate_results(results(*found, result(pose(), 0.6), result(pose(y=-24), 0.5)), root)
    assert scores.mean("add") == 0.5
    assert [(one.detection.number, one.is_right) for one in scores.poses.matches] == [
        (2, True),
        (1, True),
        (4, True),
    ]
    assert [one.number for one in scores.poses.strays] == [0, 3]


@pytest.mark.parametrize(("model", "add"), [("cad/a.step", 1), ("b.stl", 0)])
def test_a_mesh_is_known_by_its_stem(scene, results, caplog, model, add):
    scores = evaluate_results(results(result(pose(), model=model)), scene(block()).root)
    assert scores.mean("add") == add and ("No pose of nut" in caplog.text) == (not add)


def test_a_detection_with_no_pose_is_a_miss(scene, results):
    scores = evaluate_results(results(result()), scene(block()).root)
    assert scores.mean("bop_ar") == 0 and scores.poses.matches[0].detection.fitted is None


def test_mask_ap_equals_pycocotools(tmp_path, save_set, results):
    rng, pictures, found = np.random.default_rng(0), [], []
    for id in range(1, 9):
        pictures.append({"instances": []})
        for x, y in rng.integers(2, 25, (4, 2)).tolist():
            box = x, y, x + 20, y + 15
            pictures[-1]["instances"].append(Instance("nut", box, rng.random() < 0.2, rle(*box)))
            for shift in rng.integers(-2, 3, (2, 4)):
                mask = rle(*(box + shift))
                found.append({"image_id": id, "category_id": 1, "segmentation": mask, "score": rng.random()})
    dataset, path = save_set(tmp_path / "set", pictures), results(*found)
    truth = COCO(dataset.splits["train"])
    reference = COCOeval(truth, truth.loadRes(str(path)), "segm")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    scores = evaluate_results(path, dataset.root).as_dict()
    assert [scores["mask_map"], scores["mask_map50"]] == pytest.approx(reference.stats[:2], abs=1e-9)
    assert 0.1 < scores["mask_map"] < 0.9 and "add" not in scores


@pytest.mark.parametrize("depth", [None, np.where(np.arange(64) < 26, 100, WALL)], ids=["no depth", "depth"])
def test_missing_masks_are_drawn_from_the_poses(scene, results, depth):
    dataset = scene(block(), block(x=20, z=194, crowd=True), depth=depth)
    frame = PosedFrame(dataset.samples("train")[0], read_models(dataset.root))
    seen = rle(22 if depth is None else 26, 19, 32, 29)
    assert frame.visible_mask(0) == seen
    assert evaluate_results(results(result(segmentation=seen)), dataset.root).mean("mask_map") == 1


def test_a_drawn_mask_follows_the_lens(scene):
    camera = Camera(100, 100, 31.5, 23.5, 64, 48, (3.0, 0, 0, 0))
    dataset = scene(replace(block(x=24), box_xyxy=(0, 0, 64, 48)), camera=camera)
    mask = PosedFrame(dataset.samples("train")[0], read_models(dataset.root)).visible_mask(0)
    assert mask_box(mask)[2] == 57 and mask_area(mask) > 20 * 10  # 22 px from the centre becomes 25.2


def test_truth_with_boxes_only_gives_no_other_score(scene, results):
    root = scene(replace(block(), pose=None)).root
    scores = evaluate_results(results(result(pose(), segmentation=rle(22, 19, 42, 29))), root)
    assert list(scores.metrics()) == ["map", "map50", "voc_map50"]


def test_the_csv_has_the_ids_and_origins_of_the_bop_set(scene, results, cli, tmp_path):
    def written(root, estimate):
        path = results(result(estimate, image_id=7, segmentation=[[22, 19, 42, 19, 42, 29, 22, 29]]))
        run = cli("evaluate", "--detections", path, "--data", root, "--bop-csv", tmp_path / "poses.csv")
        assert run.stdout.split()[:14][-7:] == ["AP50", "mask", "AP", "mask", "AP50", "ADD(-S)", "BOP"]
        assert run.stdout.splitlines()[-1].split() == ["all", "1", *["100.0"] * 7]
        return (tmp_path / "poses.csv").read_text().splitlines()

    root, row = scene(block(), id=7).root, "7,1,0.9,1.0 0.0 0.0 0.0 1.0 0.0 0.0 0.0 1.0,0.0 0.0 205.0,-1"
    assert written(root, pose()) == ["scene_id,im_id,obj_id,score,R,t,time", f"0,{row}"]
    export_dataset("bop", root, tmp_path / "bop")
    (tmp_path / "bop/train/000000").rename(tmp_path / "bop/train/000048")
    back = import_dataset("bop", tmp_path / "bop", tmp_path / "back").dataset
    assert written(back.root, back.samples("train")[0].instances[0].pose)[1] == f"48,{row}"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"R": [1] * 9}, "R is not a rotation"),
        ({"t": [0, 0]}, "and t 3"),
        ({"model": None}, "a name"),
        ({"segmentation": {"size": [4, 4], "counts": "`0"}}, "another size"),
        ({"segmentation": {"size": [48, 64], "counts": "123"}}, "do not fill"),
        ({"segmentation": {"size": [48, 64], "counts": "é"}}, "do not fill"),
    ],
)
def test_a_bad_mask_or_pose_is_named(scene, results, cli, change, cause):
    run = cli("evaluate", "--detections", results(result(pose()) | change), "--data", scene(block()).root)
    assert run.exit_code == 1 and "results.json: result 1: " in run.stderr and cause in run.stderr
