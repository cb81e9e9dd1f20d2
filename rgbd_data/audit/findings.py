"""The kinds of finding, each with its severity and cure."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

Severity = Literal["error", "warning"]

CURES = {
    "missing-file": "Restore the file, or make or import the set again.",
    "unreadable-file": "Replace the file with a whole copy, or make or import the set again.",
    "bad-record": "Mend the record, or import the set again from its source.",
    "size-mismatch": "Give colour, depth and labels one size: register depth to colour, and scale the labels "
    "with the picture.",
    "box-off-picture": "A bbox is [x, y, width, height] in pixels of the upright picture: mend or delete it.",
    "empty-box": "Delete the box, or give it a width and a height.",
    "no-pictures": "Make or import more pictures, or divide anew with `rgbd-data split`.",
    "no-boxes": "Label the pictures before you train on them or score against them.",
    "empty-class": "Add pictures of the class, or keep only the others with `rgbd-data merge --classes`.",
    "class-absent-from-split": "Add pictures of the class there, or divide anew with `rgbd-data split`.",
    "imbalance": "Add pictures of the rare class, and read its own score rather than the mean.",
    "duplicate": "Keep the picture in one split only, or the score rewards learning it by heart.",
    "near-duplicate": "Keep all frames of one scene or burst in one split.",
    "missing-depth": "Import again with --depth-dir or --depth MODEL, or these train on colour alone.",
    "depth-8-bit": "Save the camera's raw depth as one 16-bit channel, not a preview, and import again.",
    "depth-constant": "Record the frame again, or leave it out: its depth says nothing of the scene.",
    "depth-holes": "Keep the scene within the camera's range and out of sunlight, or leave the frame out.",
    "depth-unit": "Depth is stored in millimetres: import again with the right --depth-scale "
    "(1000 for metres, 0.2 for TUM).",
    "misaligned": "Register depth to the colour camera (RealSense: rs.align), check that the two files "
    "are of one moment, and import again.",
}


class Finding(NamedTuple):
    kind: str  # a key of `CURES`
    file: Path
    message: str
    severity: Severity = "error"
    picture: Path | None = None  # the colour picture of the sample that it concerns

    @property
    def cure(self) -> str:
        return CURES[self.kind]


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings of one severity and kind together, errors first."""
    groups: dict[tuple[Severity, int], list[Finding]] = {}
    ranks = {kind: rank for rank, kind in enumerate(CURES)}
    for finding in findings:
        groups.setdefault((finding.severity, ranks[finding.kind]), []).append(finding)
    return [groups[key] for key in sorted(groups)]


def short_name(path: Path, root: Path) -> str:
    """A file's path from the dataset's root."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
