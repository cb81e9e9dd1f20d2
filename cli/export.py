"""`rgbd-data export`."""

from pathlib import Path
from typing import Any

import click

from rgbd_data.cli.detector import onnx_command
from rgbd_data.cli.imports import counts
from rgbd_data.cli.options import PATH, beside, classes_option
from rgbd_data.formats import EXPORTS


@click.group("export", commands=[onnx_command])
def export_group() -> None:
    """Write a dataset or a detector in another tool's format.

    \b
    Examples:
      rgbd-data export yolo data/synth
      rgbd-data export onnx runs/detector/best.safetensors
    """


def _depth_range(
    context: click.Context, option: click.Parameter, value: str | None
) -> tuple[float, float] | None:
    try:
        near_mm, far_mm = map(float, (value or "").split(":"))
    except ValueError:
        if value is None:
            return None
        raise click.BadParameter("write it as in 300:3000") from None
    return near_mm, far_mm


def _add_command(format: str) -> click.Command:
    text = f"Write a dataset as {EXPORTS[format]}.\n\n\b\nExample:\n"

    @export_group.command(
        format,
        help=f"{text}  rgbd-data export {format} data/synth --out exports/{format}",
        short_help=f"A dataset as {EXPORTS[format]}.",
    )
    @click.argument("dataset", type=PATH, metavar="DIR")
    @click.option("--out", type=PATH, metavar="DIR", help=f"A new or empty folder.  [default: DIR-{format}]")
    @classes_option
    def command(dataset: Path, out: Path | None, **options: Any) -> None:
        from rgbd_data.exporting import export_dataset

        result = export_dataset(format, dataset, out or beside(dataset, format), **options)
        click.echo(
            f"Wrote {sum(result.photos.values()):,} photos to {result.folder}: {counts(result.photos)}"
        )
        for note in result.notes:
            click.echo(note)

    return command


_commands = {format: _add_command(format) for format in EXPORTS}
_commands["yolo-rgbd"].params.append(
    click.Option(
        ["--depth-range", "depth_range_mm"],
        callback=_depth_range,
        metavar="MIN:MAX",
        help="The depths, in mm, that become 255 and 1. Give a test set those of its training set.  "
        "[default: the set's own]",
    )
)

COMMANDS: list[click.Command] = [export_group]
