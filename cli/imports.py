"""`rgbd-data import`, `merge` and `split`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rgbd_data.cli.options import (
    MODEL_HELP,
    PATH,
    beside,
    classes_option,
    device_option,
    frame_options,
    ray_option,
)
from rgbd_data.formats import FORMATS

if TYPE_CHECKING:
    from rgbd_data.importing.importer import Imported

_FORMAT_LIST = "\b\nFormats:\n" + "\n".join(f"  {name:11}{what}" for name, what in FORMATS.items())


def _shares(context: click.Context, option: click.Parameter, value: str) -> dict[str, float]:
    try:
        pairs = [(name.strip(), float(share)) for name, share in (p.split("=") for p in value.split(","))]
    except ValueError:
        raise click.BadParameter("write it as in train=0.8,val=0.1,test=0.1") from None
    if len(dict(pairs)) < len(pairs):
        raise click.BadParameter("name each split once")
    return dict(pairs)


@click.command("import", epilog=_FORMAT_LIST)
@click.argument("format", type=click.Choice(list(FORMATS), case_sensitive=False), metavar="FORMAT")
@click.argument("source", type=PATH, metavar="SRC")
@click.option("--out", type=PATH, metavar="DIR", help="The dataset to write.  [default: data/FORMAT]")
@click.option("--images", type=PATH, metavar="DIR", help="The photos, if they are not with the labels.")
@click.option("--n", type=click.IntRange(min=1), metavar="N", help="Take only the first N photos.")
@click.option("--depth", metavar="MODEL", help=f"Estimate depth with {MODEL_HELP}")
@click.option("--depth-dir", type=PATH, metavar="DIR", help="The photos' depth, named as they are.")
@frame_options
@classes_option
@device_option
@ray_option
def import_command(format: str, source: Path, out: Path | None, **options: Any) -> None:
    """Turn labelled photos, or a camera's frames, into a dataset.

    SRC is a folder or one annotation file. For rgbd it may also be a recording, or `realsense` for a camera
    that is plugged in. A stopped import resumes when it is run again.

    \b
    Examples:
      rgbd-data import yolo wildlife/ --depth dpt-hybrid --out data/wildlife
      rgbd-data import rgbd recording.bag --every 10 --out data/recording
    """
    if options["depth"] and options["depth_dir"]:
        raise click.UsageError("give --depth or --depth-dir, not both")

    from rgbd_data.importing import import_dataset

    print_summary(import_dataset(format, source, out or Path("data", format), **options))


@click.command("merge")
@click.argument("datasets", type=PATH, nargs=-1, required=True, metavar="DIR...")
@click.option(
    "--out", type=PATH, default="data/merged", show_default=True, metavar="DIR", help="The dataset to write."
)
@classes_option
def merge_command(datasets: tuple[Path, ...], out: Path, classes: list[str] | None) -> None:
    """Copy several datasets into one.

    Classes and splits match by name. With one DIR and --classes, this filters a dataset.

    \b
    Example:
      rgbd-data merge data/synth data/bench --out data/all
    """
    from rgbd_data.regrouping import merge_datasets

    print_summary(merge_datasets(datasets, out, classes=classes))


@click.command("split")
@click.argument("dataset", type=PATH, metavar="DIR")
@click.option("--out", type=PATH, metavar="DIR", help="The dataset to write.  [default: DIR-split]")
@click.option(
    "--shares",
    default="train=0.9,val=0.1",
    show_default=True,
    callback=_shares,
    metavar="NAME=SHARE,...",
    help="The new splits, and the ratio of their sizes.",
)
@click.option("--only", metavar="SPLIT", help="Divide only this split, and leave the others as they are.")
@click.option("--in-order", is_flag=True, help="Give each split one unbroken run, as frames of a video need.")
@click.option("--seed", type=int, default=0, show_default=True, metavar="S", help="Seed of the shuffle.")
@classes_option
def split_command(dataset: Path, out: Path | None, **options: Any) -> None:
    """Copy a dataset, with its pictures divided into new splits.

    Each class is spread over the splits, and copies of one picture stay together. A test split stays as it
    is, unless --shares names one.

    \b
    Example:
      rgbd-data split data/bench --shares train=0.8,val=0.1,test=0.1
    """
    from rgbd_data.regrouping import split_dataset

    print_summary(split_dataset(dataset, out or beside(dataset, "split"), **options))


def print_summary(result: Imported) -> None:
    root = result.dataset.root
    click.echo(f"Wrote {sum(result.photos.values()):,} photos to {root}: {counts(result.photos)}")
    click.echo(f"Boxes: {counts({name: n for name, n in result.boxes.items() if n}) or 'none'}")
    print_skipped(result)


def print_skipped(result: Imported) -> None:
    from rgbd_data.importing.importer import SKIPPED_FILE

    if result.skipped:
        click.echo(f"Skipped {len(result.skipped):,}; {result.dataset.root / SKIPPED_FILE} gives each cause")


def counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in by_name.items())


COMMANDS: list[click.Command] = [import_command, merge_command, split_command]
