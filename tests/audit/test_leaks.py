import shutil

import cv2
import numpy as np
import pytest

from rgbd_data.audit.leaks import closest_earlier


@pytest.fixture
def photos(copy):
    copy.edit_splits(lambda coco: [image.pop("depth_file") for image in coco["images"]])
    return copy


def test_a_copy_in_another_split_names_both_files(photos):
    shutil.copy(photos.root / photos.rgb(3), photos.root / photos.rgb(10))
    (error,) = (one for one in photos.findings() if one["severity"] == "error")
    assert (error["kind"], error["file"]) == ("duplicate", photos.rgb(10))
    assert f"{photos.rgb(3)} in 'train'" in error["message"]


def test_a_copy_in_its_own_split_does_no_harm(photos):
    shutil.copy(photos.root / photos.rgb(3), photos.root / photos.rgb(4))
    assert photos.found() == []


@pytest.mark.parametrize(
    "change",
    [
        lambda bgr: cv2.imdecode(cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 70])[1], 1),
        lambda bgr: bgr[:, ::-1],
        lambda bgr: cv2.resize(cv2.resize(bgr, (416, 320), interpolation=cv2.INTER_CUBIC), (208, 160)),
    ],
    ids=["compressed", "mirrored", "resized"],
)
def test_a_copy_that_was_saved_again_is_a_duplicate(photos, change):
    photos.repaint(photos.rgb(10), change, source=photos.rgb(3))
    assert photos.found() == [("duplicate", photos.rgb(10))]


def test_the_next_frame_of_a_video_is_a_warning(photos):
    photos.repaint(photos.rgb(10), lambda bgr: cv2.resize(bgr[2:, 2:], (208, 160)), source=photos.rgb(3))
    assert photos.found() == []
    assert ("near-duplicate", photos.rgb(10)) in photos.found("warning")


def test_a_fixed_camera_with_a_small_part_moved_is_no_error(photos):
    photos.repaint(photos.rgb(10), lambda bgr: cv2.circle(bgr, (50, 50), 2, (255, 0, 255), -1), photos.rgb(3))
    assert photos.found() == []


def test_the_search_finds_twins_among_many_leaves():
    rng = np.random.default_rng(1)
    vectors = rng.standard_normal((20_000, 64), np.float32)
    vectors[-200:] = vectors[:200] + 0.15 * rng.standard_normal((200, 64), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    match, correlation = closest_earlier(vectors, (np.arange(20_000) >= 18_000).astype(int))
    assert match[-200:].tolist() == list(range(200))
    assert correlation[:-200].max() < 0.7
