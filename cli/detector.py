"""`rgbd-data train-detector`, `detect` and `export onnx`."""

import json
import logging
import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from rgbd_data.cli.loading import load_detector, pose_options
from rgbd_data.cli.options import (
    MODEL_HELP,
    PATH,
    camera_option,
    device_option,
    frame_options,
    input_option,
    size_option,
    threshold_option,
)
from rgbd_data.cli.topics import TopicCommand
from rgbd_data.detector import settings
from rgbd_data.detector.settings import Streams, Training

log = logging.getLogger(__name__)

COUNT, AMOUNT = click.IntRange(min=1), click.FloatRange(min=0, min_open=True)

_TOPICS = {
    "Data and model": ("data", "out", "model", "input", "size", "init", "pretrained"),
    "Length (the first limit that is reached ends the run)": ("minutes", "epochs", "steps", "schedule"),
    "Optimisation": ("batch", "crop", "learning-rate", "augment", "mirror", "seed", "device"),
    "The paper's ablations": ("operator", "rbf", "gamma", "kernel-size", "fusion"),
}


@click.command("train-detector", cls=TopicCommand, topics=_TOPICS)
@click.option(
    "--data",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="A dataset; repeatable.  [default: data/synth, data/outdoor]",
)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="The run's folder.  [default: runs/detector, then runs/detector-2, ...]",
)
@click.option(
    "--model", metavar="paper|TIMM_NAME", help="The paper's model, or a backbone for the default one."
)
@input_option
@click.option("--epochs", type=COUNT, metavar="E", help="Passes over the data.")
@click.option("--steps", type=COUNT, metavar="N", help="Optimiser steps; for comparing runs on any machine.")
@click.option("--minutes", type=AMOUNT, metavar="M", help="A time budget.  [default: 30 on a CPU]")
@size_option
@click.option("--init", metavar="FILE", help="Fine-tune this checkpoint.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True, metavar="S")
@device_option
@click.option("--batch", type=COUNT, metavar="N", help="Batch size, in crops.")
@click.option("--crop", type=click.IntRange(32, 8192), metavar="PIXELS", help="Side of the training crops.")
@click.option("--learning-rate", type=AMOUNT, metavar="RATE", help="The peak learning rate.")
@click.option(
    "--schedule",
    type=click.Choice(list(settings.PAPER_SCHEDULES)),
    help="Use the paper's optimiser and epochs for this set.",
)
@click.option("--augment/--no-augment", default=True, help="Vary scale, colour and depth.  [default: on]")
@click.option(
    "--mirror", is_flag=True, help="Also flip pictures; only if no class is another's mirror image."
)
@click.option(
    "--pretrained/--no-pretrained", default=True, help="Download the backbone's weights.  [default: on]"
)
@click.option(
    "--operator", type=click.Choice(settings.OPERATORS), help="The layer of the colour and depth streams."
)
@click.option(
    "--rbf", type=click.Choice(settings.RBFS), help="The radial basis function that weights by depth."
)
@click.option(
    "--gamma", type=AMOUNT, metavar="G", help=f"How fast that weight decays.  [default: {Streams.gamma}]"
)
@click.option(
    "--kernel-size",
    type=COUNT,
    metavar="F",
    help=f"The streams' kernel size.  [default: {Streams.kernel_size}]",
)
@click.option("--fusion", type=click.Choice(settings.FUSIONS), help="How the two streams are fused.")
def train_command(data: tuple[Path, ...], out: Path | None, **options: Any) -> None:
    """Train a detector, and write best.safetensors.

    A stopped run resumes when the same command is run again.

    \b
    Examples:
      rgbd-data train-detector --data data/synth --minutes 30
      torchrun --nproc-per-node 4 --no-python rgbd-data train-detector
    """
    from rgbd_data.detector.train import train_detector

    chosen = {
        field.name: value for field in fields(Streams) if (value := options.pop(field.name)) is not None
    }
    run = train_detector(data, out, Training(streams=Streams(**chosen) if chosen else None, **options))
    if int(os.environ.get("RANK", 0)):  # under torchrun, the first process speaks for all
        return
    log.info(
        "%d steps in %.1f min, at %.0f crops a second; %.1f%% of that was waiting for data",
        *(run.steps, run.minutes, run.crops_per_second, 100 * run.waiting_share),
    )
    for name, scores in run.scores.items():
        click.echo(f"{name}: COCO AP {100 * scores['map']:.1f}, VOC mAP50 {100 * scores['voc_map50']:.1f}")
    click.echo(f"Wrote {run.weights}, with a score threshold of {run.threshold:.2f}")


@click.command("detect")
@click.argument("source", type=PATH, metavar="RGB|FRAMES")
@click.argument("depth_file", type=PATH, metavar="[DEPTH]", required=False)
@click.option("--weights", type=PATH, metavar="FILE", required=True, help="A checkpoint.")
@frame_options
@click.option("--n", type=click.IntRange(min=1), metavar="N", help="Stop after N frames.")
@click.option("--depth", "depth_model", metavar="MODEL", help=f"Estimate missing depth with {MODEL_HELP}")
@pose_options
@threshold_option
@size_option
@click.option(
    "--out", type=PATH, metavar="DIR", help="For drawn pictures.  [default: runs/detect, then -2, ...]"
)
@click.option("--explain", is_flag=True, help="Also draw the kernels' heat maps and the fusion's features.")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each picture.")
@device_option
def detect_command(
    source: Path,
    depth_file: Path | None,
    weights: Path,
    depth_model: str | None,
    cad: Path | None,
    units: str | None,
    no_pose: bool,
    size: int | None,
    out: Path | None,
    as_json: bool,
    device: str,
    **options: Any,
) -> None:
    """Find objects in a picture, a folder, a dataset or a recording.

    `realsense` reads a camera that is plugged in, and prints a line of JSON for each frame. With metric depth
    and intrinsics, each object also gets its position and, where its mesh fits, its pose.

    \b
    Example:
      rgbd-data detect --weights runs/detector/best.safetensors rgb.png depth.png --camera camera.json
    """
    if depth_file and depth_model:
        raise click.UsageError("give a DEPTH picture or --depth MODEL, not both")

    from rgbd_data.captures.reader import is_live
    from rgbd_data.depth import DepthEstimator
    from rgbd_data.detector.detect_files import detect_files
    from rgbd_data.detector.training.run_folder import numbered

    detector = load_detector(weights, device, size, cad, units, no_pose)
    if not (out or (is_live(source) and not options["explain"])):  # a camera would fill the disk
        out = next(folder for folder in numbered(Path("runs", "detect")) if not folder.exists())
    options["estimator"] = depth_model and DepthEstimator(depth_model, device)
    for frame, found in detect_files(detector, source, depth_file, out=out, **options):
        if as_json or is_live(source):
            click.echo(
                json.dumps({"file": str(frame.path), "name": frame.name, "detections": found.records()})
            )
        else:
            click.echo("\n".join([f"{frame.place}: {len(found)} found", *map(_line, found.records())]))
    if out:
        log.info("Drawn pictures are in %s", out)


def _line(record: dict[str, Any]) -> str:
    line = f"  {record['label']}  {record['score']:.2f}  box {record['box_xyxy']}"
    if record["distance_mm"]:
        line += f"  {record['distance_mm']} mm away, at {record['position_mm']}"
    return line + (f"  fit {record['fit']:.2f}, pick {record['pick_rank']}" if record["R"] else "")


@click.command("onnx")
@click.argument("weights", type=PATH)
@click.option("--out", type=PATH, metavar="FILE", help="A file, or a folder.  [default: WEIGHTS, with .onnx]")
@click.option("--size", metavar="WxH", help="The size of the frames.  [default: the camera's, else 640x480]")
@camera_option
@threshold_option
def onnx_command(
    weights: Path, out: Path | None, size: str | None, camera: Path | None, threshold: float | None
) -> None:
    """Write a checkpoint as one ONNX file, with scaling and suppression inside.

    \b
    Example:
      rgbd-data export onnx runs/detector/best.safetensors --camera camera.json
    """
    if not (sides := re.fullmatch(r"([1-9]\d{0,3})(?:[xX]([1-9]\d{0,3}))?", size or "640x480")):
        raise click.UsageError("--size must be a width and a height, such as 640x480")

    from rgbd_data.camera import read_camera
    from rgbd_data.detector.export import export_onnx

    out = out or weights.parent
    out = out if out.suffix.lower() == ".onnx" else out / f"{weights.stem}.onnx"
    frame = int(sides[1]), int(sides[2] or sides[1])
    export_onnx(weights, out, read_camera(camera, frame if size else None) if camera else frame, threshold)
    click.echo(f"Wrote {out}")


COMMANDS: list[click.Command] = [train_command, detect_command]
