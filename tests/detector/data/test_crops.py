import itertools
import sys
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch

from rgbd_data.depth.sensor import Surfaces
from rgbd_data.detector.data import augment
from rgbd_data.detector.data.crops import CropSettings, TrainingImage
from rgbd_data.detector.data.generated import read_images
from rgbd_data.detector.data.loader import Loader
from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.settings import Augmentation, ModelConfig
from rgbd_data.errors import InputError


def many_crops(dataset, count=40, **options):
    data = TrainingData([dataset.root])
    cropping = CropSettings(ModelConfig("paper", data.classes, 144), 64, **options)
    rng = np.random.default_rng(0)
    return [TrainingImage(*pair, cropping).crop(rng) for pair in data.epoch[:count]]


def extent(mask):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return [x, y, x + width, y + height]


PLAIN_DEPTH = Augmentation(
    no_depth_rate=0, relative_depth_rate=0, depth_dropout_rate=0, exact_depth_rate=1, log_depth_scale=0
)


@pytest.mark.parametrize("mirror", [False, True])
def test_colour_depth_and_boxes_move_together(flat_set, mirror):
    made = many_crops(flat_set, 96, mirror=mirror, augmentation=PLAIN_DEPTH)
    lone = [crop for crop in made if crop.ignored.tolist() == [False]]
    assert len(lone) > 10
    for crop in lone:
        assert extent(np.ptp(crop.rgb, axis=2) > 0.5 * np.ptp(crop.rgb, axis=2).max()) == pytest.approx(
            crop.box_xyxy[0], abs=3
        )
        assert extent(crop.depth == 760) == pytest.approx(crop.box_xyxy[0], abs=1.5)


def test_zooming_keeps_a_parts_size_in_millimetres(flat_set):
    data = TrainingData([flat_set.root])
    source, sample = data.epoch[0]
    sample.true_scale = False  # which widens the zoom
    picture, rng = (
        TrainingImage(source, sample, CropSettings(ModelConfig("paper", data.classes, 96), 160, PLAIN_DEPTH)),
        np.random.default_rng(0),
    )
    made = [picture.crop(rng) for _ in range(20)]
    widths = np.array([crop.box_xyxy[0, 2] - crop.box_xyxy[0, 0] for crop in made])
    widths_mm = widths * [crop.depth.max() / crop.focal_px for crop in made]
    assert widths.max() > 1.3 * widths.min() and widths_mm.max() < 1.02 * widths_mm.min()


def test_nothing_is_mirrored_by_default(toy_set):
    data = TrainingData([toy_set.root])
    picture, rng = (
        TrainingImage(*data.epoch[0], CropSettings(ModelConfig("paper", data.classes, 96), 160)),
        np.random.default_rng(0),
    )
    order = np.argsort([one.box_xyxy[0] for one in picture.objects])
    assert all((picture.crop(rng).box_xyxy[:, 0].argsort() == order).all() for _ in range(20))


def test_colour_changes_keep_the_hue():
    orange, rng = np.full((16, 16, 3), (170, 100, 30), np.uint8), np.random.default_rng(0)
    means = np.array(
        [augment.vary_colour(orange, Augmentation(), rng).mean((0, 1)) for _ in range(200)], np.float32
    )
    hues = cv2.cvtColor(means[None], cv2.COLOR_RGB2HSV)[0, :, 0]
    assert np.ptp(means[:, 0]) > 60 and np.abs(hues - 30).max() < 15


def test_training_sees_metric_relative_noisy_and_absent_depth(flat_set):
    made = many_crops(flat_set, 96)
    levels = [len(np.unique(crop.depth)) for crop in made if crop.metric]
    assert min(levels) <= 3 < max(levels)
    assert any(not crop.metric and crop.depth.any() for crop in made)
    assert any(not crop.depth.any() for crop in made)


def test_a_scene_beyond_any_sensors_range_keeps_its_depth():
    rng = np.random.default_rng(0)
    surfaces = Surfaces(np.full((32, 32, 3), 200, np.uint8), np.zeros((32, 32), int), ["plastic"])
    for distance, true_scale, _ in itertools.product((80, 25_000), (False, True), range(6)):
        wall = np.full((32, 32), distance, np.uint16)
        measured = augment.random_sensor_noise(wall, surfaces, 500, true_scale, Augmentation(), rng)
        assert np.median(measured) == pytest.approx(distance, rel=0.02)


