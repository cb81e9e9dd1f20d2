"""`rgbd-data evaluate`."""

import json
from pathlib import Path

import click

from rgbd_data.cli.loading import load_detector, pose_options
from rgbd_data.cli.options import PATH, device_option, input_option, size_option
from rgbd_data.detector import settings
from rgbd_data.detector.settings import Input


@click.command("evaluate")
@click.option("--weights", type=PATH, metavar="FILE", help="A checkpoint.")
@click.option(
    "--detections", type=PATH, metavar="FILE", help="Any detector's COCO results, in place of --weights."
)
@click.option("--data", type=PATH, metavar="DIR", default=settings.DEFAULT_DATA[0], show_default=True)
@click.option("--split", metavar="NAME", help="The split to score.  [default: test, else val]")
@input_option
@pose_options
@size_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with scores from 0 to 1.")
@click.option(
    "--plot", type=PATH, metavar="FILE", help="Draw the precision-recall curves: .png, .svg or .pdf."
)
@click.option("--bop-csv", type=PATH, metavar="FILE", help="Write the poses as BOP's results file.")
@device_option
def evaluate_command(
    weights: Path | None,
    detections: Path | None,
    data: Path,
    split: str | None,
    input: Input,
    cad: Path | None,
    units: str | None,
    no_pose: bool,
    size: int | None,
    as_json: bool,
    plot: Path | None,
    bop_csv: Path | None,
    device: str,
) -> None:
    """Score a detector: AP of boxes and masks, and ADD(-S) and BOP's average recall of poses.

    \b
    Example:
      rgbd-data evaluate --weights runs/detector/best.safetensors --data data/synth --plot pr.png
    """
    if (weights is None) == (detections is None):
        raise click.UsageError("give either --weights or --detections")
    if detections and (cad or no_pose):
        raise click.UsageError("--cad and --no-pose need --weights")
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("--plot must name a .png, .svg or .pdf file")

    from rgbd_data.detector.evaluate import evaluate, evaluate_results

    if weights:
        detector = load_detector(weights, device, size, cad, units, no_pose)
        scores = evaluate(detector, data, split, input, bop_csv=bop_csv)
    elif detections:
        scores = evaluate_results(detections, data, split, bop_csv=bop_csv)
    click.echo(json.dumps(scores.as_dict(), indent=1) if as_json else scores.table())
    if plot:
        from rgbd_data.detector.metrics.plots import plot_precision_recall

        plot_precision_recall(scores, plot)


COMMANDS: list[click.Command] = [evaluate_command]
