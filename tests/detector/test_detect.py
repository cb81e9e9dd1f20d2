import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pycocotools.mask
import pytest
import safetensors.torch
import torch
from PIL import Image

from rgbd_data.camera import Camera
from rgbd_data.captures import read_frames
from rgbd_data.detector.detect import Detector, checked_depth
from rgbd_data.detector.evaluate import detect_sample
from rgbd_data.detector.inference.explain import stream_maps
from rgbd_data.detector.inference.predictor import first_reports
from rgbd_data.detector.model import checkpoint
from rgbd_data.errors import InputError

CAMERA = Camera.from_field_of_view(30, 96, 64)


@pytest.fixture(scope="module")
def detector(weights):
    return Detector.load(weights)


@pytest.fixture(scope="module")
def sample(toy_set):
    """A picture in which both parts show whole."""
    for sample in toy_set.samples("val"):
        boxes = np.array([one.box_xyxy for one in sample.instances])
        inside = boxes.min() > 0 and (boxes[:, 2:] < (96, 64)).all()
        if inside and [one.visible_fraction for one in sample.instances] == [1, 1]:
            sample.instances.sort(key=lambda one: one.box_xyxy[0])
            return sample
    raise LookupError


def centre_mm(sample, instance):
    """The middle of the part's visible surface, from its true mask."""
    inside = pycocotools.mask.decode(instance.mask) > 0
    return CAMERA.rays()[inside].mean(0) * np.median(sample.depth()[inside])


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_finds(found, sample, scale=1):
    order = np.argsort(found.box_xyxy[:, 0])
    assert [found.labels[index] for index in order] == [instance.label for instance in sample.instances]
    np.testing.assert_allclose(
        found.box_xyxy[order] / scale, [one.box_xyxy for one in sample.instances], atol=4
    )


def test_any_kind_of_depth_or_none_gives_the_objects(detector, sample):
    rgb, depth = sample.rgb(), sample.depth()
    holed = np.where(np.arange(96) % 24 < 4, np.nan, depth)
    for found in (
        detector(rgb),
        detector(rgb, depth),
        detector(rgb, holed),
        detector(rgb, 1 / depth, depth_kind="relative"),
    ):
        assert_finds(found, sample)
        assert found.position_mm is None


def test_the_depth_unit_changes_nothing_and_a_forgotten_one_is_caught(detector, sample):
    rgb, depth = sample.rgb(), sample.depth()
    in_metres = detector(rgb, depth / 1000, CAMERA, depth_scale=1000)
    assert in_metres.records() == detector(rgb, depth, CAMERA).records()
    with pytest.raises(InputError, match="1000 for metres"):
        detector(rgb, depth / 1000)


def test_every_mark_for_no_reading_means_the_same(detector, sample):
    rgb, depth = sample.rgb(), sample.depth()
    parts = sum(pycocotools.mask.decode(one.mask) for one in sample.instances) > 0
    marked = [
        detector(rgb, np.where(parts, mark, depth), CAMERA) for mark in (0, 65535, np.nan, np.inf, -1.0)
    ]
    assert all(found.records() == marked[0].records() for found in marked)
    assert np.isnan(marked[0].position_mm).all() and len(marked[0]) > 0


def test_a_larger_frame_is_run_at_the_trained_scale_and_answered_in_its_own_pixels(detector, sample):
    rgb, depth = (array.repeat(5, 0).repeat(5, 1) for array in (sample.rgb(), sample.depth()))
    found = detector(rgb, depth, CAMERA)
    assert_finds(found, sample, scale=5)
    expected = [centre_mm(sample, one)[2] for one in sample.instances]
    assert found.position_mm[found.box_xyxy[:, 0].argsort(), 2] == pytest.approx(expected, abs=4)


@pytest.mark.parametrize("columns", [(0, 96), (96, 96), (-32, 0)])
def test_a_wider_or_narrower_stream_of_one_camera_finds_the_same_parts(detector, sample, columns):
    left, right = columns
    cut, padding = max(-left, 0), (max(left, 0), right)
    rgb = np.pad(sample.rgb(), ((0, 0), padding, (0, 0)), constant_values=114)
    depth = np.pad(sample.depth(), ((0, 0), padding))
    camera = replace(CAMERA, cx=CAMERA.cx + left, width=96 + left + right)
    assert detector.size_for(camera.width, camera.fx) == camera.width
    if not cut:
        found, own = detector(rgb, depth, camera), detector(sample.rgb(), sample.depth(), CAMERA)
        assert found.position_mm[found.box_xyxy[:, 0].argsort()] == pytest.approx(
            own.position_mm[own.box_xyxy[:, 0].argsort()], abs=4
        )


