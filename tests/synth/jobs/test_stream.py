import itertools

import pytest
import torch
from torch.utils.data import DataLoader

from rgbd_data.synth import SampleStream
from rgbd_data.tensors import TorchDataset

pytestmark = pytest.mark.slow


def test_the_stream_gives_the_samples_of_the_written_set(models, default_set):
    stream, stored = SampleStream(models), TorchDataset(default_set.root)
    assert (len(stored), stream.classes) == (189, stored.classes)
    for index, live in enumerate(itertools.islice(stream, 12)):
        item = stored[index]
        assert live["labels"].equal(item["labels"])
        assert torch.allclose(live["boxes"], item["boxes"], atol=1)
        assert (live["masks"] != item["masks"]).float().mean() < 1e-3 and live["masks"].flatten(1).any(
            1
        ).all()
        assert all(torch.allclose(live[key], item[key], atol=0.01) for key in ("K", "R", "t", "to_mm"))
        assert live["models"] == item["models"] and live["has_pose"].all() and live["has_mask"].all()
        assert (live["depth"] - item["depth"]).abs().mean() < 0.1
        assert (live["rgb"].float() - item["rgb"]).abs().mean() < 8  # one went through JPEG


def test_loader_workers_never_repeat_each_other(blocks):
    stream = SampleStream(blocks, size=64, placement="surface", objects=(0, 2))
    loader = DataLoader(stream, batch_size=8, num_workers=2, collate_fn=list, multiprocessing_context="spawn")
    items = [item for batch in itertools.islice(loader, 8) for item in batch]
    assert len({item["rgb"].numpy().tobytes() for item in items}) == 64
    assert {item["boxes"].shape for item in items} == {(0, 4), (1, 4), (2, 4)}
