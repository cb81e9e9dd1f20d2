"""The files that describe a finished set: attribution, dataset card and contact sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from rgbd_data import __version__
from rgbd_data.outdoor import CLASSES
from rgbd_data.report.drawing import write_contact_sheet
from rgbd_data.runtime.files import replacing
from rgbd_data.runtime.tables import write_table
from rgbd_data.sample import Sample

ATTRIBUTION, CARD, SHEET, UNMAPPED = "ATTRIBUTION.csv", "README.md", "contact-sheet.jpg", "unmapped.csv"
_CREDIT = ("source", "source_file", "source_id", "author", "licence", "source_url")
_SHEET_PHOTOS = 24

_CARD = """\
# Outdoor RGB-D set

{photos:,} outdoor photos with boxes for `human`, `animal` and `vehicle` (rgbd-data {version}, seed {seed}).
It follows the recipe of Outdoor RGB-D Detect (arXiv 2310.00342, section 4.2). It is not the authors' set, so
scores on it cannot be compared with theirs.

![Photos with their boxes]({sheet})

| Split | Photos | human | animal | vehicle |
|---|---|---|---|---|
{splits}

| Source | Licence of the photo | Photos |
|---|---|---|
{sources}

Each photo keeps its own licence; `{attribution}` names its source, author and licence where they are known.
The boxes are the work of each source's labellers{credit}; {model_labelled:,} photos are model-labelled.

- {depth}
- {partly:,} photos were not checked for every class. Their `labelled` key lists the classes that were.
- Crowds have `iscrowd` 1 and are not counted above.
- Photos were chosen as outdoor by their labels, so a few may be indoors.
"""


def describe(
    root: Path, samples: Sequence[Sample], boxes: dict[str, dict[str, int]], unmapped: Counter[str], seed: int
) -> None:
    """`boxes` has each split's count of each class. An earlier card may hold edits, and stays."""
    credits = (
        [s.rgb_path.relative_to(root).as_posix(), s.split, *(s.extra.get(key, "") for key in _CREDIT)]
        for s in samples
    )
    write_table(root / ATTRIBUTION, ("file_name", "split", *_CREDIT), credits)
    write_table(root / UNMAPPED, ("label", "boxes"), unmapped.most_common())
    write_contact_sheet(
        samples[:: max(len(samples) // _SHEET_PHOTOS, 1)][:_SHEET_PHOTOS], CLASSES, root / SHEET
    )
    if not (root / CARD).exists():
        with replacing(root / CARD) as file:
            file.write(_card(samples, boxes, seed).encode(errors="replace"))


def _card(samples: Sequence[Sample], boxes: dict[str, dict[str, int]], seed: int) -> str:
    photos = Counter(sample.split for sample in samples)
    sources = Counter(
        (sample.extra["source"], sample.extra.get("licence", "not known")) for sample in samples
    )
    estimated = any(sample.depth_kind == "relative" for sample in samples)
    return _CARD.format(
        photos=len(samples),
        version=__version__,
        seed=seed,
        sheet=SHEET,
        attribution=ATTRIBUTION,
        splits=_rows((split, photos[split], *counts.values()) for split, counts in boxes.items()),
        sources=_rows((*source, count) for source, count in sources.most_common()),
        credit=" (Open Images: Google LLC, CC BY 4.0)" * any(name == "Open Images" for name, _ in sources),
        model_labelled=sum(bool(sample.extra.get("model_labelled")) for sample in samples),
        depth="Depth is a model's estimate from the photo: relative inverse depth, not a measurement."
        if estimated
        else "No depth was estimated.",
        partly=sum(len(sample.labelled or CLASSES) < len(CLASSES) for sample in samples),
    )


def _rows(rows: Iterable[Iterable[object]]) -> str:
    """Markdown table rows in which every cell stays plain text."""
    escaped = (
        [re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(str(cell).split())) for cell in row] for row in rows
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in escaped)
