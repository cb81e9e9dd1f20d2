"""Ordered maps over threads.

A small network's operations are too short to spread well over cores, so threads each take whole pictures or
half batches, with PyTorch's own threads divided between them.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from rgbd_data.runtime.devices import usable_cores

_MAX_NETWORK_THREADS = 8  # more would wait for the interpreter

# A worker's environment. With one thread a network's sums are taken in one order, however many workers run.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def in_order[R](futures: Iterable[Future[R]], ahead: int) -> Iterator[R]:
    """Their results. `futures` is read only `ahead` of them, so it can submit an endless stream of work."""
    pending: deque[Future[R]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def thread_map[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    workers: int | None = None,
    chunk_size: int = 1,
    ahead: int | None = None,
) -> Generator[R]:
    """`map`, in order, on `workers` threads: by default one a core.

    It reads only `ahead` chunks beyond the result in hand, by default one a thread. So `items` may be
    endless, and an error or Ctrl-C stops it at once.
    """
    workers = workers or usable_cores()
    pool = ThreadPoolExecutor(workers)
    try:
        jobs: Iterator[Future[list[R]]] = (
            pool.submit(list, map(function, chunk))
            for chunk in itertools.batched(items, chunk_size, strict=False)
        )
        for results in in_order(jobs, ahead or workers):
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)


def torch_cores() -> int:
    """The cores that PyTorch may use; `OMP_NUM_THREADS` lowers the count."""
    import torch

    return min(torch.get_num_threads(), usable_cores())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Give PyTorch `count` threads in each Python thread that is started inside the block."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def network_map[T, R](
    function: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> Generator[R]:
    """`thread_map` for a function that runs a network.

    By default the threads share all cores. With `workers`, each has one core, so that no result depends on
    the machine's number of cores.
    """
    cores = workers or torch_cores()
    workers = workers or min(cores, _MAX_NETWORK_THREADS)
    with torch_threads(cores // workers):
        yield from thread_map(function, items, workers)
