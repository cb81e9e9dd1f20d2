"""What a release wrote opens whole, and gives the results that the release gave.

`0.1.0/` was written by that version, from two CAD files, a red puck and a green block:

- `generated`: `synth --camera --distance`, ten pictures.
- `merged`: `merge` of two pictures each from that command, from `synth --sensor kinect` with no `--distance`,
  and from `import labelme`.
- `detector.safetensors`: `train-detector --model test_resnet`, on other pictures of the first kind.
- `results.json`: `evaluate --split train` on both sets, and the best four of `detect --threshold 0.005` on
  the first picture.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from rgbd_data.audit.check import check_dataset
from rgbd_data.dataset import Dataset
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import evaluate
from rgbd_data.regrouping import split_dataset
from rgbd_data.sample import ORIGIN_KEYS

RELEASE = Path(__file__).parent / "0.1.0"
RESULTS = json.loads((RELEASE / "results.json").read_text())
SETS = ("generated", "merged")


@pytest.fixture(scope="module")
def detector():
    return Detector.load(RELEASE / "detector.safetensors", "cpu")


def records(root):
    """Each image's record, by id, with its annotations. Only `image_id` ties those to it."""
    found = {}
    for path in Dataset(root).splits.values():
        coco = json.loads(path.read_text())
        found |= {image["id"]: image | {"annotations": []} for image in coco["images"]}
        for annotation in coco["annotations"]:
            del annotation["id"]
            found[annotation["image_id"]]["annotations"].append(annotation)
    return found


def origins(samples):
    return [{key for key in ORIGIN_KEYS if getattr(sample, key)} for sample in samples]


@pytest.mark.parametrize("name", SETS)
def test_a_dataset_passes_the_audit_and_a_copy_keeps_every_key(name, tmp_path):
    assert check_dataset(RELEASE / name).errors == []
    copy = records(split_dataset(RELEASE / name, tmp_path / "copy", {"train": 1}).dataset.root)
    assert all(record.pop(key) in (True, False) for record in copy.values() for key in ORIGIN_KEYS)
    assert copy == records(RELEASE / name)


def test_each_pictures_origin_is_worked_out_and_survives_a_split(all_samples, tmp_path):
    assert origins(all_samples(Dataset(RELEASE / "generated"))) == [set(ORIGIN_KEYS)] * 10
    exact, noisy, photo = set(ORIGIN_KEYS), {"generated", "exhaustive"}, {"true_scale"}
    for dataset in (
        Dataset(RELEASE / "merged"),
        split_dataset(RELEASE / "merged", tmp_path / "copy").dataset,
    ):
        assert origins(all_samples(dataset)) == [exact, exact, noisy, noisy, photo, photo]


@pytest.mark.parametrize("name", SETS)
def test_a_checkpoint_gives_the_same_scores(detector, name):
    scores, then = evaluate(detector, RELEASE / name, "train").as_dict(), RESULTS["scores"][name]
    assert scores["per_class"] == {key: pytest.approx(row) for key, row in then["per_class"].items()}


def test_a_checkpoint_gives_the_same_boxes_and_positions(detector):
    sample = Dataset(RELEASE / "generated").samples("train")[0]
    found = detector(sample.rgb(), sample.depth(), sample.camera, threshold=0.005)
    then = {key: [one[key] for one in RESULTS["detections"]] for key in RESULTS["detections"][0]}
    assert found.labels[:4] == then["label"]
    np.testing.assert_allclose(found.score[:4], then["score"], atol=1e-3)
    np.testing.assert_allclose(found.box_xyxy[:4], then["box_xyxy"], atol=0.06)
    np.testing.assert_allclose(found.position_mm[:2], then["position_mm"][:2], atol=0.1)


def test_training_takes_its_datasets_and_fine_tunes_its_checkpoint(cli, tmp_path):
    data = [word for name in SETS for word in ("--data", RELEASE / name)]
    start = "--init", RELEASE / "detector.safetensors", "--steps", 2, "--batch", 4, "--device", "cpu"
    result = cli("train-detector", *data, *start, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    scores = evaluate(Detector.load(tmp_path / "best.safetensors"), RELEASE / "generated", "train")
    assert scores.as_dict()["map50"] > 0.9
