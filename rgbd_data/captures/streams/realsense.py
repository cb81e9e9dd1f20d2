"""A RealSense camera that is plugged in, through `pyrealsense2`."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_data.camera import Calibration, Camera
from rgbd_data.camera.fields import camera_from
from rgbd_data.captures.frame import Frame, FrameOptions, MemoryFrame
from rgbd_data.captures.streams.recording import aligned_stream
from rgbd_data.errors import InputError
from rgbd_data.geometry.rigid import RigidTransform

_WARM_UP_FRAMES = 30  # in which the exposure settles
_TIMEOUT_MS = 5000


def live_frames(options: FrameOptions) -> Iterator[Frame]:
    """The newest frame each time, without end. A `camera` file that states a size chooses that resolution."""
    try:
        import pyrealsense2 as rs
    except ImportError as error:
        raise InputError(
            f'realsense: needs its extra: pip install ".[realsense]" in the rgbd-data checkout ({error})'
        ) from error
    given = options.calibration()
    size = given.colour[0].size if given and len(given.colour) == 1 else (0, 0)
    try:
        pipeline, config = rs.pipeline(), rs.config()
        config.enable_stream(rs.stream.color, *size, rs.format.rgb8, 0)  # 0 is the camera's default
        config.enable_stream(rs.stream.depth, rs.format.z16, 0)
        profile = pipeline.start(config)
    except RuntimeError as error:
        raise InputError(f"realsense: no camera could be started: {error}") from error
    try:
        calibration = _calibration(rs, profile)
        calibration = replace(calibration, colour=given.colour) if given else calibration
        warm_up = 0 if profile.get_device().is_playback() else _WARM_UP_FRAMES
        wanted = itertools.islice(enumerate(_pictures(pipeline), 1 - warm_up), warm_up, None, options.every)
        frames = (
            MemoryFrame(
                name=f"{number:06d}",
                path=Path("realsense"),
                number=number,
                size=rgb.shape[1::-1],
                camera=calibration.colour_camera(rgb.shape[1::-1]),
                depth_kind="metric",
                mm_per_unit=options.unit(calibration),
                colour=rgb,
                values=depth,
            )
            for number, (rgb, depth) in wanted
        )
        yield from aligned_stream(
            itertools.islice(frames, options.at_most), calibration, options, unaligned=True
        )
    except RuntimeError as error:
        raise InputError(f"realsense: the camera stopped: {error}") from error
    finally:
        with suppress(RuntimeError):
            pipeline.stop()


def _pictures(pipeline: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Copies, since the driver has only a few buffers."""
    while True:
        frames = pipeline.wait_for_frames(_TIMEOUT_MS)
        if (colour := frames.get_color_frame()) and (depth := frames.get_depth_frame()):
            yield np.array(colour.get_data()), np.array(depth.get_data())


def _calibration(rs: Any, profile: Any) -> Calibration:
    colour, depth = (
        profile.get_stream(kind).as_video_stream_profile() for kind in (rs.stream.color, rs.stream.depth)
    )
    link = depth.get_extrinsics_to(colour)
    depth_to_colour = RigidTransform(np.reshape(link.rotation, (3, 3)).T, 1000 * np.array(link.translation))
    mm_per_unit = round(1000 * profile.get_device().first_depth_sensor().get_depth_scale(), 6)
    return Calibration((_camera(colour),), (_camera(depth),), depth_to_colour, mm_per_unit)


def _camera(stream: Any) -> Camera:
    own = stream.get_intrinsics()
    fields = {name: getattr(own, name) for name in ("fx", "fy", "ppx", "ppy", "width", "height", "coeffs")}
    return camera_from(fields | {"model": str(own.model)})
