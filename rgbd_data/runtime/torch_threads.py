"""Sharing the cores between Python threads that each run PyTorch.

A small network's operations are too short to spread well over cores. Whole pictures or half batches, one to a
thread, keep all cores busy.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from rgbd_data.runtime.devices import usable_cores
from rgbd_data.runtime.threads import R, T, in_order

_MAX_THREADS = 8  # more would wait for the interpreter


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


def on_cores(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in order, for a function that runs a network."""
    with torch_threads(_MAX_THREADS, core_count()) as pool:
        yield from in_order((pool.submit(function, item) for item in items), 2 * _MAX_THREADS)


def on_threads(function: Callable[[T], R], items: Iterable[T], count: int) -> Iterator[R]:
    """The same on `count` threads of one core each, so that no result depends on the number of cores."""
    with torch_threads(count, count) as pool:
        yield from in_order((pool.submit(function, item) for item in items), count)
