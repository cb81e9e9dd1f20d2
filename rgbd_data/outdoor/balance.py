"""Assigning photos to splits so that each split has as many boxes of one class as of another.

An item is a row (photos, human boxes, animal boxes, vehicle boxes): one photo, or several that must stay
together. Its place is the index of a split, or SPARE. Earlier items are preferred.
"""

import itertools
from collections import deque
from collections.abc import Sequence

import numpy as np

SPARE = -1
TOLERANCE = 0.1
_AIM = 0.05  # exchanges stop here, to leave the choice as near to a random one as may be
_MIN_GAIN = 1e-3


def imbalance(boxes: Sequence[int] | np.ndarray) -> float:
    """How far the rarest class falls short of the commonest, from 0 to 1."""
    return 1 - min(boxes) / max(boxes) if max(boxes) else 0.0


def deal(items: np.ndarray, places: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """New places, in which the splits have their `sizes` in photos. Items move only where that helps."""
    places = places.copy()
    items = items[:, items.any(axis=0)]  # a class that no photo has cannot be balanced
    _fill(items, places, np.array(sizes))
    while _exchange(items, places, np.array(sizes)):
        pass
    return places


def _totals(items: np.ndarray, places: np.ndarray, splits: int) -> np.ndarray:
    return np.array([items[places == split].sum(axis=0) for split in range(splits)])


def _fill(items: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> None:
    """Give the emptiest split, again and again, the next item that is richest in its rarest class."""
    totals = _totals(items, places, len(sizes))
    queues: list[deque[int]] = [deque() for _ in items[0, 1:]]
    spare = np.flatnonzero(places == SPARE)
    for index in spare[np.argsort(-items[spare, 0], kind="stable")]:  # large groups first, while they fit
        richest = np.flatnonzero(items[index, 1:] == items[index, 1:].max())
        queues[richest[index % len(richest)]].append(index)
    while any(queues) and totals[:, 0].sum() < sizes.sum():
        split = np.argmin((totals[:, 0] + 0.5) / np.maximum(sizes, 1e-9))
        index = next(
            queues[rarest] for rarest in np.argsort(totals[split, 1:], kind="stable") if queues[rarest]
        ).popleft()
        places[index] = split
        totals[split] += items[index]


def _cost(totals: np.ndarray, size: int) -> np.ndarray:
    """Pearson's chi-squared of a split's boxes against equal shares. A wrong size outweighs any of that."""
    boxes = totals[..., 1:]
    return 1e9 * abs(totals[..., 0] - size) + boxes.var(axis=-1) / np.maximum(boxes.mean(axis=-1), 1e-9)


def _exchange(items: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> bool:
    """Make the best swap or move of items between two places. False if none is needed or none helps."""
    totals = _totals(items, places, len(sizes))
    if (totals[:, 0] == sizes).all() and max(imbalance(total[1:]) for total in totals) <= _AIM:
        return False
    costs = [_cost(total, size) for total, size in zip(totals, sizes, strict=True)]
    best_gain, best = _MIN_GAIN * (sum(costs) % 1e9) + 1e-6, None
    padded = np.vstack([items, np.zeros_like(items[:1])])  # index -1 is "no item", for a plain move
    kinds = {place: _one_of_each_kind(items, places, place) for place in (*range(len(sizes)), SPARE)}
    for here, there in itertools.combinations(kinds, 2):
        leaving, coming = kinds[here], kinds[there]
        if there != SPARE:
            leaving, coming = np.append(leaving, -1), np.append(coming, -1)
        change = padded[coming][None] - padded[leaving][:, None]
        gain = costs[here] - _cost(totals[here] + change, sizes[here])
        if there != SPARE:
            gain += costs[there] - _cost(totals[there] - change, sizes[there])
        if gain.size and gain.max() > best_gain:
            row, column = np.unravel_index(gain.argmax(), gain.shape)
            best_gain, best = gain.max(), {leaving[row]: there, coming[column]: here}
    for index, place in (best or {}).items():
        if index >= 0:
            places[index] = place
    return best is not None


def _one_of_each_kind(items: np.ndarray, places: np.ndarray, place: int) -> np.ndarray:
    """The first spare item with each row of counts, or the last such item of a split."""
    indices = np.flatnonzero(places == place)[:: 1 if place == SPARE else -1]
    keys = np.ravel_multi_index(tuple(items[indices].T), items.max(axis=0) + 1)
    return indices[np.unique(keys, return_index=True)[1]]
