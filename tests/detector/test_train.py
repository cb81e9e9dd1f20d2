import csv
import json
import subprocess
import sys
import threading
import time
from dataclasses import asdict

import pytest
import timm
import torch

from rgbd_data.detector import train
from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import evaluate
from rgbd_data.detector.model.checkpoint import Checkpoint, read_tensors
from rgbd_data.detector.model.pyramid import PyramidNetwork
from rgbd_data.detector.settings import Augmentation, Training
from rgbd_data.detector.training import learner, trainer, validation
from rgbd_data.detector.training.plan import make_plan
from rgbd_data.errors import InputError


@pytest.fixture(scope="module")
def small_set(make_set):
    return make_set({"train": 16, "val": 2})


@pytest.fixture
def quick(monkeypatch):
    """No validation before the end."""
    monkeypatch.setattr(trainer, "VALIDATE_AT", ())


def test_one_checkpoint_finds_the_objects_with_and_without_depth(weights, toy_set):
    detector = Detector.load(weights)
    with_depth, without = (evaluate(detector, toy_set.root, input=kind) for kind in ("rgbd", "rgb"))
    assert with_depth.mean("voc_map50") > 0.95 and without.mean("voc_map50") > 0.9
    assert with_depth.mean("map") != without.mean("map")


def test_a_run_leaves_its_metrics_curves_and_the_best_of_its_validations(weights):
    with (weights.parent / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) / 2
    checkpoint = Checkpoint.load(weights)
    assert checkpoint.training["validation"]["map"] == pytest.approx(
        max(float(row["map"] or 0) for row in rows)
    )
    assert checkpoint.config.classes == ("green", "red") and 0.05 < checkpoint.threshold <= 0.5
    assert (weights.parent / "curves.png").stat().st_size > 5000


@pytest.mark.slow
def test_with_no_options_it_takes_both_default_sets_and_never_overwrites(
    cli, make_set, tiny, tmp_path, monkeypatch, quick
):
    monkeypatch.chdir(tmp_path)
    assert "run 'rgbd-data synth' first" in cli("train-detector").stderr
    make_set({"train": 16, "val": 2}, root=tmp_path / "data" / "synth")
    make_set({"train": 8, "test": 2}, ("blue",), "relative", tmp_path / "data" / "outdoor")
    result = cli("train-detector", "--epochs", 3, *tiny)
    assert "Classes: green, red, blue" in result.stderr and "Expected time" in result.stderr
    assert "synth: COCO AP" in result.stdout and "outdoor: COCO AP" in result.stdout
    first = tmp_path / "runs" / "detector" / "best.safetensors"
    before = first.read_bytes()
    assert "detector-2" in cli("train-detector", "--epochs", 1, *tiny).stdout
    refused = cli("train-detector", "--epochs", 3, "--out", first.parent, *tiny)
    assert refused.exit_code == 1 and "holds a finished run" in refused.stderr
    assert first.read_bytes() == before


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_very_same_weights(cli, small_set, tiny, tmp_path):
    command = ["train-detector", "--data", small_set.root, "--epochs", 12, *tiny, "--out"]
    cli(*command, tmp_path / "whole")
    words = [sys.executable, "-c", "from rgbd_data.cli.main import main; main()", *command, tmp_path / "cut"]
    with subprocess.Popen([str(word) for word in words], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "cut" / "curves.png").exists():
            time.sleep(0.01)
        process.kill()
    assert "other settings or data (seed)" in cli(*command, tmp_path / "cut", "--seed", 1).stderr
    assert "resuming at step" in cli(*command, tmp_path / "cut").stderr
    whole, cut = (read_tensors(tmp_path / name / "best.safetensors")[0] for name in ("whole", "cut"))
    torch.testing.assert_close(cut, whole, atol=0, rtol=0)
    losses = [
        [row["loss"] for row in csv.DictReader((tmp_path / name / "metrics.csv").read_text().splitlines())]
        for name in ("whole", "cut")
    ]
    assert losses[0] == losses[1]


