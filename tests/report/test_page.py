import numpy as np
import pytest
import trimesh

from rgbd_data.report.mistakes import mark
from rgbd_data.report.page import write_report
from rgbd_data.sample import Pose, Sample


def found(label, box, score=0.9):
    return {"label": label, "score": score, "box_xyxy": box}


def filled_bins(histogram, set=0, label=0):
    edges = histogram["edges"]
    return [(edges[bin], edges[bin + 1], n) for bin, n in enumerate(histogram["counts"][set][label]) if n]


def test_view_writes_one_file_beside_the_set(cli, write_set, block, content, folder_bytes):
    root = write_set([[block("nut")]] * 3)
    before = folder_bytes(root)
    result = cli("view", root)
    assert result.exit_code == 0
    assert str(root / "report.html") in result.stdout
    assert [str(path) for path in folder_bytes(root).keys() - before.keys()] == ["report.html"]
    assert len(content(root / "report.html")["gallery"]["cards"]) == 3


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--out", "dataset.json", "must be an .html file"),
        ("--split", "tset", "has no split"),
        ("--compare", "nowhere", "not a finished dataset"),
    ],
)
def test_bad_options_are_refused_and_change_nothing(
    cli, write_set, block, folder_bytes, monkeypatch, option, value, cause
):
    monkeypatch.chdir(root := write_set([[block("nut")]]))
    before = folder_bytes(root)
    result = cli("view", ".", option, value)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert folder_bytes(root) == before


def test_charts_count_every_object_and_no_crowd(write_set, block, content):
    pictures = [[block("nut", visible_fraction=0.75), block("bolt", 50, side=40, crowd=True)]] * 5
    root = write_set([*pictures, [block("bolt", side=40)]])
    charts = content(write_report(root, n=1).path)["charts"]
    assert charts["boxes"] == [[5, 1]]
    for chart, value in (("size", 20), ("distance", 800), ("occlusion", 25)):
        ((low, high, count),) = filled_bins(charts[chart])
        assert (low <= value <= high, count) == (True, 5)
    assert filled_bins(charts["occlusion"], label=1) == []


def test_viewpoint_and_distance_are_from_the_middle_of_the_part(write_set, block, content):
    azimuth, elevation = np.radians([105, 30])
    towards_camera = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    R = trimesh.geometry.align_vectors(towards_camera, [0, 0, -1])[:3, :3]
    centre = np.array([3000, 0, 500])
    pose = Pose("cube.stl", 1, R.ravel().tolist(), ([0, 0, 820] - R @ centre).tolist())
    root = write_set([[block("cube", pose=pose)]])
    (root / "models").mkdir()
    trimesh.creation.box((40, 40, 40)).apply_translation(centre).export(root / "models/cube.stl.ply")
    page = content(write_report(root).path)
    assert np.argwhere(np.reshape(page["charts"]["viewpoint"]["counts"], (6, 12))).tolist() == [[1, 3]]
    assert page["gallery"]["cards"][0]["objects"][0]["distance"] == 820


def test_a_small_gallery_has_the_faulty_picture_first_and_the_rare_class(write_set, block, content):
    root = write_set([[block("nut")]] * 40 + [[block("rare")]])
    (root / "rgb/000/000033.jpg").write_bytes(b"")
    cards = content(write_report(root, n=4).path)["gallery"]["cards"]
    assert len(cards) == 4
    assert (cards[0]["file"], cards[0]["colour"]) == ("rgb/000/000033.jpg", None)
    assert cards[0]["findings"] == [["unreadable-file", "error"]]
    assert cards[-1]["file"] == "rgb/000/000041.jpg"


def test_compare_says_which_parts_are_too_small_and_too_far(cli, write_set, block):
    ours = write_set([[block("nut", side=8), block("bolt", 50)]] * 4, distance_mm=2000)
    theirs = write_set([[block("bolt", 50), block("nut", side=30)]] * 4, distance_mm=700)
    said = cli("view", ours, "--compare", theirs).stdout
    assert "nut: too small: the median size is 8 % here and 30 % there" in said
    assert "bolt: too far: the median distance is 2,000 mm here and 700 mm there" in said
    assert "bolt: too small" not in said
    assert "are alike" in cli("view", ours, "--compare", ours).stdout


