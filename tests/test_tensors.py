import numpy as np
import pytest

from rgbd_data.errors import InputError
from rgbd_data.masks import encode_mask
from rgbd_data.sample import Instance, Pose
from rgbd_data.tensors import TorchDataset


def test_an_item_has_the_masks_poses_and_intrinsics_that_are_known(tmp_path, save_set):
    pixels = np.zeros((48, 64), bool)
    pixels[2:5, 10:30] = True
    pose = Pose("0/a.stl", 25.4, [0, -1, 0, 1, 0, 0, 0, 0, 1], [1, 2, 500])
    found = [
        Instance("pipe", (1, 1, 9, 9)),
        Instance("nut", (10, 2, 30, 5), mask=encode_mask(pixels), pose=pose),
    ]
    item, empty = TorchDataset(save_set(tmp_path / "set", [{"instances": found}, {"camera": None}]).root)
    assert np.array_equal(item["masks"], [np.zeros_like(pixels), pixels])
    assert item["has_mask"].tolist() == item["has_pose"].tolist() == [False, True]
    assert item["models"] == [None, "0/a.stl"]
    vertex = item["R"][1][:, 0] * item["to_mm"][1] + item["t"][1]  # (1, 0, 0) of the CAD file
    assert vertex.tolist() == pytest.approx([1, 27.4, 500])
    assert item["K"].tolist() == [[100, 0, 31.5], [0, 100, 23.5], [0, 0, 1]] == item["camera"].K.tolist()
    assert [empty[key].shape for key in ("masks", "R", "t")] == [(0, 48, 64), (0, 3, 3), (0, 3)]
    assert empty["K"] is empty["camera"] is None


def test_a_mask_of_another_size_names_its_picture(tmp_path, save_set):
    found = [Instance("nut", (0, 0, 9, 9), mask=encode_mask(np.ones((9, 9))))]
    with pytest.raises(InputError, match=r"000001\.jpg: .*another size"):
        TorchDataset(save_set(tmp_path / "set", [{"instances": found}]).root)[0]
