"""Running every check on a dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rgbd_data.audit.depth_findings import depth_findings
from rgbd_data.audit.findings import Finding, grouped, short_name
from rgbd_data.audit.labels import class_findings, read_splits
from rgbd_data.audit.leaks import leak_findings
from rgbd_data.audit.parts import Parts, read_parts
from rgbd_data.audit.pictures import Reading, read_pictures
from rgbd_data.dataset import Dataset
from rgbd_data.sample import Sample

_LISTED_OF_A_KIND = 10


@dataclass
class Audit:
    """The findings, errors first, and what was read on the way to them."""

    dataset: Dataset
    findings: list[Finding]
    samples: list[Sample]  # of all splits, without the values that are reported as unusable
    readings: list[Reading]  # one for each sample
    parts: Parts

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    def record(self, finding: Finding) -> dict[str, str]:
        """Plain values, fit for JSON."""
        return {
            "severity": finding.severity,
            "kind": finding.kind,
            "file": short_name(finding.file, self.dataset.root),
            "message": finding.message,
            "cure": finding.cure,
        }

    def as_dict(self) -> dict[str, Any]:
        return {
            "samples": len(self.samples),
            "errors": len(self.errors),
            "warnings": len(self.warnings),
            "findings": [self.record(finding) for finding in self.findings],
        }

    def summary(self) -> str:
        counts = {"picture": len(self.samples), "error": len(self.errors), "warning": len(self.warnings)}
        return ", ".join(f"{count:,} {word}{'s' * (count != 1)}" for word, count in counts.items())

    def text(self) -> str:
        """For people: the first findings of each kind, and its cure."""
        lines = []
        for group in grouped(self.findings):
            lines.append(f"{group[0].severity}: {group[0].kind} ({len(group):,})")
            lines += ["  {file}: {message}".format(**self.record(one)) for one in group[:_LISTED_OF_A_KIND]]
            if len(group) > _LISTED_OF_A_KIND:
                lines.append(f"  and {len(group) - _LISTED_OF_A_KIND:,} more, which --json lists")
            lines += [f"  Cure: {group[0].cure}", ""]
        return "\n".join(map(printable, [*lines, f"{self.dataset.root}: {self.summary()}"]))


def check_dataset(data: str | Path) -> Audit:
    """Read every file of the dataset in the folder `data`, and change none."""
    dataset = Dataset(data)
    splits, findings = read_splits(dataset)
    samples = [sample for split in splits.values() for sample in split]
    if len(splits) == len(dataset.splits):  # or the classes of a lost split would seem empty
        findings += class_findings(dataset, splits)
    parts, lost_meshes = read_parts(dataset.root, samples)
    readings = read_pictures(samples, parts)
    findings += lost_meshes
    findings += (fault for reading in readings for fault in reading.faults)
    findings += depth_findings(samples, readings)
    findings += leak_findings(samples, readings, dataset.root)
    return Audit(dataset, [one for group in grouped(findings) for one in group], samples, readings, parts)


def printable(line: str) -> str:
    """Names from a dataset cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)
