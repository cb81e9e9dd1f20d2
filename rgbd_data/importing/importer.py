"""Writing labelled photos as a dataset, with depth of their own, from a folder or from a model.

A first pass checks every sample and spools it to a temporary file. That settles the classes, the count and
the recipe in flat memory, and lets a stopped run go on from the number of samples that it has written.
"""

import hashlib
import itertools
import logging
import pickle
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import IO

from tqdm import tqdm

from rgbd_data import __version__
from rgbd_data.captures.frame import FrameOptions
from rgbd_data.captures.reader import is_live
from rgbd_data.dataset import Dataset
from rgbd_data.dataset.copying import check_split_name
from rgbd_data.dataset.model_files import copy_models
from rgbd_data.dataset.records import Record
from rgbd_data.dataset.selection import chosen_classes, keep_classes
from rgbd_data.dataset.writer import MAX_SAMPLES, DatasetWriter, picture_path, write_picture
from rgbd_data.errors import InputError
from rgbd_data.formats import FORMATS, format_module
from rgbd_data.formats.photos import rgb_file
from rgbd_data.formats.source import Contents, Skipped, Source
from rgbd_data.images import encode_jpeg
from rgbd_data.importing.depth_folder import with_depth_from
from rgbd_data.importing.depth_stage import DepthStage, depth_stage
from rgbd_data.importing.intake import Checked, checked_samples
from rgbd_data.importing.spelling import with_one_spelling
from rgbd_data.runtime.tables import write_table
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import DepthKind, Sample

log = logging.getLogger(__name__)

SKIPPED_FILE = "skipped.csv"
_COPIES_PER_STEP = 100
_SKIPS_SHOWN = 10
_progress = partial(tqdm, unit=" photos", leave=False, disable=None)


@dataclass
class Imported:
    dataset: Dataset
    photos: dict[str, int]  # by split
    boxes: dict[str, int]  # by class
    skipped: list[Skipped]


def import_dataset(
    format: str,
    source: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    n: int | None = None,
    depth: str | Path | None = None,
    depth_dir: str | Path | None = None,
    depth_scale: float | None = None,
    camera: str | Path | None = None,
    depth_kind: DepthKind = "metric",
    aligned: bool = False,
    every: int = 1,
    topics: Sequence[str] = (),
    classes: Sequence[str] | None = None,
    device: str = "auto",
    ray: str | None = None,
) -> Imported:
    """Write the first `n` usable photos of a `source` in one of `FORMATS` as the dataset `out`.

    `images` is the photos' folder, if they are not with the labels. Photos that have no depth get it from the
    model `depth`, or from the files in `depth_dir` that are named as they are. The options from
    `depth_scale` to `topics` are those of `read_frames`. `classes` keeps only those, in that order. `ray` is
    the address of a cluster to run the model on. A stopped call resumes.
    """
    if format not in FORMATS:
        raise InputError(f"{format}: not a known format; choose from {', '.join(FORMATS)}")
    if depth and depth_dir:
        raise InputError("give --depth or --depth-dir, not both")
    frames = FrameOptions(camera, depth_scale, depth_kind, aligned, every, tuple(topics))
    if format != "rgbd" and (every > 1 or topics):
        raise InputError("--every and --topics are only for rgbd")
    if format != "rgbd" and not depth_dir and frames != FrameOptions():
        raise InputError(
            "--depth-scale, --depth-kind, --aligned and --camera are only for rgbd or --depth-dir"
        )
    if format == "rgbd" and depth_dir:
        raise InputError(
            "rgbd finds each frame's depth by itself; give the folder that holds both, and no --depth-dir"
        )
    if is_live(source) and (format != "rgbd" or not n):
        raise InputError(f"{source}: a live camera is imported as rgbd, with --n as the number of frames")
    reader, frames = format_module(format), replace(frames, at_most=n if is_live(source) else None)
    origin = Source(Path(source), Path(images) if images else None, Path(out), frames=frames)

    def read_again() -> Contents:
        return with_one_spelling(reader.read(replace(origin, skipped=[])), quiet=True)

    with depth_stage(depth, device, ray) as stage:
        contents = with_one_spelling(reader.read(origin))
        contents.samples = _with_source_file(contents.samples, origin)
        if classes:
            contents = _with_only(classes, contents, read_again)
        if depth_dir:
            contents.samples = with_depth_from(
                Path(depth_dir), contents.samples, read_again().samples, origin
            )
        return write_dataset(contents, origin, Path(out), {"import": format}, n=n, depth=stage)


def write_dataset(
    contents: Contents,
    source: Source,
    out: Path,
    recipe: Record,
    *,
    n: int | None = None,
    depth: DepthStage | None = None,
) -> Imported:
    """Copy the samples' pictures into `out` and record them. Broken ones join `source.skipped`."""
    # Beside the output, since a recording's pictures pass through it and /tmp may be in memory.
    with tempfile.TemporaryFile(dir=next(filter(Path.is_dir, (out, *out.absolute().parents)))) as file:
        spool = _Spool(file)
        usable = itertools.islice(checked_samples(contents.samples, source), n)
        for checked in _progress(usable, "Checking"):
            spool.add(checked)
        for skipped in source.skipped[:_SKIPS_SHOWN]:
            log.warning("Skipped %s: %s", *skipped)
        if not spool.count:
            wanted = FORMATS.get(recipe.get("import", ""), "labels")
            first = "; {}: {}".format(*source.skipped[0]) if source.skipped else ""
            raise InputError(f"{source.path}: holds no usable photo with {wanted}{first}")
        recipe = recipe | {
            "depth": depth and depth.recipe,
            "classes": list(contents.classes),
            "inputs": spool.digest.hexdigest(),
            "libraries": {"rgbd-data": __version__},
        }
        with DatasetWriter(out, _numbered(contents.classes, spool.labels), recipe) as writer:
            _write_samples(spool, writer, depth if spool.lacks_depth else None)
            copy_models(contents.models, out)
            (out / SKIPPED_FILE).unlink(missing_ok=True)
            if source.skipped:
                write_table(out / SKIPPED_FILE, Skipped._fields, source.skipped)
            return Imported(writer.finish(contents.splits), spool.photos, writer.boxes, source.skipped)