def options(**changes):
    return Training(model="test_resnet", pretrained=False, batch=4, device="cpu", **changes)


@pytest.mark.slow
def test_the_schedule_fits_itself_to_a_time_budget(small_set, tmp_path, monkeypatch, quick):
    clock, rates, step = [0.0], [], learner.Learner.step

    def slow_step(self, shards, progress, pool):
        clock[0] += 3
        rates.append(self.rate(progress))
        return step(self, shards, progress, pool)

    monkeypatch.setattr(learner.Learner, "step", slow_step)
    for module in (train, trainer):
        monkeypatch.setattr(module, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    run = train.train_detector([small_set.root], tmp_path, options(minutes=2))
    assert (run.steps, run.minutes) == (40, 2)
    assert rates[-1] < max(rates) / 10 and rates[0] < max(rates) / 10


def test_steps_end_a_run_and_its_augmentation_is_stored(small_set, tmp_path, quick):
    augmentation = Augmentation(pasted_parts=(2, 2), dsu_rate=0.1)
    run = train.train_detector([small_set.root], tmp_path, options(steps=3, augmentation=augmentation))
    stored = json.loads((tmp_path / "settings.json").read_text())["augmentation"]
    assert run.steps == 3 and stored == json.loads(json.dumps(asdict(augmentation)))
    assert Checkpoint.load(run.weights).training["augmentation"] == stored


def test_validation_takes_as_many_cores_as_training(small_set, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "VALIDATE_AT", (0,))  # so the first one is in the middle of the run
    both, detect, met = threading.Barrier(2), validation.detect_sample, threading.Event()

    def together(*arguments, **options):
        if not met.is_set():
            both.wait(30)
            met.set()
        return detect(*arguments, **options)

    monkeypatch.setattr(trainer, "torch_cores", lambda: 2)
    monkeypatch.setattr(validation, "detect_sample", together)
    train.train_detector([small_set.root], tmp_path, options(epochs=1))
    assert met.is_set()


def test_a_nan_loss_stops_the_run_and_keeps_the_good_checkpoint(small_set, tmp_path, monkeypatch):
    loss, good = PyramidNetwork.loss, []

    def failing(self, frames, *rest):
        if (tmp_path / "best.safetensors").exists():
            good.append((tmp_path / "best.safetensors").read_bytes())
            frames = frames._replace(depth=frames.depth * torch.nan)
        return loss(self, frames, *rest)

    monkeypatch.setattr(PyramidNetwork, "loss", failing)
    with pytest.raises(InputError, match=r"not finite at step 3.*keeps the best"):
        train.train_detector([small_set.root], tmp_path, options(epochs=5))
    assert [(tmp_path / "best.safetensors").read_bytes()] == good


def test_weights_that_are_not_finite_are_never_saved(weights, tmp_path):
    checkpoint = Checkpoint.load(weights)
    checkpoint.save(tmp_path / "kept.safetensors")
    next(checkpoint.network.parameters()).data.fill_(torch.nan)
    with pytest.raises(InputError, match="not all finite"):
        checkpoint.save(tmp_path / "kept.safetensors")
    assert Checkpoint.load(tmp_path / "kept.safetensors").threshold == checkpoint.threshold


def test_fine_tuning_starts_from_the_checkpoint(cli, weights, make_set, tmp_path, quick):
    dataset = make_set({"train": 16, "val": 8}, ("blue", "green", "red"))
    cli("train-detector", "--data", dataset.root, "--init", weights, "--epochs", 1, "--out", tmp_path)
    scores = json.loads((tmp_path / "result.json").read_text())["scores"][str(dataset.root)]["per_class"]
    assert scores["green"]["map50"] > 0.6 > scores["blue"]["map50"]


@pytest.mark.slow
def test_the_papers_model_trains_through_the_command(cli, small_set, tmp_path, quick):
    switches = "--model", "paper", "--size", 64, "--rbf", "gaussian", "--kernel-size", 5, "--epochs", 1
    assert cli("train-detector", "--data", small_set.root, "--out", tmp_path, *switches).exit_code == 0
    streams = Checkpoint.load(tmp_path / "best.safetensors").config.streams
    assert (streams.rbf, streams.kernel_size, streams.gamma) == ("gaussian", 5, 9.5)


def test_the_papers_presets_and_the_cpus_default(small_set):
    def planned(**choices):
        plan = make_plan(Training(device="cpu", **choices), TrainingData([small_set.root]), None)
        return plan.epochs, plan.minutes, plan.learning_rate, plan.crop

    assert planned(model="paper", schedule="nyu") == (130, None, 5e-4, 416)
    assert planned(model="paper") == (120, 30, 9e-5, 416)
    assert planned()[1] == 30 and planned(epochs=3)[:2] == (3, None)


def test_a_set_with_no_depth_gives_a_detector_that_ignores_depth(make_set, tmp_path, quick):
    run = train.train_detector([make_set({"train": 8}, kind=None).root], tmp_path, options(epochs=1))
    assert Checkpoint.load(run.weights).config.depth == "none"


@pytest.mark.parametrize(
    ("splits", "cause"), [({"train": 0, "val": 2}, "is empty"), ({"test": 2}, "no split 'train'")]
)
def test_a_set_with_nothing_to_train_on_is_refused(cli, make_set, tmp_path, splits, cause):
    result = cli("train-detector", "--data", make_set(splits).root, "--out", tmp_path / "run")
    assert result.exit_code == 1 and cause in result.stderr and not (tmp_path / "run").exists()


def test_a_folder_of_other_files_is_left_alone(cli, small_set, tiny, tmp_path):
    (tmp_path / "settings.json").write_text('{"mine": 1}')
    assert (
        "holds other files"
        in cli("train-detector", "--data", small_set.root, "--out", tmp_path, *tiny).stderr
    )
    assert [path.name for path in tmp_path.iterdir()] == ["settings.json"]


def test_a_depth_file_of_another_size_is_named(cli, make_set, tiny, tmp_path):
    dataset, other = make_set({"train": 4, "val": 1}), make_set({"train": 1}, size=(128, 64))
    wrong = dataset.samples("train")[2].depth_path
    wrong.write_bytes(other.samples("train")[0].depth_path.read_bytes())
    result = cli("train-detector", "--data", dataset.root, "--out", tmp_path, *tiny)
    assert result.exit_code == 1 and f"{wrong}: is 128 x 64" in result.stderr


def test_evaluating_on_other_classes_is_refused_and_a_missing_class_scores_zero(cli, weights, make_set):
    result = cli("evaluate", "--weights", weights, "--data", make_set({"val": 2}, ("blue",)).root)
    assert result.exit_code == 1 and "it labels blue, but the detector knows green, red" in result.stderr
    mixed = make_set({"val": 8}, ("blue", "green"))
    result = cli("evaluate", "--weights", weights, "--data", mixed.root, "--json")
    scores = json.loads(result.stdout)["per_class"]
    assert scores["blue"]["map"] == 0 and scores["green"]["map50"] > 0.6 and "score 0: blue" in result.stderr


def test_evaluating_an_empty_split_is_refused(cli, weights, make_set):
    assert (
        "no boxes to score"
        in cli("evaluate", "--weights", weights, "--data", make_set({"val": 0}).root).stderr
    )


def test_a_backbone_in_a_folder_needs_no_network(cli, small_set, tmp_path, monkeypatch):
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", None)
    backbone = timm.create_model("test_resnet.r160_in1k")
    timm.models._hub.save_for_hf(backbone, tmp_path, safe_serialization=True)
    words = "--data", small_set.root, "--steps", 1, "--batch", 4, "--out", tmp_path / "run"
    assert cli("train-detector", "--model", tmp_path, *words).exit_code == 0
    trained = Checkpoint.load(tmp_path / "run/best.safetensors")
    assert trained.config.model == "test_resnet.r160_in1k"
    torch.testing.assert_close(trained.network.backbone.body.conv1[0].weight, backbone.conv1[0].weight)
