"""`rgbd-data check` and `rgbd-data view`."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rgbd_data.cli.options import PATH, device_option, threshold_option
from rgbd_data.report import GALLERY_SIZE, MAX_GALLERY_SIZE

if TYPE_CHECKING:
    from rgbd_data.report.mistakes import Detect
    from rgbd_data.sample import Sample


@click.command("check")
@click.argument("data", type=PATH, metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print every finding as JSON.")
def check_command(data: Path, as_json: bool) -> None:
    """Find what would ruin training on a dataset.

    Each finding names its file and its cure. The exit status is 1 if there are errors; warnings leave it 0.

    \b
    Example:
      rgbd-data check data/synth
    """
    from rgbd_data.audit.check import check_dataset

    audit = check_dataset(data)
    click.echo(json.dumps(audit.as_dict(), indent=1) if as_json else audit.text())
    if audit.errors:
        raise click.exceptions.Exit(1)


@click.command("view")
@click.argument("data", type=PATH, metavar="DIR")
@click.option("--out", type=PATH, metavar="FILE", help="The page to write.  [default: DIR/report.html]")
@click.option("--weights", type=PATH, metavar="FILE", help="Show this detector's results, worst first.")
@click.option("--compare", type=PATH, metavar="DIR", help="Draw this set's distributions over those of DIR.")
@click.option(
    "--split", metavar="NAME", help="The gallery's split.  [default: all; with --weights test, else val]"
)
@click.option(
    "--n",
    type=click.IntRange(1, MAX_GALLERY_SIZE),
    default=GALLERY_SIZE,
    show_default=True,
    metavar="N",
    help="Pictures in the gallery. The charts count all.",
)
@threshold_option
@device_option
def view_command(
    data: Path, weights: Path | None, threshold: float | None, device: str, **options: Any
) -> None:
    """Write a dataset's report: one HTML file that needs no network.

    It has a gallery, charts of what the set covers, and the findings of `check`.

    \b
    Examples:
      rgbd-data view data/synth --compare data/real
      rgbd-data view data/real --weights runs/detector/best.safetensors
    """
    if threshold is not None and not weights:
        raise click.UsageError("--threshold needs --weights")

    from rgbd_data.report.page import write_report

    detect = _detect_with(weights, data, threshold, device) if weights else None
    click.echo(write_report(data, detect=detect, **options).text())


def _detect_with(weights: Path, data: Path, threshold: float | None, device: str) -> Detect:
    from rgbd_data.dataset import Dataset
    from rgbd_data.detector.detect import Detector
    from rgbd_data.detector.evaluate import detect_samples, unknown_classes

    classes = Dataset(data).classes
    detector = Detector.load(weights, device)
    unknown_classes(detector, classes, data)
    floor = detector.threshold if threshold is None else threshold

    def detect(samples: Sequence[Sample]) -> Iterator[list[dict[str, Any]]]:
        for found in detect_samples(detector, samples, "rgbd"):
            yield [record for record in found.records() if record["score"] >= floor]

    return detect


COMMANDS: list[click.Command] = [check_command, view_command]