@pytest.mark.parametrize("model", ["paper", "test_resnet"])
def test_the_sensor_loses_the_depth_of_parts_stored_as_metal_and_of_nothing_else(flat_set, model):
    data, rng = TrainingData([flat_set.root]), np.random.default_rng(0)
    for _, sample in data.epoch:
        for instance in sample.instances:
            instance.material = "metal" if instance.label == "red" else "plastic"
    still = {"copy_paste_rate": 0, "roll_sigma": 0, "true_scale_log_zoom": 0, "generated_no_depth_rate": 0}
    settings = replace(PLAIN_DEPTH, exact_depth_rate=0, **still)
    lost = defaultdict(list)
    for image in read_images(
        data.epoch, CropSettings(ModelConfig(model, data.classes, 96), 64, settings), rng
    ):
        crop = image.crop(rng)
        far_from_parts = np.ones((64, 64), bool)
        for label, (x0, y0, x1, y1) in zip(crop.label, crop.box_xyxy.astype(int), strict=True):
            far_from_parts[max(y0 - 4, 0) : y1 + 4, max(x0 - 4, 0) : x1 + 4] = False
            if min(x1 - x0, y1 - y0) > 22:
                lost[data.classes[label]].append((crop.depth[y0 + 8 : y1 - 8, x0 + 8 : x1 - 8] == 0).mean())
        lost["table"].append((crop.depth[4:-4, 4:-4][far_from_parts[4:-4, 4:-4]] == 0).mean())
    assert max(lost["red"]) > 0.15 and max(lost["green"]) == max(lost["table"]) == 0


def test_classes_merge_by_name_and_photos_label_only_their_own_sets_but_procedural_scenes_all(
    toy_set, make_set
):
    other = make_set({"train": 12, "test": 4}, ("blue", "red"), "relative")
    data = TrainingData([toy_set.root, other.root])
    assert data.classes == ("green", "red", "blue")
    cropping = CropSettings(ModelConfig("paper", data.classes, 96), 96)
    labelled = [TrainingImage(*data.epoch[index], cropping).labelled.tolist() for index in (0, -1)]
    assert labelled == [[True, True, True], [False, True, True]]


def test_with_no_val_split_a_part_of_train_is_held_out_and_test_is_not_read(make_set):
    dataset = make_set({"train": 20, "test": 4})
    dataset.splits["test"].unlink()
    (source,) = TrainingData([dataset.root]).sets
    assert len(source.validation) == 2
    assert sorted(sample.id for sample in source.train + source.validation) == list(range(1, 21))


def test_a_batch_depends_on_its_number_and_not_on_the_workers(toy_set):
    data = TrainingData([toy_set.root])
    loader = Loader(data, CropSettings(ModelConfig("paper", data.classes, 96), 64), 4, 2, seed=3)
    whole = list(itertools.islice(loader.batches(0, workers=1), 6))
    torch.testing.assert_close(
        list(itertools.islice(loader.batches(3, workers=3), 3)), whole[3:], atol=0, rtol=0
    )


@pytest.mark.parametrize("free", [10**9, 10**5])
def test_the_batches_for_a_gpu_are_the_same_with_or_without_shared_memory(toy_set, monkeypatch, caplog, free):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=free))
    data = TrainingData([toy_set.root])
    loader = Loader(data, CropSettings(ModelConfig("paper", data.classes, 96), 64), 4, 2, seed=3)
    plain, for_gpu = (list(itertools.islice(loader.batches(1, 2, on_gpu), 8)) for on_gpu in (False, True))
    torch.testing.assert_close(for_gpu, plain, atol=0, rtol=0)
    assert ("--shm-size" in caplog.text) == (free < 10**9 and sys.platform == "linux")


def test_a_loading_process_names_a_bad_picture_with_no_traceback(make_set):
    data = TrainingData([make_set({"train": 16, "val": 2}).root])
    loader = Loader(data, CropSettings(ModelConfig("paper", data.classes, 64), 64), 2, 1, seed=3)
    batches = loader.batches(0, 2, for_gpu=True)
    next(batches)
    for _, sample in data.epoch:
        sample.rgb_path.write_bytes(b"cut")
    with pytest.raises(InputError, match=r"\A\S+jpg: cannot be read"):
        next(batches)
