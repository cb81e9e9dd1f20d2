import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rgbd_data.outdoor.balance import SPARE, TOLERANCE, deal, imbalance
from rgbd_data.outdoor.selection import split_sizes


def skewed_pool(count, seed):
    """People are in most photos and come in numbers; animals are rare and mostly alone."""
    rng = np.random.default_rng(seed)
    boxes = (rng.random((count, 3)) < [0.7, 0.15, 0.4]) * rng.geometric([0.2, 0.6, 0.4], (count, 3))
    boxes = boxes[boxes.any(axis=1)]
    return np.c_[np.ones(len(boxes), int), boxes]


def test_the_default_size_splits_as_in_the_paper():
    assert split_sizes(1819) == [997, 822]


@pytest.mark.parametrize(("count", "n"), [(20_000, 1819), (1200, 200), (200, 20)])
def test_each_split_is_balanced_when_photos_are_to_spare(count, n):
    items = skewed_pool(count, n)
    places = deal(items, np.full(len(items), SPARE), split_sizes(n))
    for split, size in enumerate(split_sizes(n)):
        photos, *boxes = items[places == split].sum(axis=0)
        assert photos == size and imbalance(boxes) <= TOLERANCE


def test_with_none_to_spare_both_splits_get_the_same_mix():
    items = skewed_pool(500, 0)
    places = deal(items, np.full(len(items), SPARE), split_sizes(len(items)))
    train, test = (items[places == split, 1:].sum(axis=0) for split in (0, 1))
    assert train / train.sum() == pytest.approx(test / test.sum(), abs=0.03)


@given(
    st.lists(
        st.tuples(st.integers(1, 6), *[st.integers(0, 9)] * 3).filter(lambda row: any(row[1:])), min_size=1
    )
)
def test_with_none_to_spare_no_group_is_left_out(rows):
    items = np.array(rows)
    sizes = split_sizes(items[:, 0].sum())
    places = deal(items, np.full(len(items), SPARE), sizes)
    assert (places != SPARE).all() and abs(items[places == 0, 0].sum() - sizes[0]) <= items[:, 0].max()
