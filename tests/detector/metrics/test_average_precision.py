import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rgbd_data.dataset.writer import DatasetWriter
from rgbd_data.detector.evaluate import evaluate_results
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.detector.metrics.average_precision import best_threshold, score_detections
from rgbd_data.sample import Instance, Sample


def square(x, side=10):
    return x, 0, x + side, side


def scored(truths, found, labelled=None):
    """One picture; `found` is best first, and all of class a."""
    sample = Sample(Path("x.jpg"), 500, 500, truths, labelled=labelled)
    detections = Detections(
        np.array(found, float), 0.9 - 0.1 * np.arange(len(found)), np.zeros(len(found), int), ("a",)
    )
    return score_detections([sample], [detections], ["a", "b"])


def test_voc_ap_is_the_area_under_the_precision_envelope():
    # Hit, miss, miss, hit, hit, of four objects: precision 1, then 3/5 twice.
    scores = scored(
        [Instance("a", square(x)) for x in (0, 20, 40, 60)], [square(x) for x in (0, 100, 120, 20, 40)]
    )
    assert scores.mean("voc_map50") == pytest.approx((1 + 0.6 + 0.6) / 4)
    assert best_threshold([scores]) == pytest.approx(0.25)


def test_a_repeat_is_a_false_alarm():
    scores = scored([Instance("a", square(0)), Instance("a", square(20))], [square(0), square(1), square(20)])
    assert scores.mean("voc_map50") == pytest.approx((1 + 2 / 3) / 2)


def test_voc_takes_only_the_best_object_where_coco_takes_a_free_one():
    scores = scored([Instance("a", square(0)), Instance("a", square(3))], [square(0), square(1)])
    assert (scores.mean("voc_map50"), scores.mean("map50")) == (0.5, 1)


def test_an_overlap_of_exactly_half_is_too_little_for_voc():
    scores = scored([Instance("a", (0, 0, 10, 10))], [(0, 0, 10, 5)])
    assert (scores.mean("voc_map50"), scores.mean("map50")) == (0, 1)


def test_a_crowd_counts_neither_way():
    truths = [Instance("a", square(100, 50), crowd=True), Instance("a", square(0))]
    assert scored(truths, [square(110), square(120), square(0)]).mean("voc_map50") == 1


def test_a_class_is_scored_only_where_it_is_labelled():
    truths = [Instance("a", square(0)), Instance("b", square(20))]
    assert list(scored(truths, [square(100)], labelled=["b"]).per_class) == ["b"]


def test_the_threshold_falls_between_the_hits_and_the_false_alarms():
    scores = scored([Instance("a", square(0))], [square(0), square(100), square(120)])
    assert best_threshold([scores]) == pytest.approx(0.85)


@pytest.fixture
def random_case(tmp_path):
    """Overlapping objects, crowds, tied scores, a class with no object and a picture with 150 detections."""
    rng, ids, results = np.random.default_rng(0), {"a": 3, "b": 7, "unused": 9}, []
    with DatasetWriter(tmp_path / "set", ids, {}) as writer:
        for id in range(1, 41):
            sample = Sample(tmp_path / "set" / f"{id}.jpg", 200, 200, id=id, split="test")
            for _ in range(rng.integers(7)):
                (x, y), (w, h), label = (
                    rng.integers(0, 60, 2).tolist(),
                    rng.integers(8, 90, 2).tolist(),
                    "ab"[rng.integers(2)],
                )
                sample.instances.append(Instance(label, (x, y, x + w, y + h), crowd=rng.random() < 0.15))
                for _ in range(150 if id == 5 else rng.integers(4)):
                    bbox = np.abs(np.add([x, y, w, h], rng.normal(0, 4, 4))).tolist()
                    category = ids[label] if rng.random() < 0.85 else int(rng.choice([3, 7, 9]))
                    results.append(
                        {
                            "image_id": id,
                            "category_id": category,
                            "bbox": bbox,
                            "score": round(rng.random(), 2),
                        }
                    )
            writer.add([sample])
        dataset = writer.finish()
    (tmp_path / "results.json").write_text(json.dumps(results))
    return dataset, tmp_path / "results.json"


def test_coco_ap_equals_pycocotools(random_case):
    dataset, results = random_case
    truth = COCO(dataset.splits["test"])
    reference = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    scores = evaluate_results(results, dataset.root)
    assert 0.1 < scores.mean("map") < scores.mean("map50") < 0.9
    assert [scores.mean("map"), scores.mean("map50")] == pytest.approx(reference.stats[:2], abs=1e-9)


def test_the_command_prints_json_or_a_table_and_draws_curves(cli, random_case, tmp_path):
    dataset, results = random_case
    command = "evaluate", "--detections", results, "--data", dataset.root
    report = json.loads(cli(*command, "--json", "--plot", tmp_path / "pr.png").stdout)
    assert list(report) == ["map", "map50", "voc_map50", "per_class", "false_alarms"]
    assert list(report["per_class"]) == ["a", "b"]
    assert cli(*command).stdout.splitlines()[-1].split()[-1] == f"{100 * report['voc_map50']:.1f}"
    assert (tmp_path / "pr.png").read_bytes().startswith(b"\x89PNG")


def test_no_detections_score_zero(random_case):
    dataset, results = random_case
    results.write_bytes(b"\xef\xbb\xbf[]\r\n")
    assert evaluate_results(results, dataset.root).mean("map") == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"category_id": 99}, "classes do not match: category_id 99"),
        ({"category_id": "a"}, "result 1: the classes do not match"),
        ({"image_id": 999}, "no image_id 999"),
        ({"bbox": [5, 5, -1, 2]}, "width and height"),
        ({"score": float("nan")}, "finite"),
    ],
)
def test_a_bad_result_is_named(cli, random_case, change, cause):
    dataset, results = random_case
    results.write_text(
        json.dumps([{"image_id": 1, "category_id": 3, "bbox": [0, 0, 5, 5], "score": 1} | change])
    )
    result = cli("evaluate", "--detections", results, "--data", dataset.root)
    assert result.exit_code == 1 and "results.json: " in result.stderr and cause in result.stderr
