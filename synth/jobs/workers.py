"""Worker processes that make blocks of samples and write their pictures."""

import gc
import itertools
import multiprocessing
import os
import pickle
import signal
import threading
from collections import abc
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import cv2
from joblib.externals.loky import ProcessPoolExecutor

from rgbd_data.dataset.writer import EncodedSample, picture_path, write_picture
from rgbd_data.errors import InputError
from rgbd_data.images import encode_depth, encode_jpeg
from rgbd_data.runtime.cluster import Cluster
from rgbd_data.runtime.devices import keep_freed_memory, usable_cores
from rgbd_data.runtime.files import draft_in, naming_failures
from rgbd_data.runtime.threads import ONE_THREAD, in_order, thread_map
from rgbd_data.sample import Sample
from rgbd_data.synth.devices import workers_per_gpu
from rgbd_data.synth.job import Job
from rgbd_data.synth.pipeline import GeneratedSample, SampleGenerator, block_size, split_of

_RAY_STEP = 8  # blocks in one task


class WorkOrder(NamedTuple):
    """Which samples to make, and for which set."""

    wanted: Collection[int]
    out: Path
    entry: Callable[[Sample], EncodedSample]


def default_workers(job: Job, cores: int, gpus: int, gpu_bytes: Callable[[], int]) -> int:
    """One a core, as far as GPU memory allows. While one waits for the GPU, the others compose and encode."""
    if not job.uses_gpu:
        return cores
    return min(cores, gpus * workers_per_gpu(gpu_bytes(), bool(job.depth_model)))


def make_samples(jobs: Sequence[Job], order: WorkOrder, workers: int) -> abc.Generator[list[EncodedSample]]:
    """The records of each block, in order, with their pictures written. Closing it stops the workers.

    `jobs` differ only in their device, and take the blocks in turn. loky spawns its workers, and unlike
    multiprocessing does not run the caller's script again in each.
    """
    blocks = _blocks(jobs[0], order.wanted)
    workers = min(workers, len(blocks))
    encoders = max(usable_cores() // workers, 1) if jobs[0].uses_gpu else 1
    with ExitStack() as stack:
        files = [stack.enter_context(_in_a_file(_Worker(job, order, encoders), order.out)) for job in jobs]
        yield from _run_workers(files, blocks, workers)


@contextmanager
def _in_a_file(worker: _Worker, folder: Path) -> Iterator[Path]:
    """Meshes would fill a new process's pipe, and the next could not start until it had done its imports."""
    with draft_in(folder) as path:
        with naming_failures(path):
            path.write_bytes(pickle.dumps(worker))
        yield path


def _run_workers(
    files: Sequence[Path], blocks: Sequence[range], workers: int
) -> Iterator[list[EncodedSample]]:
    lifeline, held = multiprocessing.Pipe(duplex=False)
    pools = [
        ProcessPoolExecutor(
            len(range(place, workers, len(files))),
            initializer=_start,
            initargs=(file, lifeline),
            env=ONE_THREAD,
        )
        for place, file in enumerate(files[:workers])
    ]
    try:
        futures = (pool.submit(_make, block) for pool, block in zip(itertools.cycle(pools), blocks))
        yield from in_order(futures, ahead=3 * workers)
    except BrokenExecutor as error:
        raise InputError(
            "a worker process died, perhaps for lack of memory; the same command resumes, "
            "and fewer --workers need less"
        ) from error
    finally:
        held.close()
        for pool in pools:
            pool.shutdown()


def make_samples_on(
    cluster: Cluster, job: Job, order: WorkOrder, workers: int
) -> abc.Generator[list[EncodedSample]]:
    """`make_samples` on a Ray cluster."""
    cluster.require_shared_output(order.out)
    cluster.require_shared_input(job.files())
    start = partial(_Worker, job, order, 1)
    return cluster.map(start, _blocks(job, order.wanted), _RAY_STEP, workers, job.uses_gpu)


def _blocks(job: Job, wanted: Collection[int]) -> list[range]:
    size = block_size(job)
    return [range(start, start + size) for start in sorted({index // size * size for index in wanted})]


class _Worker:
    def __init__(self, job: Job, order: WorkOrder, encoders: int) -> None:
        self._job, self._order = job, order
        self._generator: SampleGenerator | None = None
        self._encoders = encoders

    def __call__(self, block: range) -> list[EncodedSample]:
        if self._generator is None:  # built here, where its errors reach the caller
            cv2.setNumThreads(1)
            keep_freed_memory()
            self._generator = SampleGenerator(self._job)
            gc.freeze()  # loky collects garbage every second, and the libraries bring a lot to look through
        made = (each for each in self._generator.make(block) if each.index in self._order.wanted)
        written = (
            thread_map(self._write, made, self._encoders) if self._encoders > 1 else map(self._write, made)
        )
        return list(map(self._order.entry, written))

    def _write(self, made: GeneratedSample) -> Sample:
        camera, settings = self._job.camera, self._job.settings
        rgb_path = picture_path(self._order.out, "rgb", made.index, ".jpg")
        depth_path = picture_path(self._order.out, "depth", made.index, ".png")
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
            camera=camera,
            generated=True,
            exact_depth=made.depth_kind == "metric" and settings.sensor == "none",
            true_scale=settings.distance is not None,
            exhaustive=made.procedural,
        )


_worker: _Worker


def _start(file: Path, lifeline: Connection) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()
    _worker = pickle.loads(file.read_bytes())


def _make(block: range) -> list[EncodedSample]:
    return _worker(block)


def _exit_when_closed(lifeline: Connection) -> None:
    """End this worker as soon as its parent stops or dies, so that it writes nothing more."""
    with suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(0)
