"""Loading and checking the user's own cell: its bin, its frames and its distractors."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.synth.assets.bins import Bin
from rgbd_data.synth.backgrounds.bin_scenes import OVERHEAD, framing_distance
from rgbd_data.synth.backgrounds.cache import CachedBackground
from rgbd_data.synth.cad import Part, load_parts
from rgbd_data.synth.settings import MAX_DISTANCE_MM, Range, Settings

log = logging.getLogger(__name__)
_DISTANCE_SLACK = 1.1  # `--distance` may have been measured to the parts, and not to the floor
_ONE_PLACE = 1.5  # the most that the distances of its floors differ by
_SAME_VIEW = 0.05  # of the focal length


def load_bin(settings: Settings) -> Bin | None:
    if not isinstance(settings.bin, Path):
        return settings.bin and Bin.of_size(*settings.bin)
    bin = Bin.from_file(settings.bin, settings.units)
    log.info("%s: a floor of %.0f x %.0f mm, with walls %.0f mm high.", settings.bin, *bin.inner_mm)
    return bin


def bin_distance(bin: Bin, camera: Camera, settings: Settings) -> Range:
    """From the camera to the middle of the bin's floor, in mm."""
    elevation = settings.elevation or OVERHEAD
    least_mm = bin.bounds_mm[1, 2] / math.sin(math.radians(elevation[0]))
    framed_mm = math.ceil(max(framing_distance(bin, camera, elevation), _DISTANCE_SLACK * least_mm))
    near, far = settings.distance or (framed_mm, framed_mm)
    if near <= least_mm:
        raise InputError(
            f"--distance {near:g}: the camera would be lower than the bin's rim; "
            f"measure to the bin's floor, which at this --elevation is over {least_mm:,.0f} mm away"
        )
    if far > MAX_DISTANCE_MM:
        raise InputError(f"--bin: is seen whole only from {far:,.0f} mm, which is too far; give a --distance")
    return near, far


def fitting_bin(parts: list[Part], bin: Bin) -> list[Part]:
    """The parts that are not plainly too large for the bin's floor. Says which are."""
    length, width, _ = bin.inner_mm
    fitting, too_large = [], []
    for part in parts:
        _, middle, longest = np.sort(part.extents_mm)
        if longest <= math.hypot(length, width) and middle <= min(length, width):
            fitting.append(part)
        else:
            too_large.append(f"{part.model} ({longest:,.0f} x {middle:,.0f} mm)")
    if too_large:
        message = f"Too large for the bin's floor of {length:,.0f} x {width:,.0f} mm: {', '.join(too_large)}."
        if not fitting:
            raise InputError(f"{message} Check --bin, and set the true sizes with --units or in parts.toml.")
        log.warning("%s Left out.", message)
    return fitting


def are_of_many_places(pictures: Sequence[CachedBackground]) -> bool:
    """Whether frames that were read as one cell's have floors that one camera over one bin would not see."""
    frames = [picture for picture in pictures if picture.own_scale]
    depths = [frame.floor_mm() for frame in frames if frame.has_support()]
    if len(frames) < 2:
        return False
    if 2 * len(depths) < len(frames):
        return True
    near, far = np.quantile(depths, (0.1, 0.9))
    return bool(far > _ONE_PLACE * near)


def frames_camera(frames: Sequence[CachedBackground], camera: Camera, settings: Settings) -> Camera:
    """The camera that sees the frames at their own scale: `--camera`, or else the one that they state."""
    stated = [(frame, frame.camera.undistorted().fitted(*camera.size)) for frame in frames if frame.camera]
    if not settings.camera and stated:
        camera = stated[0][1]
    elif not settings.camera:
        log.warning(
            "%s: has no calibration, so parts may be the wrong size beside what it shows; give --camera.",
            settings.backgrounds,
        )
    for frame, own in stated:
        if abs(own.fx / camera.fx - 1) > _SAME_VIEW:
            raise InputError(
                f"{frame.source}: has a focal length of {own.fx:.0f} px at this size, and the pictures "
                f"{camera.fx:.0f}; frames keep their own scale here, so all must be from the one camera"
            )
    return camera


def frames_distance(frames: Sequence[CachedBackground], settings: Settings) -> Range:
    """The depths of the frames' floors, in mm. `--distance` cannot change them, so it must agree."""
    depths = {frame.source: frame.floor_mm() for frame in frames}
    near, far = settings.distance or (min(depths.values()), max(depths.values()))
    for source, depth_mm in depths.items():
        if not near / _DISTANCE_SLACK <= depth_mm <= far * _DISTANCE_SLACK:
            raise InputError(
                f"{source}: its floor is {depth_mm:,.0f} mm away, outside --distance {near:g}:{far:g}; "
                "frames keep their own scale here, so drop --distance, or check the unit of their depth"
            )
    return near, far


def load_distractors(settings: Settings, parts: Sequence[Part]) -> list[Part]:
    """The files of `--distractors`. One that is also a part could be neither reported nor passed over."""
    if not (folder := settings.distractors):
        return []
    distractors = load_parts(folder, settings.units)
    for distractor in distractors:
        if same := next((part for part in parts if _same_look(part, distractor)), None):
            raise InputError(
                f"{folder if folder.is_file() else folder / distractor.model}: is the same as the part "
                f"{same.model}; keep it under either --cad or --distractors"
            )
    # A label that no class has, so that a part never takes the colour of a distractor of its shape.
    return [dataclasses.replace(distractor, label="") for distractor in distractors]


def _same_look(a: Part, b: Part) -> bool:
    return (
        np.array_equal(a.levels[0].vertices, b.levels[0].vertices)
        and np.array_equal(a.levels[0].colours, b.levels[0].colours)
        and np.array_equal(np.asarray(a.texture), np.asarray(b.texture))
    )
