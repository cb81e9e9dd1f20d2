"""Worker processes that make blocks of samples and write their pictures."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import abc, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import cv2
from joblib.externals.loky import ProcessPoolExecutor

from rgbd_data.errors import InputError
from rgbd_data.images import encode_depth, encode_jpeg
from rgbd_data.sample import Sample
from rgbd_data.synth.job import Job
from rgbd_data.synth.pipeline import Generated, Generator, block_size, split_of
from rgbd_data.writer import picture_path, write_picture

# With one thread, a network's sums are taken in one order, whatever the number of workers.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def make_samples(
    job: Job, out: Path, wanted: range, workers: int, encoders: int
) -> abc.Generator[list[Sample]]:
    """The samples of each block, in order, with their pictures written. Closing it stops the workers.

    loky spawns its workers, and unlike multiprocessing does not run the caller's script again in each.
    """
    size = block_size(job)
    starts = range(wanted.start // size * size, wanted.stop, size)
    workers = min(workers, len(starts))
    lifeline, held = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        workers, initializer=_start, initargs=(job, out, encoders, lifeline), env=_ONE_THREAD
    )
    try:
        blocks = (pool.submit(_make, range(start, start + size), wanted) for start in starts)
        yield from _in_order(blocks, ahead=3 * workers)
    except BrokenExecutor as error:
        raise InputError(
            "a worker process died, perhaps for lack of memory; the same command resumes, "
            "and fewer --workers need less"
        ) from error
    finally:
        held.close()
        pool.shutdown()


def _in_order(futures: Iterable[Future[list[Sample]]], ahead: int) -> Iterator[list[Sample]]:
    pending: deque[Future[list[Sample]]] = deque()
    for future in futures:
        pending.append(future)
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


class _Worker:
    def __init__(self, job: Job, out: Path, encoders: int) -> None:
        self._job, self._out = job, out
        self._generator: Generator | None = None
        self._map = ThreadPoolExecutor(encoders).map if encoders > 1 else map

    def make(self, block: range, wanted: range) -> list[Sample]:
        if self._generator is None:  # built here, where its errors reach the caller
            self._generator = Generator(self._job)
            gc.freeze()  # loky collects garbage every second, and PyTorch brings a lot to look through
        return list(
            self._map(self._write, (made for made in self._generator.make(block) if made.index in wanted))
        )

    def _write(self, made: Generated) -> Sample:
        camera = self._job.camera
        rgb_path = picture_path(self._out, "rgb", made.index, ".jpg")
        depth_path = picture_path(self._out, "depth", made.index, ".png")
        write_picture(rgb_path, encode_jpeg(made.rgb))
        write_picture(depth_path, encode_depth(made.depth))
        return Sample(
            rgb_path,
            camera.width,
            camera.height,
            made.instances,
            id=made.index + 1,
            split=split_of(made.index)[0],
            depth_path=depth_path,
            depth_kind=made.depth_kind,
            K=camera.K.ravel().tolist(),
        )


_worker: _Worker


def _start(job: Job, out: Path, encoders: int, lifeline: Connection) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()
    cv2.setNumThreads(1)
    _worker = _Worker(job, out, encoders)


def _make(block: range, wanted: range) -> list[Sample]:
    return _worker.make(block, wanted)


def _exit_when_closed(lifeline: Connection) -> None:
    """However the parent stops or dies, no worker goes on writing."""
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(0)