def test_only_training_at_true_distances_shrinks_a_narrow_view(weights, released_weights):
    unknown = Detector.load(released_weights)  # whose file does not say how it was trained
    assert Detector.load(weights).config.focal_scaling == "always"
    assert [unknown.size_for(side, 180) for side in (48, 97, 192, 9600)] == [96, 96, 192, 384]


def test_a_cameras_flipped_and_read_only_buffers_work_and_stay_unchanged(detector, sample):
    bgr, depth = sample.rgb()[..., ::-1].copy(), sample.depth().astype(np.float32)
    bgr.flags.writeable = depth.flags.writeable = False
    assert_finds(detector(bgr[..., ::-1], depth), sample)


def test_threads_can_share_a_detector(detector, toy_set):
    pairs = [(sample.rgb(), sample.depth()) for sample in toy_set.samples("val")]
    with ThreadPoolExecutor(4) as pool:
        shared = list(pool.map(lambda pair: detector(*pair).score, pairs))
    for scores, pair in zip(shared, pairs, strict=True):
        np.testing.assert_allclose(scores, detector(*pair).score, atol=1e-5)


def test_detect_gives_the_boxes_that_evaluate_scores(cli, weights, detector, make_set):
    other_camera = make_set({"val": 6}, size=(128, 64))
    lines = cli("detect", "--weights", weights, other_camera.root, "--json").stdout.splitlines()
    for line, sample in zip(lines, other_camera.samples("val"), strict=True):
        scored = detect_sample(detector, "rgbd", sample)
        boxes = [record["box_xyxy"] for record in json.loads(line)["detections"]]
        expected = scored.box_xyxy[scored.score >= detector.threshold]
        np.testing.assert_allclose(np.reshape(boxes, (-1, 4)), expected, atol=0.06)


def test_the_threshold_moves_no_box(detector, toy_set):
    compared = 0
    for sample in toy_set.samples("val"):
        everything, best = (detector(sample.rgb(), sample.depth(), threshold=t) for t in (0, 0.5))
        np.testing.assert_allclose(best.box_xyxy, everything.box_xyxy[: len(best)], atol=1e-3)
        compared += len(best)
    assert compared > 10


def test_a_camera_for_another_shape_of_picture_is_refused(detector, sample):
    with pytest.raises(InputError, match="camera is for 640 x 480"):
        detector(sample.rgb(), sample.depth(), Camera.from_field_of_view(60, 640, 480))


def test_the_command_prints_positions_and_draws(cli, weights, sample, tmp_path):
    (tmp_path / "camera.json").write_text(json.dumps(vars(CAMERA)))
    command = "detect", "--weights", weights, sample.rgb_path, sample.depth_path, "--camera", "camera.json"
    found = json.loads(cli(*command, "--json", "--explain").stdout)["detections"]
    centre = centre_mm(sample, sample.instances[0])
    left = min(found, key=lambda record: record["box_xyxy"][0])
    assert left["position_mm"] == pytest.approx(centre, abs=4)
    assert left["distance_mm"] == pytest.approx(np.linalg.norm(centre), abs=2)
    drawn = sorted(
        path.name.removeprefix(sample.rgb_path.name) for path in (tmp_path / "runs" / "detect").iterdir()
    )
    assert drawn == [".boxes.jpg", ".explain.png"]
    assert "mm away" in cli(*command).stdout and (tmp_path / "runs" / "detect-2").is_dir()


def test_a_model_can_stand_in_for_the_depth_camera(cli, weights, sample, tiny_depth_model):
    command = "detect", "--weights", weights, sample.rgb_path, "--json", "--threshold", 0.05
    estimated, plain = (
        json.loads(cli(*command, *more).stdout)["detections"] for more in (["--depth", tiny_depth_model], [])
    )
    assert estimated != plain and all(record["distance_mm"] is None for record in estimated)


def test_the_depth_weights_drop_at_an_objects_edge(detector, sample):
    tensors = detector.tensors(sample.rgb(), sample.depth().astype(np.float32), "metric", CAMERA.fx)
    maps = stream_maps(detector.predictor, tensors, detector.size)
    assert {values.shape for values in maps.values()} == {(16, 24)} and len(maps) == 6
    assert maps["depth weights W: mean"].min() < 0.9 and np.median(maps["depth weights W: mean"]) > 0.95


