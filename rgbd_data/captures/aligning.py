"""Deciding what some frames' depth needs: nothing, resampling, registration or a refusal."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from rgbd_data.camera import Calibration, Camera
from rgbd_data.camera.model import same_shape
from rgbd_data.captures.alignment import SIDE, Alignment, measure_alignment
from rgbd_data.captures.frame import Frame, FrameOptions
from rgbd_data.captures.registration import Registration
from rgbd_data.errors import InputError

PROBES = 5
_ZOOMS = 1.04 ** np.arange(-10, 17)  # of depth against colour, from 0.68 to 1.87
_ALIGNED = 3.0  # agreement in place, in deviations, from which edges count as matching
_ELSEWHERE, _GAIN = 5.0, 3.0  # a match at another shift or zoom must be this clear, and this much clearer
_CURE = "align depth to colour, or give a --camera file with both cameras and the transform between them"

Pictures = list[tuple[np.ndarray, np.ndarray]]


def aligner(
    frames: Sequence[Frame],
    calibration: Calibration | None,
    options: FrameOptions,
    unaligned: bool | None = None,
) -> Callable[[Frame], Frame]:
    """A function that prepares any frame of one stream, judged by a few of its `frames`.

    `unaligned` says whether the depth comes straight from the depth camera, where that is known.
    """
    as_it_is = partial(replace, resampled=True)
    if options.aligned or frames[0].depth_kind != "metric":
        return as_it_is
    if not (probes := _read(frames[:: -(-len(frames) // PROBES)])):  # so each frame is judged by itself
        return lambda one: aligner([one], calibration, options, unaligned)(one) if _read([one]) else one
    colour, size = frames[0].camera, (probes[0][1].shape[1], probes[0][1].shape[0])
    probes = [probe for probe in probes if probe[1].shape == probes[0][1].shape]
    own = calibration.depth_camera(size) if calibration and unaligned is not False else None
    fits = same_shape(size, frames[0].size)
    link = calibration.depth_to_colour if calibration else None
    registration = Registration(own, colour, link) if own and colour and link else None
    if registration and (unaligned or not fits):
        return partial(replace, registration=registration)
    if not fits:
        return as_it_is  # and each frame names its own sizes
    measured = _measure(probes)
    cause, agreement = None, _agreement(measured)
    # Programs often save both cameras' calibration beside depth that they have aligned already.
    if registration and agreement < _agreement(_measure(probes, registration)) + 0.5:
        return partial(replace, registration=registration)
    elsewhere = sum(_matches_elsewhere(*probe, one) for probe, one in zip(probes, measured, strict=True))
    if 2 * elsewhere > len(probes) or (elsewhere and agreement < _ALIGNED):
        cause = "its edges match those of the colour picture only at another place or scale"
    elif agreement < _ALIGNED:
        if own and colour and not _alike(own.resized(*colour.size), colour):
            cause = "it was saved with other intrinsics than its colour picture"
        elif size != frames[0].size and not options.lenient:
            cause = "is {} x {}, but its colour picture is {} x {}".format(*size, *frames[0].size)
    if cause:
        raise InputError(f"{frames[0].depth_place}: {cause}; {_CURE}. If it is aligned, give --aligned")
    return as_it_is


def _read(frames: Sequence[Frame]) -> Pictures:
    pictures = []
    for frame in frames:
        with suppress(InputError, OSError):  # whoever reads the frame reports the cause
            pictures.append((frame.rgb(least_side=SIDE), frame.in_dataset_units(frame.depth_values())))
    return pictures


def _measure(
    probes: Pictures, change: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> list[Alignment | None]:
    return [measure_alignment(rgb, change(depth), relative=False) for rgb, depth in probes]


def _agreement(measured: list[Alignment | None]) -> float:
    return float(np.median([one.in_place for one in measured if one] or [0]))


def _matches_elsewhere(rgb: np.ndarray, depth: np.ndarray, own: Alignment | None) -> bool:
    if own is None or own.in_place > _ELSEWHERE:
        return False
    height, width = depth.shape
    small = cv2.resize(
        rgb, None, fx=(scale := 2 * SIDE / max(rgb.shape)), fy=scale, interpolation=cv2.INTER_AREA
    )
    for zoom in _ZOOMS:
        matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, zoom)
        zoomed = cv2.warpAffine(depth, matrix, (width, height), flags=cv2.INTER_NEAREST)
        if (other := measure_alignment(small, zoomed, False)) and other.best > max(
            _ELSEWHERE, own.in_place + _GAIN
        ):
            return True
    return False


def _alike(one: Camera, other: Camera) -> bool:
    return bool(np.allclose(one.K, other.K, atol=0.002 * other.width))
