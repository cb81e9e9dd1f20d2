"""Options that several commands share."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)
MODEL_HELP = "dpt-hybrid, depth-anything-v2, a Hugging Face id or a local folder."
device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
ray_option = click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster: HOST:PORT, or auto.")
input_option = click.option(
    "--input",
    type=click.Choice(["rgbd", "rgb"]),
    default="rgbd",
    show_default=True,
    help="rgb: ignore the depth.",
)
size_option = click.option(
    "--size", type=click.IntRange(32, 8192), metavar="S", help="Scale each picture's longer side to S pixels."
)


def _class_names(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> list[str] | None:
    rows = csv.reader((line for value in values for line in value.splitlines()), skipinitialspace=True)
    names = [name.strip() for row in rows for name in row if name.strip()]
    if values and not names:
        raise click.BadParameter("name at least one class")
    return names or None


classes_option = click.option(
    "--classes",
    multiple=True,
    callback=_class_names,
    metavar="A,B",
    help='Keep only these classes, in this order. Put a name with a comma in "quotes".',
)


def beside(dataset: Path, ending: str) -> Path:
    """`data/synth-yolo` for `data/synth`."""
    named = dataset if dataset.name not in ("", "..") else dataset.resolve()
    return named.parent / f"{named.name}-{ending}"


threshold_option = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    metavar="T",
    help="Lowest score kept.  [default: the checkpoint's]",
)

camera_option = click.option(
    "--camera", type=PATH, metavar="FILE", help="A calibration, as the camera's own tools save it."
)
_FRAME_OPTIONS = (
    camera_option,
    click.option(
        "--depth-scale",
        type=click.FloatRange(min=0, min_open=True),
        metavar="S",
        help="Millimetres in one unit of depth.  [default: what the frames' files say, or 1]",
    ),
    click.option(
        "--depth-kind",
        type=click.Choice(["metric", "relative"]),
        default="metric",
        show_default=True,
        help="relative: the depth pictures hold inverse depth of any scale.",
    ),
    click.option("--aligned", is_flag=True, help="Depth is aligned with colour: do not test or register it."),
    click.option("--every", type=click.IntRange(min=1), default=1, metavar="N", help="Take every Nth frame."),
    click.option(
        "--topics",
        callback=lambda context, option, value: tuple(map(str.strip, value.split(","))) if value else (),
        metavar="COLOUR,DEPTH",
        help="A recording's two image topics.  [default: found by name]",
    ),
)


def frame_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options of every command that reads frames."""
    for option in reversed(_FRAME_OPTIONS):
        command = option(command)
    return command
