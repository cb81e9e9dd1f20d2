import numpy as np
import pytest

from rgbd_data.masks import encode_mask, encode_window


@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize(
    "window", [np.s_[0:6, 0:5], np.s_[0:6, 1:3], np.s_[2:6, 3:5], np.s_[0:2, 0:1], np.s_[3:3, 2:4]]
)
def test_a_window_is_encoded_as_the_whole_picture_would_be(window, share):
    whole = np.zeros((6, 5), bool)
    whole[window] = np.random.default_rng(0).random(whole[window].shape) < share
    assert encode_window(whole[window], window, whole.shape) == encode_mask(whole)
