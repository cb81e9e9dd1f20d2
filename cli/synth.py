"""`synth` and `train-compositor`."""

from collections.abc import Callable
from typing import Any

import click

from rgbd_data.cli.options import PATH, ray_option
from rgbd_data.cli.topics import TopicCommand
from rgbd_data.errors import InputError
from rgbd_data.synth.settings import CHOICES, Settings, parse_option

_CAD = click.option(
    "--cad",
    type=PATH,
    required=True,
    metavar="DIR",
    help="A folder of CAD files, or one file. Each sub-folder is a class.",
)


def _setting(name: str, metavar: str, help: str, default: str | None = None) -> Callable[[Any], Any]:
    """An option that `Settings` parses. It stays unset unless given, to leave room for --config."""

    def check(context: click.Context, option: click.Parameter, value: str | None) -> Any:
        try:
            return None if value is None else parse_option(option.name or "", value)
        except InputError as error:
            raise click.UsageError(str(error), context) from error

    usual = default or getattr(Settings, name.replace("-", "_"), None)
    usual = ":".join(map(str, usual)) if isinstance(usual, tuple) else usual
    help += "" if usual is None else f"  [default: {usual}]"
    kind = click.Choice(CHOICES[name]) if name in CHOICES else None
    return click.option(f"--{name}", type=kind, metavar=metavar or None, callback=check, help=help)


_UNITS = _setting("units", "UNIT", "Unit of the files that declare none: mm, cm, m, inch.", "guessed")
_BACKGROUNDS = _setting(
    "backgrounds",
    "FRAMES",
    "A folder, dataset or recording, with or without depth, that shows none of the parts.",
    "procedural scenes",
)


_TOPICS = {
    "Input and output": ("cad", "units", "n", "out", "seed", "recipe", "config"),
    "Camera": ("camera", "size", "distance", "elevation", "jitter"),
    "Scene": ("backgrounds", "background-depth", "bin", "distractors", "objects", "placement", "compositor"),
    "Poses (angles in degrees; a range may be one number)": (
        "azimuth",
        "x",
        "y",
        "z",
        "roll",
        "pitch",
        "yaw",
    ),
    "Depth": ("depth", "sensor"),
    "Hardware": ("renderer", "device", "workers", "ray"),
}


