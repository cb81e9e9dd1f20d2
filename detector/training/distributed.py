"""Data-parallel training under `torchrun`. Each process takes a share of every batch."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from rgbd_data.errors import InputError
from rgbd_data.runtime.devices import torch_device


@dataclass(frozen=True)
class ProcessGroup:
    """The processes of one run. Rank 0 keeps the clock, validates and writes."""

    rank: int = 0
    size: int = 1

    def broadcast[T](self, value: T) -> T:
        """Rank 0's `value`, on every rank."""
        message = [value]
        if self.size > 1:
            distributed.broadcast_object_list(message, device=torch.device("cpu"))
        return message[0]

    def all_reduce(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its sum over all ranks, in one exchange."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([each.numel() for each in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape))


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def process_group(device: str) -> Iterator[ProcessGroup]:
    """Join the other processes, if there are any. On CUDA each takes a GPU of its own."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield SINGLE_PROCESS
        return
    device = torch_device(device)
    if device.startswith("cuda:"):
        raise InputError(
            f"--device {device}: under torchrun each process takes its own GPU; use --device cuda"
        )
    if device == "cuda":
        torch.cuda.set_device(torch_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device == "cuda" else "gloo")
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def local_processes() -> int:
    """How many of the run's processes share this machine's cores."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))
