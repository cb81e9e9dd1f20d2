"""Working through a long stream with a thread on each core."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from rgbd_data.machine import usable_cores

T = TypeVar("T")
R = TypeVar("R")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


def threaded(function: Callable[[T], R], items: Iterable[T], step: int = 32) -> Iterator[R]:
    """`map`, in order. Only a few steps are ever under way, so an error or Ctrl-C stops it at once."""
    cores = usable_cores()
    jobs: deque[Future[list[R]]] = deque()
    with ThreadPoolExecutor(cores) as pool:
        for chunk in chunks(items, step):
            jobs.append(pool.submit(list, map(function, chunk)))
            if len(jobs) > cores:
                yield from jobs.popleft().result()
        for job in jobs:
            yield from job.result()
