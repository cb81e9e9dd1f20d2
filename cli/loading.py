"""The options with which `detect` and `evaluate` load a detector."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rgbd_data.cli.options import PATH

if TYPE_CHECKING:
    from rgbd_data.detector.detect import Detector

log = logging.getLogger(__name__)
_POSE_OPTIONS = (
    click.option(
        "--cad", type=PATH, metavar="DIR", help="CAD files to fit.  [default: the meshes beside --weights]"
    ),
    click.option("--units", metavar="U", help="The unit of those CAD files that declare none."),
    click.option("--no-pose", is_flag=True, help="Fit no meshes: give the network's own answer."),
)


def pose_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_POSE_OPTIONS):
        command = option(command)
    return command


def load_detector(
    weights: Path, device: str, size: int | None, cad: Path | None, units: str | None, no_pose: bool
) -> Detector:
    if cad and no_pose:
        raise click.UsageError("give --cad or --no-pose, not both")
    if units and not cad:
        raise click.UsageError("--units needs --cad")

    from rgbd_data.detector.detect import Detector
    from rgbd_data.detector.pose.meshes import cad_meshes, meshes_file

    if not cad:
        detector = Detector.load(weights, device, size, () if no_pose else None)
        if not (no_pose or detector.fitter) and detector.config.masks and detector.config.depth == "metric":
            log.info(
                "No poses: there is no %s. Copy it with the weights, or give --cad.", meshes_file(weights)
            )
        return detector

    from rgbd_data.synth.cad import load_parts

    return Detector.load(weights, device, size, cad_meshes(load_parts(cad, units)))
