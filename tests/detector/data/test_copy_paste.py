import itertools
from dataclasses import replace
from random import Random

import cv2
import numpy as np
import pytest

from rgbd_data.detector.data import augment, copy_paste, generated
from rgbd_data.detector.data.canvas import DECAL, Canvas, PasteTransform, paste
from rgbd_data.detector.data.crops import CropSettings
from rgbd_data.detector.data.cutouts import cut_out
from rgbd_data.detector.data.generated import GeneratedImage, read_images
from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.settings import Augmentation, ModelConfig
from rgbd_data.errors import InputError
from rgbd_data.sample import Instance
from rgbd_data.synth import generate

SAME_COLOURS = np.eye(3, 4)


def pictures(*datasets, size=96, model="test_resnet", **options):
    data, rng = TrainingData([dataset.root for dataset in datasets]), np.random.default_rng(0)
    return read_images(data.epoch, CropSettings(ModelConfig(model, data.classes, size), size, **options), rng)


def crops(*datasets, **options):
    rng = np.random.default_rng(0)
    return [picture.crop(rng) for picture in pictures(*datasets, **options)]


PARTS_ALONE = Augmentation(  # no distractors, and nothing that a camera adds
    **dict.fromkeys(("decals", "occluders", "distractors"), (0, 0)),
    **dict.fromkeys(("texture_background_rate", "recolour_background_rate", "shadow_rate"), 0),
    **dict.fromkeys(("relative_depth_rate", "depth_dropout_rate", "log_depth_scale"), 0),
    generated_no_depth_rate=0,
    exact_depth_rate=1,
)


@pytest.mark.parametrize(("size", "mirror"), [(96, False), (160, True)])
def test_every_part_that_shows_has_a_tight_box_of_its_own_class(flat_set, monkeypatch, size, mirror):
    monkeypatch.setattr(generated, "vary_colour", lambda rgb, settings, rng: rgb)
    made = crops(flat_set, size=size, mirror=mirror, augmentation=PARTS_ALONE)
    assert np.mean([len(crop.label) for crop in made]) > 3  # a picture has two
    for crop in made:
        for label in (0, 1):  # red, green
            rgb = crop.rgb.astype(int)
            shows, boxed = rgb[..., label] - rgb[..., 1 - label] > 60, np.zeros((size, size), bool)
            for x0, y0, x1, y1 in crop.box_xyxy[crop.label == label].astype(int):
                boxed[max(y0 - 2, 0) : y1 + 2, max(x0 - 2, 0) : x1 + 2] = True
            assert (shows & ~boxed).sum() <= 2
            for x0, y0, x1, y1 in crop.box_xyxy[(crop.label == label) & ~crop.ignored].astype(int):
                _, _, width, height = cv2.boundingRect(shows[y0:y1, x0:x1].astype(np.uint8))
                assert width * height > 0.5 * (x1 - x0) * (y1 - y0)


def test_a_pasted_part_keeps_its_size_in_millimetres_and_lies_on_the_scene(flat_set):
    picture, pasted = pictures(flat_set)[0], 0
    for seed in range(60):
        canvas = Canvas(
            *(np.zeros((200, 200, *more), kind) for more, kind in [([3], "u1"), ([], "f4"), ([], "i2")])
        )
        canvas.depth[:] = wall_mm = 700 + 7 * seed
        focal_px, shown = 1.2 * picture.focal_px, []
        copy_paste.CopyPaste(
            canvas, shown, focal_px, True, picture.pool, PARTS_ALONE, copy_paste.Random(seed)
        ).apply()
        last = canvas.instance_id == len(shown)
        if shown and not (last[[0, -1]].any() or last[:, [0, -1]].any()):
            z, part = canvas.depth[last].mean(), shown[-1][0]
            true_mm2 = np.count_nonzero(part.mask) * (760 / picture.focal_px) ** 2
            assert last.sum() * (z / focal_px) ** 2 == pytest.approx(true_mm2, rel=0.06)
            assert wall_mm - 60 * len(shown) < z < wall_mm  # each lies on the wall, or on those before it
            pasted += 1
    assert pasted > 20


@pytest.mark.parametrize("angle", [0.0, 2.0])
def test_pasting_never_mirrors(angle):
    canvas = Canvas(
        np.zeros((64, 64, 3), np.uint8), np.zeros((64, 64), np.float32), np.zeros((64, 64), np.int16)
    )
    patch = np.zeros((32, 32, 3), np.uint8)
    patch[4:10, 4:10, 0] = patch[4:10, 22:28, 1] = patch[22:28, 4:10, 2] = 255
    whole, flat = np.full((32, 32), 255, np.uint8), np.zeros((32, 32), np.float32)
    paste(
        canvas,
        patch,
        whole,
        flat,
        PasteTransform(32.0, 32.0, angle, 1.2, 1.2, 500.0, 1.0),
        SAME_COLOURS,
        1.0,
        1,
    )
    red, green, blue = (np.argwhere(canvas.rgb[..., c] > 128).mean(0)[::-1] for c in range(3))
    assert np.linalg.det([green - red, blue - red]) == pytest.approx((18 * 1.2) ** 2, rel=0.1)


