"""`--placement stgan`: a network chooses where each part goes, and the part then settles there."""

from collections.abc import Sequence
from pathlib import Path

from rgbd_data.synth.placement.placer import Composition
from rgbd_data.synth.placement.surface import SurfacePlacer
from rgbd_data.synth.projector import ProjectedScene
from rgbd_data.synth.settings import Settings
from rgbd_data.synth.stgan.compositor import Compositor


class StganPlacer:
    def __init__(self, settings: Settings, weights: Path) -> None:
        self._compositor, self._settle = Compositor.load(weights), SurfacePlacer(settings)

    def __call__(self, scenes: Sequence[ProjectedScene]) -> list[Composition]:
        return self._settle(self._compositor.correct(scenes))