@click.command(cls=TopicCommand, topics=_TOPICS)
@_CAD
@click.option(
    "--n",
    type=click.IntRange(min=1),
    default=16000,
    show_default=True,
    metavar="N",
    help="Samples in the set.",
)
@click.option(
    "--out", type=PATH, default="data/synth", show_default=True, metavar="DIR", help="The dataset to write."
)
@_setting("seed", "S", "The same seed gives the same bytes.")
@_UNITS
@_setting("size", "S|WxH", "Picture size.", "the camera's, or 416")
@_setting("camera", "FILE", "A calibration, as the camera's own tools save it.", "55 degrees wide")
@_BACKGROUNDS
@_setting("background-depth", "MODEL", "Depth model for plain photos.", "that of --depth, or dpt-hybrid")
@_setting(
    "bin",
    "LxWxH|FILE",
    "Put the parts in this bin, under a fixed camera: its inner size in mm, or its CAD file. "
    "Makes heap the default placement.",
)
@_setting("distractors", "DIR", "CAD files that lie among the parts with no label, and must not be reported.")
@_setting("objects", "MIN:MAX", "Labelled parts in a picture.")
@_setting(
    "distance",
    "MIN:MAX",
    "How far the parts are from the camera, in mm. With --bin, how far the middle of its floor is.",
    "chosen for each class from its size",
)
@_setting("azimuth", "MIN:MAX", "A part's rotation about its up axis.")
@_setting(
    "elevation", "MIN:MAX", "The camera's angle above the table, in degrees.", "25:85, or that of the frames"
)
@_setting(
    "jitter",
    "DEGREES",
    "Fix the camera, to within this turn about each axis. RGB-D backgrounds then keep their view and scale.",
    "1 with --bin, and for a heap on frames",
)
@_setting("x", "MIN:MAX", "A part's place across the picture, from 0 to 1.")
@_setting("y", "MIN:MAX", "A part's place down the picture, from 0 to 1.")
@_setting("z", "MIN:MAX", "A floating part's gap to the background, in part sizes.")
@_setting("roll", "MIN:MAX", "Rotation about the line of sight. Only floating parts keep it.")
@_setting("pitch", "MIN:MAX", "Rotation about the camera's x axis. Only floating parts keep it.")
@_setting("yaw", "MIN:MAX", "Rotation about the camera's y axis. Only floating parts keep it.")
@_setting(
    "placement",
    "",
    "stgan: a network chooses where each part rests. surface: a random spot on a level surface. "
    "heap: piled in a bin. random: floating, turned any way.",
)
@_setting("compositor", "FILE", "ST-GAN weights from train-compositor.", "the shipped ones")
@_setting(
    "depth",
    "render|MODEL",
    "render: exact depth in mm. Or estimate it from each picture, with dpt-hybrid, depth-anything-v2, "
    "a Hugging Face id or a folder.",
)
@_setting(
    "sensor", "", "Store depth with this camera's noise. train-detector adds its own, so it needs none."
)
@_setting("renderer", "", "native needs no OpenGL. pyrender is a slower reference, for tests.")
@_setting("recipe", "", "paper: the paper's settings, which are ST-GAN and DPT-hybrid depth.", "default")
@click.option(
    "--config",
    type=PATH,
    metavar="FILE",
    help="Read settings from TOML, YAML or JSON. Options win over the file.",
)
@click.option(
    "--device",
    default="auto",
    show_default=True,
    metavar="D",
    help="auto, cpu, cuda for all GPUs, or cuda:N.",
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Worker processes.  [default: up to one a core]",
)
@ray_option
def synth(**options: Any) -> None:
    """Generate a labelled RGB-D set from CAD files.

    The same command resumes a stopped run, and a larger --n extends a set.

    \b
    Examples:
      rgbd-data synth --cad models/ --n 16000
      rgbd-data synth --cad parts/ --camera camera.json --distance 400:900 --backgrounds frames/
      rgbd-data synth --cad parts/ --camera camera.json --bin 400x300x150 --distance 600
    """
    from rgbd_data.synth import generate
    from rgbd_data.synth.cad import parts_table

    try:
        summary = generate(**options, on_parts=lambda parts: click.echo(parts_table(parts) + "\n"))
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command resumes.", err=True)
        raise SystemExit(130) from None
    rate = f"{summary.made:,} made in {summary.seconds:.1f} s, {summary.made / summary.seconds:.1f} a second"
    work = rate if summary.made else "all were there"
    click.echo(f"{summary.samples:,} samples in {summary.dataset.root} ({work})")
    width = max(map(len, summary.boxes))
    for name, count in summary.boxes.items():
        click.echo(f"  {name:{width}}  {count:>9,} boxes")
    click.echo(f"Look at {summary.contact_sheet}")


@click.command("train-compositor")
@_CAD
@_BACKGROUNDS
@_UNITS
@click.option("--out", type=PATH, default="compositor.safetensors", show_default=True, metavar="FILE")
@click.option(
    "--stages", type=int, metavar="N", help="Warp networks, applied one after another.  [default: 2]"
)
@click.option(
    "--steps",
    type=click.IntRange(min=0),
    metavar="N",
    help="Pretraining steps for each stage.  [default: 5000]",
)
@click.option(
    "--adversarial-steps",
    type=click.IntRange(min=0),
    metavar="N",
    help="WGAN-GP steps for each stage.  [default: 1500]",
)
@click.option(
    "--test-scenes",
    type=click.IntRange(min=1),
    metavar="N",
    help="Unseen scenes to score on.  [default: 1000]",
)
@_setting("seed", "S", "Seed of the weights and the scenes.")
def train_compositor(**options: Any) -> None:
    """Train the ST-GAN that places parts, for synth --compositor.

    \b
    Example:
      rgbd-data train-compositor --cad parts/ --backgrounds frames/ --out mine.safetensors
    """
    from rgbd_data.synth import train_compositor

    scores = train_compositor(**{name: value for name, value in options.items() if value is not None})
    click.echo(f"{'Before settling':16}{'misses a support':>18}{'median tilt':>14}")
    for name, score in scores.items():
        click.echo(f"{name:16}{score.missed:>18.1%}{score.tilt_degrees:>10.1f} deg")
    click.echo(f"Weights: {options['out']}")


COMMANDS = [synth, train_compositor]
