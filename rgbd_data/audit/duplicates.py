"""Finding photos that are nearly the same: copies, mirror images, slight crops and bursts."""

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_FREQUENCIES = 8
_MIN_CORRELATION = 0.75
_BLOCK = 512
# Photos are strongest at the lowest frequencies. Left so, any two with a bright sky would look alike.
_WHITENING = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES)), dtype=np.float32)
_MIRRORING = np.resize(np.array([1, -1], np.float32), _FREQUENCIES**2)


def fingerprint(rgb: np.ndarray) -> np.ndarray:
    """A unit vector of the picture's coarse layout, whatever its size, brightness and compression."""
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (32, 32), interpolation=cv2.INTER_AREA)
    vector = (cv2.dct(grey.astype(np.float32))[:_FREQUENCIES, :_FREQUENCIES] * _WHITENING).ravel()
    vector[0] = 1  # so that blank pictures match each other
    return vector / np.linalg.norm(vector)


def duplicate_groups(fingerprints: list[np.ndarray]) -> list[list[int]]:
    """The indices of all fingerprints, with those of near-duplicates together."""
    if not fingerprints:
        return []
    vectors = np.array(fingerprints)
    pairs = []
    for start in range(0, len(vectors), _BLOCK):
        block = vectors[start : start + _BLOCK]
        alike = np.maximum(block @ vectors.T, block * _MIRRORING @ vectors.T) >= _MIN_CORRELATION
        pairs.append(np.argwhere(alike) + np.array([start, 0]))
    first, second = np.concatenate(pairs).T
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(vectors),) * 2)
    groups: dict[int, list[int]] = {}
    for index, group in enumerate(connected_components(links, directed=False)[1]):
        groups.setdefault(group, []).append(index)
    return list(groups.values())
