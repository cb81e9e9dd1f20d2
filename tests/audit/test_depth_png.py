import cv2
import numpy as np
import pytest

from rgbd_data.audit import depth_png
from rgbd_data.errors import InputError
from rgbd_data.images import encode_depth, read_depth

DEPTH = np.random.default_rng(0).integers(0, 65536, (7, 301), np.uint16)


def test_our_own_files_are_read_exactly_and_without_libpng(tmp_path, monkeypatch):
    monkeypatch.delattr(depth_png, "read_depth")
    (path := tmp_path / "depth.png").write_bytes(encode_depth(DEPTH))
    assert np.array_equal(depth_png.read_stored_depth(path, 301, 7), DEPTH)


@pytest.mark.parametrize("row_filter", [cv2.IMWRITE_PNG_FILTER_SUB, cv2.IMWRITE_PNG_FILTER_PAETH])
def test_the_files_of_others_are_read_too(tmp_path, row_filter):
    cv2.imwrite(str(path := tmp_path / "depth.png"), DEPTH, [cv2.IMWRITE_PNG_FILTER, row_filter])
    assert np.array_equal(depth_png.read_stored_depth(path, 301, 7), DEPTH)


def test_a_changed_byte_is_refused_wherever_training_would_refuse_it(tmp_path):
    path, data = tmp_path / "depth.png", encode_depth(DEPTH[:2, :3])
    refused = 0
    for place in range(len(data)):
        path.write_bytes(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        try:
            read_depth(path)
        except InputError:
            refused += 1
            with pytest.raises(InputError):
                depth_png.read_stored_depth(path, 3, 2)
    assert refused > 50
