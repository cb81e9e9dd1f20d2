"""Generating straight into training, with no disk."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from rgbd_data.synth.cad import load_parts
from rgbd_data.synth.job import prepare_job
from rgbd_data.synth.pipeline import SampleGenerator, block_size, split_of
from rgbd_data.synth.settings import Settings
from rgbd_data.tensors import Item, as_item


class SampleStream(torch.utils.data.IterableDataset[Item]):
    """The endless `train` split of the set that `generate` would write with these options.

    DataLoader workers share the samples out. Each new iterator starts again from the first sample, so keep
    one for the whole of a training run, and give each rank of a distributed run a `seed` of its own.
    """

    def __init__(self, cad: str | Path, **options: Any) -> None:
        settings = Settings.of(**options)
        self._job = prepare_job(load_parts(Path(cad), settings.units), settings, "cpu")
        self.classes = self._job.classes

    def __iter__(self) -> Iterator[Item]:
        worker = torch.utils.data.get_worker_info()
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        generator, size = SampleGenerator(self._job), block_size(self._job)
        for block in itertools.count(first, step):
            for made in generator.make(range(block * size, (block + 1) * size)):
                if split_of(made.index)[0] == "train":
                    pictures = made.rgb, made.depth, made.depth_kind
                    yield as_item(*pictures, self._job.camera, made.instances, self.classes)
