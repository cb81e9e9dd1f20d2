"""An endless stream of training batches, made ahead. Batch i depends on the seed and i alone."""

import itertools
import logging
import shutil
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from rgbd_data.detector.data.crops import Crop, CropSettings
from rgbd_data.detector.data.generated import read_images
from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.model.batch import Inputs, Targets
from rgbd_data.errors import InputError
from rgbd_data.runtime.threads import thread_map

log = logging.getLogger(__name__)
MAX_CROPS_PER_IMAGE = 6
_MAX_THREADS = 8
_SHARED_MEMORY = Path("/dev/shm")
_PIXEL_BYTES = 7

Shard = tuple[Inputs, Targets]
Group = list[tuple[Shard, ...]]


class Loader(Dataset[Group | InputError]):
    """A batch has `shards` parts, made independently. Under torchrun each process makes only its own.

    Decoding a picture costs more than cropping it, so a group of pictures gives several batches in a row.
    """

    def __init__(
        self,
        data: TrainingData,
        cropping: CropSettings,
        batch: int,
        shards: int,
        seed: int,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.data, self.cropping, self.batch, self.shards, self.seed = data, cropping, batch, shards, seed
        self._own_shards = range(rank, shards, processes)
        self.crops_per_image = min(
            max(int((cropping.config.size / cropping.side) ** 2), 1), MAX_CROPS_PER_IMAGE
        )
        self.steps_per_epoch = len(data.epoch) * self.crops_per_image / batch

    def batches(self, first_step: int, workers: int, for_gpu: bool = False) -> Generator[tuple[Shard, ...]]:
        """Batches from `first_step` on, made by threads or, as threads cannot feed a GPU, by processes."""
        first_group, skipped = divmod(first_step, self.crops_per_image)
        yield from self._group(first_group)[skipped:]  # builds the caches that all workers then share
        groups = itertools.count(first_group + 1)
        processes = self._room_for(workers) if for_gpu else 0
        made = (
            self._by_processes(groups, processes)
            if processes
            else thread_map(self._group, groups, min(workers, _MAX_THREADS))
        )
        with closing(made):
            for batches in made:
                yield from batches

    def _by_processes(self, groups: Iterable[int], workers: int) -> Generator[Group]:
        for made in DataLoader(
            self,
            batch_size=None,
            sampler=groups,
            num_workers=workers,
            prefetch_factor=1,
            pin_memory=torch.cuda.is_available(),
            worker_init_fn=lambda _: cv2.setNumThreads(0),
            multiprocessing_context="fork",
            generator=torch.Generator(),
        ):
            if isinstance(made, InputError):
                raise made
            yield made

    def __getitem__(self, group: int) -> Group | InputError:
        """For a worker process. DataLoader would put a traceback into an error's message."""
        try:
            return self._group(group)
        except InputError as error:
            return error

    def _room_for(self, workers: int) -> int:
        """How many workers' batches fit in Linux's shared memory. With 0, threads are used."""
        if not _SHARED_MEMORY.is_dir():
            return 0
        each = 2 * self.crops_per_image * self.batch * self.cropping.side**2 * _PIXEL_BYTES
        room = shutil.disk_usage(_SHARED_MEMORY).free // each
        if room < workers:
            log.warning(
                "The GPU may wait for data: %s has less than %.1f GB free. With Docker, raise --shm-size.",
                *(_SHARED_MEMORY, workers * each / 1e9),
            )
        return min(room, workers) if room > 1 else 0

    def _group(self, group: int) -> Group:
        return list(zip(*(self._shards(group, shard) for shard in self._own_shards), strict=True))

    def _shards(self, group: int, shard: int) -> list[Shard]:
        epoch, rng = self.data.epoch, np.random.default_rng([self.seed, 1, group, shard])
        places = range(group * self.batch + shard, (group + 1) * self.batch, self.shards)
        entries = [epoch[_order(self.seed, at // len(epoch), len(epoch))[at % len(epoch)]] for at in places]
        pictures = read_images(entries, self.cropping, rng)
        return [collate([picture.crop(rng) for picture in pictures]) for _ in range(self.crops_per_image)]


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)


def collate(crops: Sequence[Crop]) -> Shard:
    rgb, depth, focal_px, metric, boxes, labels, ignored, labelled, masks = zip(*crops, strict=True)
    inputs = np.stack(rgb), np.stack(depth), np.array(focal_px, np.float32), np.array(metric, np.float32)
    picture = np.repeat(np.arange(len(crops)), [len(each) for each in labels])
    targets = (
        picture,
        *map(np.concatenate, (labels, boxes, ignored)),
        np.stack(labelled),
        np.concatenate(masks),
    )
    return Inputs(*map(torch.from_numpy, inputs)), Targets(*map(torch.from_numpy, targets))