def _numbered(declared: dict[str, int], labels: set[str]) -> dict[str, int]:
    """The declared classes with their ids, and then the other labels in alphabetical order."""
    others = sorted(labels - declared.keys())
    return declared | dict(zip(others, itertools.count(max(declared.values(), default=0) + 1)))


class _Spool:
    """Checked samples, kept on disk, and what they have in common."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._ids: set[int] = set()
        self.count = 0
        self.photos: dict[str, int] = {}
        self.labels: set[str] = set()
        self.lacks_depth = False
        self.digest = hashlib.sha256()

    def add(self, checked: Checked) -> None:
        sample = checked.sample
        check_split_name(sample.split, sample.rgb_path)
        if self.count == MAX_SAMPLES:
            raise InputError(f"a set holds at most {MAX_SAMPLES:,} samples; give --n")
        pickle.dump(checked, self._file)
        self.count += 1
        self.photos[sample.split] = self.photos.get(sample.split, 0) + 1
        self.labels.update([instance.label for instance in sample.instances], sample.labelled or ())
        self.lacks_depth |= sample.depth_path is None
        self.digest.update(checked.digest)
        if sample.id > 0:
            self._ids.add(sample.id)

    def __iter__(self) -> Iterator[tuple[int, Checked]]:
        """Each sample with its place. Samples keep their ids if all have one, and no two the same."""
        position = 0  # of this pass; another may be ahead of it
        for index in range(self.count):
            self._file.seek(position)
            checked, position = pickle.load(self._file), self._file.tell()
            if len(self._ids) < self.count:
                checked.sample.id = index + 1
            yield index, checked


def _write_samples(spool: _Spool, writer: DatasetWriter, stage: DepthStage | None) -> None:
    if 0 < writer.count < spool.count:
        log.info("Resuming after %d of %d photos.", writer.count, spool.count)
    first, size = writer.count, stage.batch_size if stage else _COPIES_PER_STEP
    steps, ahead = (
        itertools.batched(itertools.islice(spool, first, None), size, strict=False) for _ in range(2)
    )
    lacking = ([checked for _, checked in step if checked.sample.depth_path is None] for step in ahead)
    estimates = stage(lacking) if stage else (list[bytes]() for _ in itertools.count())
    progress = _progress(desc="Writing", total=spool.count, initial=first)
    foretold, started = False, time.perf_counter()
    with progress, closing(estimates):
        for step, pngs in zip(steps, estimates, strict=False):
            writer.add(_store_all(step, writer.root, pngs))
            if stage and not stage.computed:  # all came from the cache so far, which says nothing of the rest
                first, started = writer.count, time.perf_counter()
            elif not foretold and (stage is None or stage.computed >= stage.at_once):
                left, seconds = spool.count - first, time.perf_counter() - started
                progress.clear()
                log.info(
                    "%d photos will take about %s.", left, _duration(seconds * left / (writer.count - first))
                )
                foretold = True
            progress.update(len(step))


def _store_all(step: Sequence[tuple[int, Checked]], root: Path, pngs: list[bytes]) -> list[Sample]:
    """`pngs` is the estimated depth of the samples that have none, or empty."""
    lacking = (index for index, checked in step if checked.sample.depth_path is None)
    depths = dict(zip(lacking, pngs, strict=False))

    def store(numbered: tuple[int, Checked]) -> Sample:
        index, checked = numbered
        return _store(checked, root, index, depths.get(index))

    return list(thread_map(store, step, chunk_size=4))


def _store(checked: Checked, root: Path, index: int, estimated_png: bytes | None) -> Sample:
    """Write a sample's pictures, under names that owe nothing to its source, and point a copy at them."""
    source = checked.sample
    sample = Sample(**{field.name: getattr(source, field.name) for field in fields(Sample)})
    sample.rgb_path = picture_path(root, "rgb", index, checked.suffix or ".jpg")
    write_picture(sample.rgb_path, rgb_file(source) if checked.suffix else encode_jpeg(source.rgb()))
    own = checked.depth_png()
    if png := own or estimated_png:
        sample.depth_path = picture_path(root, "depth", index, ".png")
        sample.depth_kind = "relative" if own is None else source.depth_kind or "metric"
        write_picture(sample.depth_path, png)
    return sample


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _with_source_file(samples: Iterable[Sample], source: Source) -> Iterator[Sample]:
    for sample in samples:
        sample.extra.setdefault("source_file", source.name_of(sample.rgb_path))
        yield sample


def _with_only(classes: Sequence[str], contents: Contents, read_again: Callable[[], Contents]) -> Contents:
    """A name that the source does not declare is first looked for in its labels."""
    known = dict.fromkeys(contents.classes)
    for sample in () if known.keys() >= set(classes) else read_again().samples:
        known.update(dict.fromkeys(instance.label for instance in sample.instances))
        if known.keys() >= set(classes):
            break
    numbered = {name: id for id, name in enumerate(chosen_classes(classes, known), 1)}
    return replace(contents, samples=keep_classes(contents.samples, classes), classes=numbered)
