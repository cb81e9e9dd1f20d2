"""`synth`: load the inputs, run the workers and write the dataset."""

import itertools
import logging
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.model_files import ModelFile, copy_models
from rgbd_data.dataset.writer import MAX_SAMPLES, DatasetWriter, picture_path
from rgbd_data.errors import InputError
from rgbd_data.images import open_picture
from rgbd_data.report.drawing import write_contact_sheet
from rgbd_data.runtime.cluster import Cluster, connected
from rgbd_data.runtime.devices import gpu_memory, usable_cores
from rgbd_data.runtime.files import is_dataset
from rgbd_data.runtime.threads import thread_map
from rgbd_data.synth.cad import Part, load_parts
from rgbd_data.synth.job import Job, prepare_job
from rgbd_data.synth.jobs.workers import WorkOrder, default_workers, make_samples, make_samples_on
from rgbd_data.synth.pipeline import SPLITS
from rgbd_data.synth.settings import Settings

log = logging.getLogger(__name__)
_SHEET_SAMPLES = 12


@dataclass(frozen=True)
class Summary:
    dataset: Dataset
    samples: int  # in the set
    made: int  # by this run
    seconds: float
    boxes: dict[str, int]
    contact_sheet: Path


def generate(
    cad: str | Path,
    n: int,
    out: str | Path = "data/synth",
    *,
    config: str | Path | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray: str | None = None,
    on_parts: Callable[[list[Part]], None] | None = None,
    **options: Any,
) -> Summary:
    """Make `out` a set of `n` samples of the parts under `cad`, resuming or extending what is there.

    `options` are those of `rgbd-data synth`, such as `objects=(1, 5)` or `size="640x480"`; they win over
    the settings file `config`. `ray` is the address of a cluster to run on. `on_parts` is shown the parts
    once they are loaded.
    """
    started, cad, out = time.monotonic(), Path(cad), Path(out)
    if not 1 <= n <= MAX_SAMPLES:
        raise InputError(
            f"--n {n}: a set holds 1 to {MAX_SAMPLES:,} samples; make a larger job as several sets"
        )
    if workers is not None and workers < 1:
        raise InputError(f"--workers {workers}: must be 1 or more")
    settings = Settings.from_file(Path(config), **options) if config else Settings.of(**options)
    with ExitStack() as stack:
        cluster = stack.enter_context(connected(ray))
        parts = load_parts(cad, settings.units)
        if on_parts:
            on_parts(parts)
        job = prepare_job(parts, settings, device, cluster)
        writer = stack.enter_context(DatasetWriter(out.absolute() if ray else out, job.classes, job.recipe()))
        before = writer.count
        if damaged := _damaged(out, before):
            log.warning("Making %d damaged samples again.", len(damaged))
            _fill(writer, job, damaged, workers, cluster)
        if before < n:
            _fill(writer, job, range(before, n), workers, cluster)
        copy_models(
            {part.model: ModelFile(part.mesh_file, part.symmetries.to_bop()) for part in job.parts}, out
        )
        sheet = out / "contact-sheet.jpg"
        write_contact_sheet(writer.first("train", _SHEET_SAMPLES), job.classes, sheet)
        dataset = writer.finish(SPLITS)
    if absent := [name for name, count in writer.boxes.items() if not count and n >= 10 * len(job.classes)]:
        log.warning("No picture shows: %s. Check those parts' sizes against --distance.", ", ".join(absent))
    return Summary(
        dataset,
        writer.count,
        writer.count - before + len(damaged),
        time.monotonic() - started,
        writer.boxes,
        sheet,
    )


def _damaged(root: Path, count: int) -> frozenset[int]:
    """The samples of a finished set that have a picture missing, cut short or corrupt."""

    def is_damaged(index: int) -> bool:
        try:
            with open_picture(picture_path(root, "rgb", index, ".jpg")) as picture:
                picture.draft("L", (1, 1))  # it is still read to its end
                picture.load()
            with open_picture(picture_path(root, "depth", index, ".png")) as picture:
                picture.verify()
        except InputError:
            return True
        return False

    indices = range(count if is_dataset(root) else 0)
    return frozenset(itertools.compress(indices, thread_map(is_damaged, indices, chunk_size=64)))


def _fill(
    writer: DatasetWriter, job: Job, wanted: Collection[int], workers: int | None, cluster: Cluster | None
) -> None:
    """Make the `wanted` samples. They are either the next ones, or all recorded already."""
    order, are_new = WorkOrder(wanted, writer.root, writer.entry), writer.count in wanted
    done = writer.count if are_new else 0
    if cluster:
        gpu_bytes = partial(cluster.on_a_gpu, gpu_memory)
        workers = min(workers or default_workers(job, cluster.cores, cluster.gpus, gpu_bytes), cluster.cores)
        place, blocks = f"the cluster's {job.device}", make_samples_on(cluster, job, order, workers)
    else:
        jobs = job.on_each_gpu()
        workers = workers or default_workers(job, usable_cores(), len(jobs), gpu_memory)
        place, blocks = (
            ", ".join(dict.fromkeys(each.device for each in jobs)),
            make_samples(jobs, order, workers),
        )
    resuming = f", after the {done:,} samples already there" if done else ""
    log.info("Rendering on %s with %d worker%s%s.", place, workers, "s" * (workers != 1), resuming)
    with (
        closing(blocks),
        tqdm(total=done + len(wanted), initial=done, unit=" samples", smoothing=0.05) as bar,
    ):
        for entries in blocks:
            if are_new:
                writer.add_entries(entries)
            bar.update(len(entries))
