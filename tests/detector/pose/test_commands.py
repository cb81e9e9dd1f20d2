"""Poses from a trained checkpoint, through the commands."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pycocotools.mask
import pytest

from rgbd_data.dataset import Dataset
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import evaluate
from rgbd_data.detector.pose.meshes import dataset_meshes, meshes_file

POSE_KEYS = "model", "to_mm", "R", "t", "visible_fraction", "fit", "suction", "pick_rank"


@pytest.fixture
def detect(cli, toy_set, tmp_path):
    def run(weights, *options):
        result = cli(
            "detect", "--weights", weights, toy_set.root, "--n", 3, "--json", "--out", tmp_path, *options
        )
        assert result.exit_code == 0, result.output
        return [one for line in result.stdout.splitlines() for one in json.loads(line)["detections"]]

    return run


def test_evaluate_scores_poses_by_default_and_masks_from_colour_alone(cli, weights, toy_set):
    command = "evaluate", "--weights", weights, "--data", toy_set.root, "--json"
    fitted, alone, colour = (
        json.loads(cli(*command, *more).stdout) for more in ([], ["--no-pose"], ["--input", "rgb"])
    )
    assert fitted["add"] > 0.8 and fitted["map"] > alone["map"]
    assert "add" not in alone and "add" not in colour and colour["mask_map50"] > 0.85


def test_weights_alone_hold_no_cad_and_get_the_same_poses_from_it(detect, weights, toy_set, tmp_path):
    alone = shutil.copy(weights, tmp_path / "shared.safetensors")
    beside, bare, from_cad = (
        detect(weights),
        detect(alone),
        detect(alone, "--cad", toy_set.root.parent / "cad"),
    )
    assert bare == detect(weights, "--no-pose")
    assert all(one[key] is None for one in bare for key in POSE_KEYS)
    assert all(pycocotools.mask.area(one["segmentation"]) > 50 for one in bare)
    assert sum(one["model"] == one["label"] + ".ply" for one in beside) >= 5
    np.testing.assert_allclose(
        *([one["t"] for one in found if one["t"]] for found in (beside, from_cad)), atol=1
    )


def test_the_manuals_pick_lies_on_top_of_a_part(weights, toy_set, tmp_path, monkeypatch):
    (code,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/picking.md").read_text(), re.S
    )
    shutil.copytree(weights.parent, tmp_path / "runs/detector")
    monkeypatch.chdir(tmp_path)
    sample = toy_set.samples("val")[0]
    looking_down = np.array([[1.0, 0, 0, 500], [0, -1, 0, 0], [0, 0, -1, 900], [0, 0, 0, 1]])
    names = {
        "rgb": sample.rgb(),
        "depth_mm": sample.depth(),
        "camera": sample.camera,
        "camera_to_robot": looking_down,
    }
    exec(code, names)
    x, y, z = names["cad_to_robot"].inverse().apply(names["contact_mm"])
    assert np.hypot(x, y) < 15 and abs(z) == pytest.approx(20, abs=1) and names["approach"][2] < -0.9
    centres = [names["to_robot"].apply(np.array(one.pose.t)) for one in sample.instances]
    assert np.linalg.norm(names["cad_to_robot"].translation - centres, axis=1).min() < 5


@pytest.mark.parametrize("kept", [0, 3, 200, -50])
def test_a_cut_file_of_meshes_is_named(cli, weights, toy_set, tmp_path, kept):
    copy = shutil.copy(weights, tmp_path / "best.safetensors")
    meshes_file(copy).write_bytes(meshes_file(weights).read_bytes()[:kept])
    result = cli("evaluate", "--weights", copy, "--data", toy_set.root)
    assert result.exit_code == 1 and "best.meshes.npz: is cut short" in result.stderr


def test_fine_tuning_on_frames_with_no_poses_keeps_the_meshes(cli, weights, make_set, tmp_path):
    data = make_set({"train": 8, "val": 2})
    shutil.rmtree(data.root / "models", ignore_errors=True)
    options = "--init", weights, "--steps", 1, "--batch", 4, "--device", "cpu"
    assert cli("train-detector", "--data", data.root, "--out", tmp_path / "run", *options).exit_code == 0
    assert meshes_file(tmp_path / "run/best.safetensors").read_bytes() == meshes_file(weights).read_bytes()


def test_a_released_checkpoint_gets_poses_and_their_masks_from_meshes(released_weights):
    dataset = Dataset(released_weights.parent / "generated")
    detector = Detector.load(released_weights, meshes=dataset_meshes(dataset.root, dataset.samples("train")))
    scores = evaluate(detector, dataset.root, "train").metrics()
    assert scores["add"] > 0.8 and scores["mask_map50"] > 0.8
