"""Sharing the cores between Python threads that each run PyTorch.

A small network's operations are too short to spread well over cores. Whole pictures or half batches, one to a
thread, keep all cores busy.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from rgbd_data.machine import usable_cores


def core_count() -> int:
    """Cores to use; `OMP_NUM_THREADS` lowers it."""
    return min(torch.get_num_threads(), usable_cores())


@contextmanager
def torch_threads(workers: int, cores: int) -> Iterator[ThreadPoolExecutor]:
    """A pool of at most `workers` threads that divide `cores` between them."""
    before, workers = torch.get_num_threads(), min(workers, cores)
    torch.set_num_threads(cores // workers)  # new threads inherit it
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)
