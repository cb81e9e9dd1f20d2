"""An endless stream of training batches, made ahead by threads. Batch i depends on the seed and i alone."""

import itertools
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch

from rgbd_data.detector.batch import Frames, Targets
from rgbd_data.detector.corpus import Corpus
from rgbd_data.detector.crops import Crop, Cropping
from rgbd_data.detector.masked import read_pictures
from rgbd_data.detector.team import ALONE, Team
from rgbd_data.parallel import in_order

MOST_CROPS_A_PICTURE = 6

Shard = tuple[Frames, Targets]


class Loader:
    """A batch has `shards` parts, which are made independently; a process of a `team` gets only its own.

    Decoding a picture costs more than cropping it, so a group of pictures gives several batches in a row.
    """

    def __init__(
        self, corpus: Corpus, cropping: Cropping, batch: int, shards: int, seed: int, team: Team = ALONE
    ) -> None:
        self.corpus, self.cropping, self.batch, self.shards, self.seed = corpus, cropping, batch, shards, seed
        self._own_shards = range(team.rank, shards, team.size)
        self.crops_a_picture = min(
            max(int((cropping.design.size / cropping.side) ** 2), 1), MOST_CROPS_A_PICTURE
        )
        self.steps_an_epoch = len(corpus.epoch) * self.crops_a_picture / batch

    def batches(self, first_step: int, workers: int) -> Generator[tuple[Shard, ...], None, None]:
        first_group, skipped = divmod(first_step, self.crops_a_picture)
        pool = ThreadPoolExecutor(workers)
        futures = (pool.submit(self._group, group) for group in itertools.count(first_group))
        try:
            for batches in in_order(futures, workers + 1):
                yield from batches[skipped:]
                skipped = 0
        finally:
            pool.shutdown(cancel_futures=True)

    def _group(self, group: int) -> list[tuple[Shard, ...]]:
        return list(zip(*(self._shards(group, shard) for shard in self._own_shards), strict=True))

    def _shards(self, group: int, shard: int) -> list[Shard]:
        epoch, rng = self.corpus.epoch, np.random.default_rng([self.seed, 1, group, shard])
        places = range(group * self.batch + shard, (group + 1) * self.batch, self.shards)
        entries = [epoch[_order(self.seed, at // len(epoch), len(epoch))[at % len(epoch)]] for at in places]
        pictures = read_pictures(entries, self.cropping, rng)
        return [collate([picture.crop(rng) for picture in pictures]) for _ in range(self.crops_a_picture)]


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def collate(crops: Sequence[Crop]) -> Shard:
    rgb, depth, focal_px, metric, boxes, labels, ignored, labelled = zip(*crops, strict=True)
    frames = np.stack(rgb), np.stack(depth), np.array(focal_px, np.float32), np.array(metric, np.float32)
    picture = np.repeat(np.arange(len(crops)), [len(each) for each in labels])
    targets = picture, *map(np.concatenate, (labels, boxes, ignored)), np.stack(labelled)
    return Frames(*map(torch.from_numpy, frames)), Targets(*map(torch.from_numpy, targets))
