import cv2
import numpy as np
import pytest

from rgbd_data.captures import read_frames
from rgbd_data.errors import InputError


def pairs(folder, eight_bit, sixteen_bit):
    for names, dtype in ((eight_bit, np.uint8), (sixteen_bit, np.uint16)):
        for path in (folder / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(path.suffix, np.full((4, 4), 200, dtype))[1])
    found = [(frame.path, frame.depth_path) for frame in read_frames(folder)]
    return [tuple(path and path.relative_to(folder).as_posix() for path in pair) for pair in found]


@pytest.mark.parametrize(
    ("colour", "depth"),
    [
        ("color0001.png", "depth0001.png"),
        ("color/image_raw/1.png", "aligned_depth_to_color/image_raw/1.png"),
        ("mask/rgb/1.png", "mask/depth/1.png"),
        ("rgb/1305031102.175304.png", "depth/1305031102.160407.png"),
        ("a_Color_1601234567890.12345.png", "a_Depth_1601234567899.5.png"),
        ("rgb/1601234567890123456.png", "depth/1601234567899000000.png"),
    ],
)
def test_names_of_capture_tools_pair(tmp_path, colour, depth):
    assert pairs(tmp_path, [colour], [depth]) == [(colour, depth)]


def test_previews_masks_infrared_and_unaligned_depth_are_passed_over(tmp_path):
    eight_bit = ["rgb/1.jpg", "depth_colormap/1.jpg", "mask_visib/1_0.png"]
    found = pairs(tmp_path, eight_bit, ["depth/1.png", "aligned_depth/1.png", "ir/1.png"])
    assert found == [("rgb/1.jpg", "aligned_depth/1.png")]


def test_photos_stay_photos_whatever_they_are_called(tmp_path):
    names = ["depth of field.jpg", "mask.png"]
    assert pairs(tmp_path, names, []) == [(name, None) for name in names]


def test_a_depth_frame_goes_to_the_nearer_colour_frame_only(tmp_path):
    found = pairs(
        tmp_path, ["rgb/1305031102.100.png", "rgb/1305031102.133.png"], ["depth/1305031102.118.png"]
    )
    assert found == [("rgb/1305031102.133.png", "depth/1305031102.118.png")]


@pytest.mark.parametrize(
    ("colour", "depths"),
    [
        ("rgb/20240101120000.png", ["depth/20240101120001.png"]),  # a date, not milliseconds
        ("a/1305031102.100.png", ["b/1305031102.101.png"]),
        ("rgb/1.png", ["depth/1.png", "depth/1.tif"]),
    ],
)
def test_a_doubtful_pair_is_not_guessed(tmp_path, colour, depths):
    with pytest.raises(InputError, match=r"name each pair alike|keep one"):
        pairs(tmp_path, [colour], depths)
