"""Choosing the photos of each split. Only chosen photos are loaded, and one that fails makes room."""

import itertools
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np
from tqdm import tqdm

from rgbd_data.audit.duplicates import duplicate_groups, fingerprint
from rgbd_data.formats.source import Source
from rgbd_data.outdoor import PAPER_SIZE, PAPER_SPLITS
from rgbd_data.outdoor.balance import SPARE, deal
from rgbd_data.outdoor.curation import Candidate
from rgbd_data.sample import Sample

_LOADS_IN_FLIGHT = 256


def split_sizes(n: int) -> list[int]:
    """Photos in `train` and `test`, in the paper's proportion."""
    train = round(n * PAPER_SPLITS["train"] / PAPER_SIZE)
    return [train, n - train]


class Selection:
    """Earlier `candidates` are preferred. Those that cannot be loaded are listed in `source.skipped`."""

    def __init__(self, candidates: Sequence[Candidate], source: Source, pool: Executor) -> None:
        self._candidates, self._source, self._pool = candidates, source, pool
        self._items = np.array([(1, *candidate.counts) for candidate in candidates])
        self._loaded: dict[int, tuple[Sample, np.ndarray]] = {}
        self._failed = np.zeros(len(candidates), bool)
        self._places = np.full(len(candidates), SPARE)

    def choose(self, n: int) -> list[Sample]:
        """`n` samples with their splits set, or all that are usable if there are fewer."""
        set_aside = np.zeros_like(self._failed)  # near-duplicates of a photo in the other split
        while len(usable := np.flatnonzero(~self._failed & ~set_aside)) > n:
            self._places[usable] = deal(self._items[usable], self._places[usable], split_sizes(n))
            if self._load(self._chosen()):
                if not (strays := self._strays()):
                    break
                set_aside[strays], self._places[strays] = True, SPARE
        else:
            self._load(usable)
            self._split_all(np.r_[usable[~self._failed[usable]], np.flatnonzero(set_aside)][:n])
        samples = []
        for split, name in enumerate(PAPER_SPLITS):
            for index in np.flatnonzero(self._places == split).tolist():
                samples.append(sample := self._loaded[index][0])
                sample.id, sample.split = len(samples), name
        return samples

    def _chosen(self) -> np.ndarray:
        return np.flatnonzero(self._places != SPARE)

    def _load(self, indices: np.ndarray) -> bool:
        """False if some photo failed."""
        new = [index for index in indices.tolist() if index not in self._loaded]
        with tqdm(desc="Fetching", total=len(new), unit=" photos", leave=False, disable=None) as progress:
            for chunk in itertools.batched(new, _LOADS_IN_FLIGHT, strict=False):
                for index, job in [
                    (index, self._pool.submit(_open, self._candidates[index])) for index in chunk
                ]:
                    if isinstance(error := job.exception(), OSError) and self._candidates[index].remote:
                        raise error  # the cache's disk is at fault, not the photo
                    with self._source.skipping(self._candidates[index].name):
                        self._loaded[index] = job.result()
                    if index not in self._loaded:
                        self._failed[index], self._places[index] = True, SPARE
                    progress.update()
        return not self._failed[indices].any()

    def _groups(self, indices: np.ndarray) -> list[np.ndarray]:
        return [indices[group] for group in duplicate_groups([self._loaded[i][1] for i in indices.tolist()])]

    def _strays(self) -> list[int]:
        """Photos that lie in another split than most of their near-duplicates."""
        strays = []
        for group in self._groups(self._chosen()):
            home = Counter(self._places[group]).most_common(1)[0][0]
            strays += group[self._places[group] != home].tolist()
        return strays

    def _split_all(self, indices: np.ndarray) -> None:
        self._places[:] = SPARE
        if groups := self._groups(indices):
            items = np.array([self._items[group].sum(axis=0) for group in groups])
            places = deal(items, np.full(len(groups), SPARE), split_sizes(len(indices)))
            for group, place in zip(groups, places, strict=True):
                self._places[group] = place


def _open(candidate: Candidate) -> tuple[Sample, np.ndarray]:
    sample = candidate.load()
    return sample, fingerprint(sample.rgb())