def test_a_print_colours_neither_parts_nor_depth():
    canvas = Canvas(
        np.zeros((16, 16, 3), np.uint8), np.full((16, 16), 9, np.float32), np.eye(16, dtype=np.int16)
    )
    white, flat = np.full((32, 32, 3), 255, np.uint8), np.zeros((32, 32), np.float32)
    transform = PasteTransform(8.0, 8.0, 0.0, 1.0, 1.0, 500.0, 1.0)
    paste(canvas, white, white[..., 0].copy(), flat, transform, SAME_COLOURS, 1.0, DECAL)
    assert (canvas.rgb[..., 0] == 255 * (1 - np.eye(16))).all()
    assert (canvas.depth == 9).all() and (canvas.instance_id == np.eye(16)).all()


@pytest.mark.slow
def test_parts_stay_in_their_own_dataset(toy_set, make_set):
    made = crops(toy_set, make_set({"train": 12, "val": 2}, ("blue",)))
    assert {frozenset(crop.label.tolist()) & {0, 2} for crop in made} >= {frozenset({0}), frozenset({2})}
    assert not any(
        {0, 2} <= set(crop.label) for crop in made
    )  # green is the first set's, and blue the other's


@pytest.mark.slow
def test_parts_of_very_different_sizes_are_pasted_evenly_and_never_float(models, tmp_path):
    """Each class is seen from a distance of its own, so most cut-outs do not fit a given scene."""
    dataset = generate(models, 70, tmp_path / "set", size=192, placement="surface", workers=1).dataset
    images, rng, metric_pastes = pictures(dataset, size=192), Random(0), 0
    one_part = replace(PARTS_ALONE, pasted_parts=(1, 1), copy_paste_rate=1)
    for image, metric in itertools.product(images, (True, False, True, False)):
        canvas, shown = Canvas(*(plane.copy() for plane in image.whole)), []
        canvas.instance_id[:] = 0
        copy_paste.CopyPaste(canvas, shown, image.focal_px, metric, image.pool, one_part, rng).apply()
        if metric and (covered := canvas.instance_id > 0).any():
            assert canvas.depth[covered].mean() > 0.75 * image.whole.depth[covered].min()
            metric_pastes += 1
    counts = np.array([images[0].pool.pasted[name] for name in dataset.classes])
    assert metric_pastes > 100 and np.abs(counts / counts.mean() - 1).max() < 0.15


def test_only_generated_pictures_are_pasted_on_and_not_for_the_papers_model(toy_set, make_set):
    photos = make_set({"train": 4, "val": 2}, kind="relative")
    assert isinstance(pictures(toy_set)[0], GeneratedImage)
    for plain in (pictures(photos), pictures(toy_set, augmentation=None), pictures(toy_set, model="paper")):
        assert not isinstance(plain[0], GeneratedImage)


def test_a_damaged_mask_is_named(toy_set):
    data = TrainingData([toy_set.root])
    data.epoch[0][1].instances[0].mask["counts"] *= 3
    with pytest.raises(InputError, match=r"000001\.jpg: the mask of .* is damaged"):
        read_images(
            data.epoch[:1], CropSettings(ModelConfig("x", data.classes, 96), 96), np.random.default_rng(0)
        )


def test_shadows_change_brightness_from_place_to_place_and_keep_the_hue():
    rng, orange = np.random.default_rng(0), np.full((64, 64, 3), (180, 100, 40), np.uint8)
    shaded = np.array([augment.cast_shadows(orange, Augmentation(), rng) for _ in range(20)], float)
    assert np.ptp(shaded[..., 0], axis=(1, 2)).max() > 50
    assert shaded[..., 1] / shaded[..., 0] == pytest.approx(100 / 180, abs=0.01)


def test_a_parts_grain_has_its_fine_detail_and_neither_its_outline_nor_its_shading():
    instance_id = np.pad(np.ones((40, 40), np.int16), 5)
    grey = (instance_id * np.linspace(100, 140, 50)).astype(np.uint8)
    grey[25, 25] //= 2
    picture = Canvas(np.dstack([grey] * 3), np.zeros(instance_id.shape, np.float32), instance_id)
    (cutout,) = cut_out([Instance("part", (5, 5, 45, 45))], picture, 100)
    assert cutout.grain[21, 21] == pytest.approx(0.53, abs=0.02)
    assert (np.abs(cutout.grain - 1) > 0.04).sum() == 1