@pytest.mark.parametrize(
    ("depth", "cause"),
    [
        (np.full((32, 48), 800, np.uint16), "is 48 x 32"),
        (np.full((64, 96), 200, np.uint8), "8-bit"),
        (np.full((64, 96, 3), 200, np.uint8), "colour"),
    ],
)
def test_unusable_depth_is_refused_as_a_file_and_as_an_array(cli, weights, detector, sample, depth, cause):
    Image.fromarray(depth).save("bad.png")
    result = cli("detect", "--weights", weights, sample.rgb_path, "bad.png")
    assert result.exit_code == 1 and "bad.png" in result.stderr and cause in result.stderr
    with pytest.raises(InputError, match=cause):
        detector(sample.rgb(), depth)


@pytest.mark.parametrize(
    ("colour", "depth"),
    [
        ("rgb/0007.jpg", "depth/0007.png"),
        ("Зал 1/Color/a b.JPG", "Зал 1/Depth/a b.PNG"),
        ("frame-7.color.png", "frame-7.depth.png"),
        ("color7.jpg", "depth7.png"),
        ("7.jpg", "7.png"),
    ],
)
def test_a_folders_pictures_are_paired_by_name(cli, weights, sample, tmp_path, colour, depth):
    for name, source in ((colour, sample.rgb_path), (depth, sample.depth_path), ("__MACOSX/x.jpg", weights)):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(source.read_bytes())
    assert "2 found" in cli("detect", "--weights", weights, tmp_path).stdout
    assert [(frame.path, frame.depth_path) for frame in read_frames(tmp_path)] == [
        (tmp_path / colour, tmp_path / depth)
    ]


def test_a_dataset_folder_says_what_kind_its_depth_is(make_set):
    assert [pair.depth_kind for pair in read_frames(make_set({"val": 1}, kind="relative").root)] == [
        "relative"
    ]


def test_an_empty_folder_is_refused(cli, weights, tmp_path):
    assert "holds no colour pictures" in cli("detect", "--weights", weights, tmp_path).stderr


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_cut_checkpoint_is_named(cli, weights, sample, tmp_path, kept):
    (tmp_path / "cut.safetensors").write_bytes(weights.read_bytes()[:kept])
    result = cli("detect", "--weights", "cut.safetensors", sample.rgb_path)
    assert result.exit_code == 1 and "cut.safetensors: is cut short" in result.stderr


def test_foreign_and_newer_checkpoints_are_told_apart(weights, tmp_path, monkeypatch):
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(InputError, match="not one that train-detector wrote"):
        Detector.load(tmp_path / "other.safetensors")
    monkeypatch.setattr(checkpoint, "FORMAT", 0)
    with pytest.raises(InputError, match="format 1 needs a newer"):
        Detector.load(weights)


@pytest.mark.slow
def test_onnx_runtime_gives_the_same_boxes_and_masks(cli, weights, detector, sample):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert cli("export", "onnx", weights, "--size", "200x130", "--out", "model.onnx").exit_code == 0
    session = onnxruntime.InferenceSession("model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["green", "red"]
    inputs = [
        (
            cv2.resize(sample.rgb(), (200, 130)),
            cv2.resize(sample.depth(), (200, 130)).astype(np.float32) * factor,
        )
        for factor in (1, 1.02, 0, np.nan)
    ]
    counts = []
    for rgb, depth in [
        *inputs,
        (np.full((130, 200, 3), 110, np.uint8), np.full((130, 200), 800, np.float32)),
    ]:
        boxes, scores, labels, masks = session.run(None, {"rgb": rgb, "depth_mm": depth})
        found = detector(rgb, depth)
        np.testing.assert_allclose(boxes, found.box_xyxy, atol=0.05)
        np.testing.assert_allclose(scores, found.score, atol=1e-3)
        assert labels.tolist() == found.class_index.tolist()
        own = [
            one.mask
            for one in detector.propose(
                rgb, checked_depth(rgb, depth, "metric"), "metric", None, detector.threshold
            )
        ]
        np.testing.assert_allclose(masks, np.reshape(own, (-1, 28, 28)), atol=0.01)
        counts.append(len(found))
    assert counts[0] == 2 and counts[-1] == 0


def test_one_object_keeps_its_best_name_but_crossed_parts_keep_both():
    boxes = torch.tensor([[0.0, 0, 50, 50], [1, 1, 50, 51], [0, 1, 51, 50], [60, 0, 99, 50]])
    rod = torch.eye(28)
    masks = torch.stack([rod, rod, rod.flip(0), rod]).flatten(1)
    assert first_reports(boxes, masks).tolist() == [True, False, True, True]
    assert first_reports(boxes, None).tolist() == [True, False, False, True]
