"""Writing a dataset in another tool's format."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.copying import make_ids_unique, samples_to_copy
from rgbd_data.dataset.selection import chosen_classes
from rgbd_data.dataset.writer import LITTER
from rgbd_data.errors import InputError
from rgbd_data.formats import EXPORTS, format_module
from rgbd_data.formats.target import Target, stem
from rgbd_data.runtime.tables import write_table
from rgbd_data.sample import CREDIT_KEYS, Sample
from rgbd_data.visibility import GENERATED_MIN_VISIBLE, MIN_VISIBLE

_DRAFT = "unfinished-export"


@dataclass
class Exported:
    folder: Path
    photos: dict[str, int]  # by split
    notes: list[str]  # what the format could not hold, and what else to know before using it


def export_dataset(
    format: str,
    dataset: str | Path,
    out: str | Path,
    *,
    classes: Sequence[str] | None = None,
    depth_range_mm: tuple[float, float] | None = None,
) -> Exported:
    """Write a dataset in one of the formats `EXPORTS`, into the new or empty folder `out`.

    `classes` keeps only those, in that order. `depth_range_mm` fixes the depth mapping of `yolo-rgbd`.
    A call that fails or is interrupted leaves nothing behind.
    """
    if format not in EXPORTS:
        raise InputError(f"{format}: cannot be written; choose from {', '.join(EXPORTS)}")
    if depth_range_mm and format != "yolo-rgbd":
        raise InputError("--depth-range is only for yolo-rgbd")
    origin, out = Dataset(dataset), Path(out)
    kept = chosen_classes(classes, origin.classes)
    with _drafting(out) as draft:
        samples = samples_to_copy(origin, classes)
        if not samples:
            raise InputError(f"{origin.root}: has no picture to export")
        target = Target(draft, origin.root, kept, list(origin.splits), samples)
        if make_ids_unique(samples):
            target.notes.append("Image ids repeat, so the files are numbered from 1")
        if format != "bop":  # which stores the visible fraction itself
            _mark_mostly_hidden(samples)
        format_module(format).write(target, *filter(None, [depth_range_mm]))
        _write_credits(target.samples, draft)
    return Exported(out, dict(Counter(sample.split for sample in target.samples)), target.notes)


def _mark_mostly_hidden(samples: list[Sample]) -> None:
    for sample in samples:
        least = GENERATED_MIN_VISIBLE if sample.generated else MIN_VISIBLE
        for instance in sample.instances:
            instance.crowd |= (
                isinstance(instance.visible_fraction, int | float) and instance.visible_fraction < least
            )


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """A folder inside `out` whose contents move up once they are whole."""
    draft, existed = out / _DRAFT, out.exists()
    if existed and not out.is_dir():
        raise InputError(f"{out}: is a file; choose a folder for --out")
    if draft.exists():
        raise InputError(f"{draft}: another export is running, or was killed; if none runs, delete this")
    if existed and {path.name for path in out.iterdir()} - LITTER:
        raise InputError(f"{out}: holds other files; choose a new or empty folder for --out")
    draft.mkdir(parents=True)
    try:
        yield draft
        for path in list(draft.iterdir()):
            path.rename(out / path.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed:
            with suppress(OSError):  # it stays if it holds the export
                out.rmdir()


def _write_credits(samples: list[Sample], folder: Path) -> None:
    """Licences ask for the credit to travel with the pictures, and none of the formats has a place for it."""
    credited = [sample for sample in samples if not sample.extra.keys().isdisjoint(CREDIT_KEYS)]
    if credited:
        rows = ([stem(sample), *(sample.extra.get(key, "") for key in CREDIT_KEYS)] for sample in credited)
        write_table(folder / "credits.csv", ["image", *CREDIT_KEYS], rows)
