"""What the generator records of a picture, and what training and scoring make of it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import evaluate
from rgbd_data.detector.model.checkpoint import read_tensors
from rgbd_data.detector.training.validation import validate
from rgbd_data.importing import import_dataset
from rgbd_data.regrouping import merge_datasets, split_dataset


def origins(samples):
    return {(one.generated, one.exact_depth, one.true_scale, one.exhaustive) for one in samples}


def test_origin_and_material_survive_split_merge_and_import(toy_set, make_set, all_samples, tmp_path):
    photos = make_set({"train": 3}, ("blue",), "relative")
    merged = merge_datasets([toy_set.root, photos.root], tmp_path / "merged").dataset
    dealt = split_dataset(merged.root, tmp_path / "dealt").dataset
    imported = import_dataset("coco", dealt.root, tmp_path / "imported").dataset
    for dataset in (merged, dealt, imported):
        samples = all_samples(dataset)
        assert origins(samples[:160]) == {(True, True, True, True)}
        assert origins(samples[160:]) == {(False, False, True, False)}
        assert [one.labelled for one in samples[159:161]] == [None, ["blue"]]
        assert {part.material for one in samples for part in one.instances} == {"plastic"}


@pytest.mark.slow
def test_a_merge_of_one_set_trains_to_the_same_weights_and_threshold(cli, toy_set, tiny, tmp_path):
    merged = merge_datasets([toy_set.root], tmp_path / "merged").dataset
    for name, dataset in {"own": toy_set, "copy": merged}.items():
        cli("train-detector", "--data", dataset.root, "--steps", 3, "--out", tmp_path / name, *tiny)
    (own, facts), (copy, copy_facts) = (
        read_tensors(tmp_path / n / "best.safetensors") for n in ("own", "copy")
    )
    torch.testing.assert_close(copy, own, atol=0, rtol=0)
    assert facts["threshold"] == copy_facts["threshold"]


def test_a_picture_that_has_lost_a_box_is_no_longer_exhaustive(toy_set, tmp_path):
    filtered = merge_datasets([toy_set.root], tmp_path / "red", classes=["red"]).dataset
    only_red = [{part.label for part in one.instances} <= {"red"} for one in toy_set.samples("train")]
    assert [one.exhaustive for one in filtered.samples("train")] == only_red and any(only_red)


@pytest.mark.slow
def test_another_sets_class_on_a_procedural_scene_is_scored_as_false(cli, weights, make_set, tmp_path):
    """The detector knows red and green. In this set, the red pucks are called blue."""
    renamed = make_set({"train": 2, "val": 20}, root=tmp_path / "renamed")
    for path in (renamed.root / "dataset.json", *renamed.splits.values()):
        path.write_text(path.read_text().replace('"red"', '"blue"'))
    photos = make_set({"train": 2, "val": 12}, ("red",), "relative")
    detector, data = Detector.load(weights), TrainingData([photos.root, renamed.root])
    with ThreadPoolExecutor(1) as pool:
        alone, together = (
            validate(detector, sets, pool)[str(photos.root)] for sets in (data.sets[:1], data.sets)
        )
    assert together.mean("map50") < alone.mean("map50") - 0.1
    assert evaluate(detector, renamed.root).false_alarms["red"] > 8
    assert (
        "red: in no picture, but detected"
        in cli("evaluate", "--weights", weights, "--data", renamed.root).stdout
    )


@pytest.mark.parametrize(
    ("splits", "counts"),
    [
        ({"trainval": 10, "test": 5}, (9, 1)),
        ({"train_pbr": 6, "train_real": 3, "val": 2, "test": 5}, (9, 2)),
        ({"train": 4, "Training": 5, "val": 2, "valid": 3, "train_test": 5}, (9, 5)),
    ],
)
def test_training_reads_every_split_that_is_meant_for_it_and_no_test_split(make_set, splits, counts):
    (read,) = TrainingData([make_set(splits).root]).sets
    assert (len(read.train), len(read.validation)) == counts


def test_a_merge_joins_the_spellings_of_a_split(cli, weights, make_set, tmp_path):
    sets = make_set({"train": 2, "val": 3}), make_set({"training": 4, "valid": 5, "train_pbr": 1})
    merged = merge_datasets([each.root for each in sets], tmp_path / "merged")
    assert merged.photos == {"train": 6, "val": 8, "train_pbr": 1}
    assert len(sets[1].samples("val")) == 5 and len(sets[1].samples("train")) == 5
    result = cli("evaluate", "--weights", weights, "--data", make_set({"val": 3, "valid": 5}).root, "--json")
    assert "the 8 pictures" in result.stderr and json.loads(result.stdout)["map50"] > 0.5


def test_evaluate_asks_which_of_two_test_splits(cli, weights, make_set):
    dataset = make_set({"test_kinect": 2, "test_canon": 2, "val": 2})
    result = cli("evaluate", "--weights", weights, "--data", dataset.root)
    assert result.exit_code == 1 and "choose a --split from: test_kinect, test_canon" in result.stderr
