"""`rgbd-data import`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rgbd_data.formats import FORMATS

if TYPE_CHECKING:
    from rgbd_data.importing import Imported

PATH = click.Path(path_type=Path)
MODEL_HELP = "dpt-hybrid, depth-anything-v2, a Hugging Face id or a local folder."
device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
_FORMAT_LIST = "\b\nFormats:\n" + "\n".join(f"  {name:9}{what}" for name, what in FORMATS.items())


@click.command("import", epilog=_FORMAT_LIST)
@click.argument("format", type=click.Choice(list(FORMATS), case_sensitive=False), metavar="FORMAT")
@click.argument("source", type=PATH, metavar="SRC")
@click.option("--out", type=PATH, metavar="DIR", help="The dataset to write.  [default: data/FORMAT]")
@click.option("--images", type=PATH, metavar="DIR", help="The photos, if they are not with the labels.")
@click.option("--n", type=click.IntRange(min=1), metavar="N", help="Take only the first N photos.")
@click.option("--depth", metavar="MODEL", help=f"Estimate depth with {MODEL_HELP}")
@click.option("--depth-dir", type=PATH, metavar="DIR", help="16-bit depth in mm, named as the photos are.")
@device_option
def import_command(format: str, source: Path, out: Path | None, **options: Any) -> None:
    """Turn labelled photos into a dataset, with or without depth.

    SRC is a folder or one annotation file. A stopped import resumes when it is run again.

    \b
    Example:
      rgbd-data import yolo wildlife/ --depth dpt-hybrid --out data/wildlife
    """
    if options["depth"] and options["depth_dir"]:
        raise click.UsageError("give --depth or --depth-dir, not both")

    from rgbd_data.importing import import_dataset

    print_summary(import_dataset(format, source, out or Path("data", format), **options))


def print_summary(result: Imported) -> None:
    root = result.dataset.root
    click.echo(f"Wrote {sum(result.photos.values()):,} photos to {root}: {counts(result.photos)}")
    click.echo(f"Boxes: {counts({name: n for name, n in result.boxes.items() if n}) or 'none'}")
    print_skipped(result)


def print_skipped(result: Imported) -> None:
    from rgbd_data.importing import SKIPPED_FILE

    if result.skipped:
        click.echo(f"Skipped {len(result.skipped):,}; {result.dataset.root / SKIPPED_FILE} gives each cause")


def counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in by_name.items())


COMMANDS: list[click.Command] = [import_command]
