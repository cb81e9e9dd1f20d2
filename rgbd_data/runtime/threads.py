"""Working through a long stream with a thread on each core."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from rgbd_data.runtime.devices import usable_cores

T = TypeVar("T")
R = TypeVar("R")

# A worker's environment. With one thread a network's sums are taken in one order, however many workers run.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


def in_order(futures: Iterable[Future[R]], ahead: int) -> Iterator[R]:
    """Their results. `futures` is read only `ahead` of them, so it can submit an endless stream of work."""
    pending: deque[Future[R]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def threaded(function: Callable[[T], R], items: Iterable[T], step: int = 32) -> Iterator[R]:
    """`map`, in order. Only a few steps are ever under way, so an error or Ctrl-C stops it at once."""
    cores = usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        jobs: Iterator[Future[list[R]]] = (
            pool.submit(list, map(function, chunk)) for chunk in chunks(items, step)
        )
        for results in in_order(jobs, cores):
            yield from results
