"""The generator's stages, in order. Sample i depends on the job and on i, and on nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

import numba
import numpy as np

from rgbd_data.depth import DepthEstimator
from rgbd_data.depth.sensor import Surfaces, add_sensor_noise
from rgbd_data.images import quantise_relative
from rgbd_data.sample import DepthKind, Instance
from rgbd_data.synth.assets.build import build_assets
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.assets.parts import PartAsset
from rgbd_data.synth.backgrounds.background import Backgrounds
from rgbd_data.synth.backgrounds.bin_scenes import BinBackgrounds
from rgbd_data.synth.backgrounds.captured import CapturedBackgrounds
from rgbd_data.synth.backgrounds.procedural import ProceduralBackgrounds
from rgbd_data.synth.framing import Framing
from rgbd_data.synth.job import Job
from rgbd_data.synth.labels import read_labels
from rgbd_data.synth.placement.floating import FloatingPlacer
from rgbd_data.synth.placement.heap import HeapPlacer
from rgbd_data.synth.placement.placer import Composition, Placer
from rgbd_data.synth.placement.stgan import StganPlacer
from rgbd_data.synth.placement.surface import SurfacePlacer
from rgbd_data.synth.projector import project_scene
from rgbd_data.synth.render.choice import make_renderer
from rgbd_data.synth.scene import Rendering
from rgbd_data.synth.settings import Settings

SPLITS = ("train", "val")
_VAL_EVERY = 10
_BLOCK_PIXELS = 16 * 416 * 416
_BACKGROUND_TRIES = 8
_STEP_BACK = 1.12
_SENSOR_WORKS_AT_MM = 1000


@dataclass(frozen=True)
class GeneratedSample:
    index: int
    rgb: np.ndarray
    depth: np.ndarray  # uint16, as stored
    depth_kind: DepthKind
    instances: list[Instance]
    procedural: bool  # its background is


def split_of(index: int) -> tuple[str, int]:
    """A sample's split, and its index within that split."""
    earlier, place = divmod(index, _VAL_EVERY)
    return ("val", earlier) if place == _VAL_EVERY - 1 else ("train", index - earlier)


def block_size(job: Job) -> int:
    """Samples are made in fixed blocks, so that the networks always see the same batches."""
    if job.depth_model and job.model_device == "cpu":
        return 2
    return min(max(_BLOCK_PIXELS // (job.camera.width * job.camera.height), 1), 16)


def background_sources(
    job: Job, library: Library, bin_asset: PartAsset | None = None
) -> dict[str, Backgrounds]:
    """Each split's backgrounds. `val` gets the last tenth by name, as neighbours often show one place."""
    settings = job.settings
    if job.bin:
        return dict.fromkeys(SPLITS, BinBackgrounds(library, job.camera, settings, job.bin, bin_asset))
    procedural = ProceduralBackgrounds(library, job.camera, settings)
    cut = max(len(job.backgrounds) * (_VAL_EVERY - 1) // _VAL_EVERY, 1)
    return {
        split: CapturedBackgrounds(pictures, job.camera, settings) if pictures else procedural
        for split, pictures in zip(SPLITS, (job.backgrounds[:cut], job.backgrounds[cut:]), strict=True)
    }


def _placer(job: Job) -> Placer:
    if job.compositor:
        return StganPlacer(job.settings, job.compositor)
    placers: dict[str, Callable[[Settings], Placer]] = {
        "surface": SurfacePlacer,
        "heap": HeapPlacer,
        "random": FloatingPlacer,
    }
    return placers[job.settings.placement](job.settings)


def _worth_retrying(composition: Composition, wanted: int) -> bool:
    """The user's own cell has no more room from farther away, so there one part is enough."""
    return len(composition.parts) < (min(wanted, 1) if composition.background.true_distance_mm else wanted)


class SampleGenerator:
    def __init__(self, job: Job) -> None:
        self.job = job
        bin_file = [job.bin.part] if job.bin and job.bin.part else []
        library, assets = build_assets([*job.parts, *job.distractors, *bin_file])
        self._backgrounds = background_sources(job, library, assets.pop() if bin_file else None)
        self._framing = Framing(assets[: len(job.parts)], job.camera, job.settings)
        self._distractors = assets[len(job.parts) :]
        self._renderer = make_renderer(job.settings.renderer, job.device, library, job.camera)
        self._estimate = job.depth_model and DepthEstimator(job.depth_model, job.model_device)
        self._placer = _placer(job)

    def make(self, block: range) -> Iterator[GeneratedSample]:
        """Compose, render, take depth, label. The networks see the block as one batch."""
        compositions = self.compose(block)
        renderings = self._renderer.render_all([composition.scene() for composition in compositions])
        estimates = None
        if self._estimate:
            batch = list(renderings)
            renderings, estimates = iter(batch), iter(self._estimate([rendering.rgb for rendering in batch]))
        for index, composition, rendering in zip(block, compositions, renderings, strict=True):
            depth = next(estimates) if estimates else self._depth(index, composition, rendering)
            kind: DepthKind = "metric" if composition.background.metric and not estimates else "relative"
            instances = read_labels(rendering, composition, self.job.camera)
            procedural = composition.background.cut_backdrop is None
            yield GeneratedSample(index, rendering.rgb, depth, kind, instances, procedural)

    def compose(self, block: range) -> list[Composition]:
        """Frame, draw a background, project, place. Parts that find no room try again, from farther away."""
        settings = self.job.settings
        rngs = {index: Random(f"{settings.seed} {index}") for index in block}
        pending = {index: self._framing.draw(rngs[index], split_of(index)[1]) for index in block}
        best: dict[int, Composition] = {}
        for attempt in range(_BACKGROUND_TRIES):
            scenes = []
            for index, (assets, distance_mm) in pending.items():
                background = self._backgrounds[split_of(index)[0]].draw(rngs[index])
                distance_mm = min(distance_mm * _STEP_BACK**attempt, self._framing.farthest_mm)
                distance_mm = background.true_distance_mm or distance_mm
                distractors = self._framing.distractors(
                    rngs[index], self._distractors, len(assets), distance_mm
                )
                scenes.append(
                    project_scene(rngs[index], assets, background, distance_mm, settings, distractors)
                )
            for index, composition in zip(pending, self._placer(scenes), strict=True):
                best[index] = max(best.get(index, composition), composition, key=lambda c: len(c.parts))
            pending = {
                index: shot for index, shot in pending.items() if _worth_retrying(best[index], len(shot[0]))
            }
        return list(best.values())

    def _depth(self, index: int, composition: Composition, rendering: Rendering) -> np.ndarray:
        settings = self.job.settings
        if not composition.background.metric:
            return quantise_relative(rendering.inverse_depth)
        depth_mm = _whole_millimetres(rendering.inverse_depth)
        if settings.sensor != "none":
            rng = np.random.default_rng(Random(f"{settings.seed} {index} sensor").getrandbits(64))
            scale = 1 if settings.distance else composition.background.scale / _SENSOR_WORKS_AT_MM
            # The last material is that of a captured background, whose instance id is -1.
            surfaces = Surfaces(rendering.rgb, rendering.instance_id, [*composition.materials(), None])
            depth_mm = add_sensor_noise(depth_mm, self.job.camera.fx, settings.sensor, rng, scale, surfaces)
        return depth_mm


@numba.vectorize(["uint16(float32)"], cache=True)
def _whole_millimetres(inverse_depth: float) -> int:
    z = 1 / max(inverse_depth, 1e-6) + 0.5
    return int(z) if z < 65536 else 0
