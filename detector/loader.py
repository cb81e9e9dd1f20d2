"""An endless stream of training batches, made ahead by threads. Batch i depends on the seed and i alone."""

import itertools
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch

from rgbd_data.detector.batch import Frames, Targets
from rgbd_data.detector.corpus import Corpus
from rgbd_data.detector.crops import Crop, Cropping, Picture

MOST_CROPS_A_PICTURE = 3

Shard = tuple[Frames, Targets]


class Loader:
    """Each batch is a list of `shards` equal parts.

    Decoding a picture costs more than cropping it, so a group of pictures gives several batches in a row.
    """

    def __init__(self, corpus: Corpus, cropping: Cropping, batch: int, shards: int, seed: int) -> None:
        self.corpus, self.cropping, self.batch, self.shards, self.seed = corpus, cropping, batch, shards, seed
        self.crops_a_picture = min(
            max(int((cropping.design.size / cropping.side) ** 2), 1), MOST_CROPS_A_PICTURE
        )
        self.steps_an_epoch = len(corpus.epoch) * self.crops_a_picture / batch

    def batches(self, first_step: int, workers: int) -> Generator[list[Shard], None, None]:
        first_group, skipped = divmod(first_step, self.crops_a_picture)
        pool = ThreadPoolExecutor(workers)
        futures = (pool.submit(self._group, group) for group in itertools.count(first_group))
        try:
            ahead = deque(itertools.islice(futures, workers + 1))
            for future in futures:
                ahead.append(future)
                yield from ahead.popleft().result()[skipped:]
                skipped = 0
        finally:
            pool.shutdown(cancel_futures=True)

    def _group(self, group: int) -> list[list[Shard]]:
        crops = []
        for place in range(group * self.batch, (group + 1) * self.batch):
            epoch, index = divmod(place, len(self.corpus.epoch))
            source, sample = self.corpus.epoch[_order(self.seed, epoch, len(self.corpus.epoch))[index]]
            picture, rng = (
                Picture(source, sample, self.cropping),
                np.random.default_rng([self.seed, 1, place]),
            )
            crops.append([picture.crop(rng) for _ in range(self.crops_a_picture)])
        batches = zip(*crops, strict=True)
        return [[collate(batch[shard :: self.shards]) for shard in range(self.shards)] for batch in batches]


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def collate(crops: Sequence[Crop]) -> Shard:
    rgb, depth, focal_px, metric, boxes, labels, ignored, labelled = zip(*crops, strict=True)
    frames = np.stack(rgb), np.stack(depth), np.array(focal_px, np.float32), np.array(metric, np.float32)
    picture = np.repeat(np.arange(len(crops)), [len(each) for each in labels])
    targets = picture, *map(np.concatenate, (labels, boxes, ignored)), np.stack(labelled)
    return Frames(*map(torch.from_numpy, frames)), Targets(*map(torch.from_numpy, targets))