def test_a_range_must_cover_the_other_set_but_may_be_wider(write_set, block):
    narrow = write_set([[block("nut", side=20)]] * 5)
    wide = write_set([[block("nut", side=side)] for side in (8, 14, 20, 28, 38)])
    assert write_report(narrow, compare=wide).gaps[0].verdict == "too narrow a range"
    assert write_report(wide, compare=narrow).gaps[0].verdict == ""


def test_sets_with_other_class_names_are_compared_as_wholes(write_set, block):
    report = write_report(write_set([[block("nut", side=30)]]), compare=write_set([[block("obj_1", side=9)]]))
    assert [(gap.label, gap.verdict) for gap in report.gaps] == [(None, "too large"), (None, "")]


def test_detections_are_marked_by_class_overlap_and_score(block):
    truths = [block("nut"), block("nut", 40), block("nut", 70, crowd=True), block("bolt", 40)]
    sample = Sample(None, 100, 60, truths, labelled=["nut", "pipe"])
    detections = [
        found("nut", (10, 20, 30, 40), 0.5),
        found("nut", (11, 20, 31, 40), 0.9),
        found("nut", (50, 20, 70, 40), 0.4),
        found("nut", (72, 22, 76, 26), 0.3),
        found("pipe", (40, 20, 60, 40), 0.2),
        found("bolt", (0, 0, 9, 9), 0.1),
    ]
    marked = mark(sample, detections, ["nut", "bolt", "pipe"])
    outcomes = [outcome for _, outcome in marked.detections]
    assert outcomes == ["right", "false", "false", "unscored", "false", "unscored"]
    assert marked.missed == {1}


def test_the_worst_held_out_pictures_come_first(write_set, block, content):
    root = write_set([[block("nut")]] * 6, val=4)
    (root / "depth/000/000006.png").unlink()
    results = {3: [found("nut", (10, 20, 30, 40))], 4: [], 5: [found("nut", (60, 0, 80, 20))]}
    report = write_report(root, detect=lambda samples: (results[sample.id] for sample in samples))
    assert [card["file"][-5] for card in content(report.path)["gallery"]["cards"]] == ["5", "4", "3"]
    assert report.outcomes == {"pictures": 3, "right": 1, "false": 1, "missed": 2}


def test_weights_show_what_that_detector_finds(cli, write_set, block, content, tmp_path):
    import torch

    from rgbd_data.dataset import Dataset
    from rgbd_data.detector.detect import Detector
    from rgbd_data.detector.model.checkpoint import Checkpoint, build_network
    from rgbd_data.detector.settings import ModelConfig

    root, weights = write_set([[block("nut")]] * 4, val=1), tmp_path / "best.safetensors"
    torch.manual_seed(0)
    design = ModelConfig("test_resnet", ("nut",), 100)
    checkpoint = Checkpoint(design, build_network(design), 0.5, {})
    for name, tensor in checkpoint.network.state_dict().items():
        if name.endswith("bias"):  # or an untrained head would find nothing
            tensor.clamp_(min=0)
    checkpoint.save(weights)
    (sample,) = Dataset(root).samples("val")
    expected = Detector.load(weights)(sample.rgb(), sample.depth(), threshold=0.1)
    assert cli("view", root, "--weights", weights, "--threshold", 0.1).exit_code == 0
    (card,) = content(root / "report.html")["gallery"]["cards"]
    assert len(card["detections"]) == len(expected) > 0
    assert card["detections"][0]["box"] == pytest.approx(expected.box_xyxy[0], abs=0.1)
    assert "0 found, 1 missed, 0 false" in cli("view", root, "--weights", weights, "--threshold", 1).stdout
    refused = cli("view", write_set([[block("bolt")]]), "--weights", weights)
    assert refused.exit_code == 1
    assert "the classes do not match" in refused.stderr
