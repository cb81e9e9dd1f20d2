"""Writing the report: one HTML file with its pictures, style and script inside."""

import base64
import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from tqdm import tqdm

from rgbd_data.audit.check import Audit, check_dataset, printable
from rgbd_data.audit.findings import grouped
from rgbd_data.dataset import Dataset
from rgbd_data.dataset.splits import held_out
from rgbd_data.errors import InputError
from rgbd_data.report import GALLERY_SIZE, MAX_GALLERY_SIZE
from rgbd_data.report.charts import chart_data
from rgbd_data.report.comparison import Gap, compare_objects
from rgbd_data.report.gallery import card, choose
from rgbd_data.report.mistakes import Detect, Marked, mark
from rgbd_data.report.objects import Objects
from rgbd_data.runtime.files import replacing
from rgbd_data.runtime.threads import thread_map

REPORT_FILE = "report.html"
_LISTED_OF_A_KIND = 200


@dataclass
class Report:
    path: Path
    audit: Audit
    gaps: list[Gap]  # against the compared set
    outcomes: dict[str, int] | None  # the detector's pictures, and its right, false and missed boxes

    def text(self) -> str:
        lines = [gap.sentence() for gap in self.gaps if gap.verdict]
        if self.gaps and not lines:
            lines.append("The objects of the two sets are alike")
        if self.outcomes:
            lines.append(
                "{right:,} found, {missed:,} missed, {false:,} false in {pictures:,} pictures".format(
                    **self.outcomes
                )
            )
        return "\n".join(map(printable, [*lines, f"Wrote {self.path}: {self.audit.summary()}"]))


def write_report(
    data: str | Path,
    out: str | Path | None = None,
    *,
    detect: Detect | None = None,
    compare: str | Path | None = None,
    split: str | None = None,
    n: int = GALLERY_SIZE,
) -> Report:
    """Check the dataset in the folder `data`, and write its report to `out`, by default `data/report.html`.

    The charts count every object, beside those of the set `compare`. The gallery holds `n` pictures of
    `split`, by default of all. `detect` takes samples and yields a list for each, of mappings with `label`,
    `score` and `box_xyxy`; the gallery then holds the worst pictures, by default of the held-out split.
    """
    dataset = Dataset(data)
    path = _page_path(Path(out or dataset.root))
    if not 1 <= n <= MAX_GALLERY_SIZE:
        raise InputError(f"--n {n}: a gallery holds 1 to {MAX_GALLERY_SIZE:,} pictures")
    splits = [] if split is None else dataset.find_splits(split)
    datasets = [dataset] if compare is None else [dataset, Dataset(compare)]
    classes = list(dict.fromkeys(name for one in datasets for name in one.classes))
    with replacing(path) as file:  # opened first, so that a folder that cannot be written fails at once
        audits = [check_dataset(one.root) for one in datasets]
        objects = [Objects.of(audit, classes) for audit in audits]
        gaps = compare_objects(objects[0], objects[1], classes) if len(objects) > 1 else []
        gallery = _gallery(audits[0], classes, detect, splits, n)
        content = {
            "sets": [_overview(audit) for audit in audits],
            "classes": classes,
            "findings": _findings(audits[0]),
            "charts": chart_data(objects, len(classes)),
            "gaps": [gap._asdict() for gap in gaps],
            "gallery": gallery,
        }
        file.write(_page(content).encode())
    return Report(path, audits[0], gaps, gallery["outcomes"])


def _page_path(out: Path) -> Path:
    if out.is_dir():
        return out / REPORT_FILE
    if out.suffix.lower() in (".html", ".htm"):
        return out
    if out.suffix or out.exists():
        raise InputError(f"{out}: --out must be an .html file or a folder")
    return out / REPORT_FILE


def _overview(audit: Audit) -> dict[str, Any]:
    return {
        "name": audit.dataset.root.resolve().name,
        "summary": audit.summary(),
        "splits": list(Counter(sample.split for sample in audit.samples).items()),
    }


def _findings(audit: Audit) -> list[dict[str, Any]]:
    return [
        {"count": len(group), "first": [audit.record(finding) for finding in group[:_LISTED_OF_A_KIND]]}
        for group in grouped(audit.findings)
    ]


def _gallery(
    audit: Audit, classes: list[str], detect: Detect | None, splits: list[str], n: int
) -> dict[str, Any]:
    if detect and not splits:
        splits = held_out(dict.fromkeys(sample.split for sample in audit.samples))
    candidates = [index for index, one in enumerate(audit.samples) if not splits or one.split in splits]
    marks = _marks(audit, candidates, detect) if detect else {}
    worst = sorted(marks, key=lambda index: marks[index].badness(), reverse=True)
    chosen = worst[:n] if detect else choose(audit, candidates, n)
    indices = {name: index for index, name in enumerate(classes)}
    notes: dict[Path | None, dict[str, str]] = {}
    for finding in audit.findings:
        notes.setdefault(finding.picture, {}).setdefault(finding.kind, finding.severity)

    def make(index: int) -> dict[str, Any]:
        findings = notes.get(audit.samples[index].rgb_path, {})
        return card(audit, index, indices, marks.get(index)) | {"findings": list(findings.items())}

    return {
        "split": ", ".join(splits) or None,
        "pictures": len(candidates),
        "outcomes": _outcomes(list(marks.values())) if detect else None,
        "cards": list(thread_map(make, chosen, chunk_size=8)),
    }


def _marks(audit: Audit, candidates: list[int], detect: Detect) -> dict[int, Marked]:
    readable = [index for index in candidates if not audit.readings[index].faults]
    samples = [audit.samples[index] for index in readable]
    found = tqdm(detect(samples), "Detecting", len(samples), unit=" pictures", leave=False, disable=None)
    return {
        index: mark(sample, detections, audit.dataset.classes)
        for index, sample, detections in zip(readable, samples, found, strict=True)
    }


def _outcomes(marks: list[Marked]) -> dict[str, int]:
    return {
        "pictures": len(marks),
        "right": sum(marked.count("right") for marked in marks),
        "false": sum(marked.count("false") for marked in marks),
        "missed": sum(len(marked.missed) for marked in marks),
    }


def _page(content: dict[str, Any]) -> str:
    """Names reach the page only as JSON in which no tag can open, and its policy lets no other script run."""
    folder = resources.files(__package__)
    template, style, *scripts = (
        (folder / name).read_text(encoding="utf-8")
        for name in ("page.html", "page.css", "elements.js", "charts.js", "gallery.js", "page.js")
    )
    script = "\n".join(scripts)
    return Template(template).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        content=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
