"""`rgbd-data outdoor`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rgbd_data.cli.imports import counts, print_skipped
from rgbd_data.cli.options import MODEL_HELP, PATH, device_option, ray_option
from rgbd_data.outdoor import DETECTOR, MIN_SCORE, PAPER_SIZE

if TYPE_CHECKING:
    from rgbd_data.outdoor.build import Built

_UNMAPPED_SHOWN = 20


@click.group()
def outdoor() -> None:
    """Build and label an outdoor RGB-D set of humans, animals and vehicles.

    \b
    Example:
      rgbd-data outdoor build
    """


@outdoor.command()
@click.option("--open-images", type=PATH, metavar="DIR", help="Open Images photos and lists on disk.")
@click.option("--places", type=PATH, metavar="DIR", help="Places365 photos, with LabelMe files.")
@click.option("--images", type=PATH, metavar="DIR", multiple=True, help="Your own photos. Repeatable.")
@click.option(
    "--labels",
    type=PATH,
    metavar="DIR",
    multiple=True,
    help="LabelMe, COCO, YOLO or VOC labels of each --images, if they lie apart.",
)
@click.option("--download", is_flag=True, help="Download Open Images as well as reading local sources.")
@click.option("--mirror", metavar="URL", help="Download from this host instead.")
@click.option("--class-map", type=PATH, metavar="FILE", help="JSON, YAML or TOML that gives labels a class.")
@click.option("--any-scene", is_flag=True, help="Keep photos that their labels do not show to be outdoors.")
@click.option(
    "--n",
    type=click.IntRange(1, 1_000_000),
    default=PAPER_SIZE,
    show_default=True,
    metavar="N",
    help="Photos in all.",
)
@click.option("--seed", type=int, default=0, show_default=True, metavar="S")
@click.option("--depth", default="dpt-hybrid", show_default=True, metavar="MODEL", help=f"none, {MODEL_HELP}")
@click.option("--out", type=PATH, default="data/outdoor", show_default=True, metavar="DIR")
@device_option
@ray_option
def build(depth: str, **options: Any) -> None:
    """Choose outdoor photos, estimate their depth and write a balanced set.

    With no local source, photos come from Open Images' validation and test splits. A stopped build resumes
    when it is run again.

    \b
    Examples:
      rgbd-data outdoor build
      rgbd-data outdoor build --open-images oi/ --images wild/images --labels wild/labels
    """
    from rgbd_data.outdoor.build import build_outdoor

    _print_build(build_outdoor(depth=None if depth == "none" else depth, **options), options["n"])


def _print_build(built: Built, n: int) -> None:
    from rgbd_data.outdoor.balance import TOLERANCE, imbalance
    from rgbd_data.outdoor.provenance import SHEET, UNMAPPED

    root, photos = built.written.dataset.root, built.written.photos
    total = sum(photos.values())
    click.echo(
        f"Wrote {total:,} photos to {root}" + f": all that are usable, of {n:,} asked for" * (total < n)
    )
    for split, boxes in built.boxes.items():
        gap = imbalance(list(boxes.values()))
        verdict = f"; imbalance {gap:.0%}" + ", as there are too few photos to choose from" * (
            gap > TOLERANCE
        )
        click.echo(f"  {split}: {photos.get(split, 0):,} photos; {counts(boxes)}{verdict}")
    for reason, count in built.passed_over.items():
        click.echo(f"Passed over {count:,} {reason}")
    if built.unmapped:
        more = f", and more in {root / UNMAPPED}" * (len(built.unmapped) > _UNMAPPED_SHOWN)
        click.echo(f"Unmapped labels: {counts(dict(built.unmapped.most_common(_UNMAPPED_SHOWN)))}{more}")
    print_skipped(built.written)
    click.echo(f"Look at {root / SHEET}")


@outdoor.command()
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--model", default=DETECTOR, show_default=True, help="A Hugging Face id or a local folder.")
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    default=MIN_SCORE,
    show_default=True,
    help="Lower finds more objects, and more false ones.",
)
@device_option
def prelabel(folder: Path, **options: Any) -> None:
    """Draft a labelme file for each photo that has none.

    Drafts are flagged as model-labelled. No file is overwritten.

    \b
    Example:
      rgbd-data outdoor prelabel photos/
    """
    from rgbd_data.outdoor import annotation

    drafted = annotation.prelabel(folder, **options)
    click.echo(
        f"Drafted {len(drafted.files):,} model-labelled files; boxes: {counts(drafted.boxes) or 'none'}"
    )
    if drafted.already_labelled:
        click.echo(f"Left alone {drafted.already_labelled:,} photos that have labels")
    for file, cause in drafted.skipped:
        click.echo(f"Skipped {file}: {cause}")
    if drafted.skipped and not (drafted.files or drafted.already_labelled):
        raise click.ClickException(f"{folder}: no photo could be labelled")


@outdoor.command()
@click.argument("folder", type=PATH, metavar="DIR")
def annotate(folder: Path) -> None:
    """Open labelme on a folder, with the three classes preset.

    \b
    Example:
      rgbd-data outdoor annotate photos/
    """
    from rgbd_data.outdoor import annotation

    annotation.annotate(folder)


COMMANDS: list[click.Command] = [outdoor]
