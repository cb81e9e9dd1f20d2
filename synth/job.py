"""A job: checked settings with their inputs loaded. It is all that a worker needs to make any sample."""

import dataclasses
import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2

from rgbd_data import __version__
from rgbd_data.camera import Camera, read_calibration
from rgbd_data.camera.files import colour_camera
from rgbd_data.depth.estimator import locate_model
from rgbd_data.errors import InputError
from rgbd_data.runtime.cluster import Cluster
from rgbd_data.runtime.devices import torch_device, visible_gpus
from rgbd_data.runtime.files import file_hash
from rgbd_data.runtime.pretrained import model_digest
from rgbd_data.synth import cell
from rgbd_data.synth.assets.bins import Bin
from rgbd_data.synth.backgrounds.cache import CachedBackground, prepare_backgrounds, with_supports
from rgbd_data.synth.cad import Part
from rgbd_data.synth.devices import choose_device
from rgbd_data.synth.framing import fits_picture
from rgbd_data.synth.settings import MAX_SIDE_PX, Settings
from rgbd_data.synth.stgan.weights import SHIPPED_WEIGHTS, read_description

log = logging.getLogger(__name__)
_DEFAULT_SIZE = (416, 416)
_DEFAULT_FIELD_OF_VIEW = 55
_TOO_SMALL_PX = 12
_LIBRARIES = ("numba", "numpy", "torch", "transformers", "trimesh")


@dataclass(frozen=True)
class Job:
    settings: Settings
    camera: Camera
    parts: list[Part]
    backgrounds: list[CachedBackground]  # none means procedural
    compositor: Path | None
    depth_model: Path | None
    device: str  # of the renderer
    model_device: str  # of the depth model; `cpu` if there is none
    bin: Bin | None = None
    distractors: Sequence[Part] = ()

    @property
    def classes(self) -> list[str]:
        return sorted({part.label for part in self.parts})

    @property
    def uses_gpu(self) -> bool:
        return {self.device, self.model_device} != {"cpu"}

    def on_each_gpu(self) -> list[Job]:
        """Where the device is `cuda`, a copy for each visible GPU; else the job as it is."""
        if "cuda" not in (self.device, self.model_device):
            return [self]
        return [
            dataclasses.replace(
                self,
                device=self.device.replace("cuda", gpu),
                model_device=self.model_device.replace("cuda", gpu),
            )
            for gpu in visible_gpus()
        ] or [self]

    def files(self) -> list[Path]:
        """The files that a worker reads."""
        models = [self.compositor, self.depth_model]
        return [*filter(None, models), *(picture.path for picture in self.backgrounds)]

    def recipe(self) -> dict[str, Any]:
        """Everything that determines the set's bytes. Input files are named by their hashes."""
        backgrounds = "".join(picture.digest for picture in self.backgrounds)
        settings = dataclasses.asdict(self.settings) | {
            "size": (self.camera.width, self.camera.height),
            "camera": dataclasses.asdict(self.camera),
            "backgrounds": hashlib.sha256(backgrounds.encode()).hexdigest() if backgrounds else None,
            "bin": self.bin.part.digest if self.bin and self.bin.part else self.settings.bin,
            "distractors": [part.digest for part in self.distractors] or None,
            "compositor": self.compositor and file_hash(self.compositor),
            "depth": model_digest(self.depth_model) if self.depth_model else "render",
            "device": self.device,
        }
        del settings["background_depth"]  # part of each photo's digest
        return {
            "command": "synth",
            "version": __version__,
            "settings": settings,
            "cad": {part.model: part.digest for part in self.parts},
            "libraries": {name: version(name) for name in _LIBRARIES} | {"opencv": cv2.__version__},
        }


def prepare_job(
    parts: list[Part], settings: Settings, device: str = "auto", cluster: Cluster | None = None
) -> Job:
    """Check and load all else that the settings name, so that a fault shows before any sample is made."""
    camera = _camera(settings)
    depth_model = None if settings.depth == "render" else locate_model(settings.depth).absolute()
    compositor = (
        (settings.compositor or SHIPPED_WEIGHTS).absolute() if settings.placement == "stgan" else None
    )
    if compositor:
        read_description(compositor)
    distractors = cell.load_distractors(settings, parts)
    if bin := cell.load_bin(settings):
        settings = dataclasses.replace(settings, distance=cell.bin_distance(bin, camera, settings))
        parts, distractors = cell.fitting_bin(parts, bin), cell.fitting_bin(distractors, bin)
    devices = _devices(device, settings, cluster)
    pictures = _backgrounds(settings, camera, "auto" if cluster else device)
    if frames := [picture for picture in pictures if picture.own_scale]:
        camera = cell.frames_camera(frames, camera, settings)
        settings = dataclasses.replace(settings, distance=cell.frames_distance(frames, settings))
    parts, distractors = _fitting(parts, camera, settings), _fitting(distractors, camera, settings)
    return Job(settings, camera, parts, pictures, compositor, depth_model, *devices, bin, distractors)


