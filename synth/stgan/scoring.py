"""Scoring ST-GAN: how well its parts lie before they are settled."""

import math
import statistics
from typing import NamedTuple

from rgbd_data.synth.backgrounds.settling import footing
from rgbd_data.synth.stgan.compositor import Compositor
from rgbd_data.synth.stgan.examples import SceneStream


class PlacementScore(NamedTuple):
    missed: float  # the share of parts whose footprint is not wholly on one support
    tilt_degrees: float  # the median angle between a part's up and the scene's


def score(compositor: Compositor | None, scenes: SceneStream, count: int) -> PlacementScore:
    """Score `count` scenes. With no compositor, this scores the projector's own poses."""
    missed, tilts = [], []
    for _ in range(count):
        scene = compositor.correct([scenes.draw()])[0] if compositor else scenes.draw()
        background = scene.background
        for projection in scene.projections:
            missed.append(
                footing(background, projection.rest_to_camera, projection.stable_pose.box_mm) is None
            )
            tilts.append(
                math.degrees(math.acos(min(projection.rest_to_camera.rotation[:, 2] @ background.up, 1)))
            )
    return PlacementScore(statistics.fmean(missed), statistics.median(tilts))