def _backgrounds(settings: Settings, camera: Camera, device: str) -> list[CachedBackground]:
    if not (folder := settings.backgrounds):
        return []
    prepare = partial(prepare_backgrounds, folder, camera, settings.background_depth, device)
    pictures = prepare(settings.frames_keep_scale, settings.camera)
    if settings.jitter is None and cell.are_of_many_places(pictures):
        log.info("%s: shows more than one place, so its frames are cropped and scaled.", folder)
        pictures = prepare(False)
    if photo := next((picture for picture in pictures if not picture.metric), None):
        for option, given in {
            "sensor": settings.sensor != "none",
            "jitter": settings.jitter is not None,
        }.items():
            if given:
                raise InputError(
                    f"{photo.source}: a photo has no metric depth for --{option} to act on; drop one of them"
                )
    if settings.placement != "random":
        pictures = with_supports(pictures, folder)
    if len(pictures) == 1:
        log.warning("With one background, and none shared between splits, val gets procedural scenes.")
    return pictures


def _devices(wanted: str, settings: Settings, cluster: Cluster | None) -> tuple[str, str]:
    """The renderer's device and the depth model's."""
    choose = partial(choose_device, wanted, settings.renderer)
    if cluster and cluster.device(wanted) == "cpu":
        return choose_device("cpu", settings.renderer), "cpu"
    renderer = cluster.on_a_gpu(choose) if cluster else choose()
    return renderer, "cpu" if settings.depth == "render" else "cuda" if cluster else torch_device(wanted)


def _camera(settings: Settings) -> Camera:
    if settings.camera is None:
        return Camera.from_field_of_view(_DEFAULT_FIELD_OF_VIEW, *settings.size or _DEFAULT_SIZE)
    calibration = read_calibration(settings.camera)
    stated = calibration.colour[0]
    if stated.width and len(calibration.colour) == 1:
        camera = stated.fitted(*settings.size) if settings.size else stated
    elif not (camera := colour_camera(calibration, settings.size, settings.camera)).width:
        raise InputError(f"{settings.camera}: states no picture size; give the camera's as --size WxH")
    camera = camera.undistorted()
    if not 32 <= min(camera.width, camera.height) <= max(camera.width, camera.height) <= MAX_SIDE_PX:
        raise InputError(f"{settings.camera}: each side must be 32 to {MAX_SIDE_PX} pixels; give a --size")
    degrees = 2 * math.degrees(math.atan(max(camera.width / camera.fx, camera.height / camera.fy) / 2))
    if not 1 <= degrees <= 140:
        raise InputError(
            f"{settings.camera}: sees {degrees:.1f} degrees, not 1 to 140; are fx and fy in pixels?"
        )
    return camera


def _fitting(parts: list[Part], camera: Camera, settings: Settings) -> list[Part]:
    """The parts that the picture can hold. Says which it cannot, and which come out too small to learn."""
    fitting, too_large = [], []
    for part in parts:
        size_mm = float(part.extents_mm.max())
        if not fits_picture(size_mm, camera, settings.distance):
            too_large.append(f"{part.model} ({size_mm:,.0f} mm)")
            continue
        fitting.append(part)
        if settings.distance:
            near_px, far_px = (size_mm * camera.fx / distance for distance in settings.distance)
            if far_px < _TOO_SMALL_PX:
                log.warning(
                    "%s comes out under %d px: %.0f px long at the nearest --distance, %.0f at the farthest",
                    *(part.model, _TOO_SMALL_PX, near_px, far_px),
                )
    if too_large:
        reach = "at that --distance" if settings.distance else "within the range of 16-bit depth"
        message = f"Too large for the picture {reach}: {', '.join(too_large)}."
        if not fitting or not settings.distance:
            raise InputError(f"{message} Set the true size with --units or in parts.toml.")
        log.warning("%s Left out.", message)
    return fitting
