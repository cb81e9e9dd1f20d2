"""Running a detector on frames, and drawing what it finds."""

import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rgbd_data.captures.frame import Frame, refusal, warn
from rgbd_data.captures.reader import BOXES_SUFFIX, MAPS_SUFFIX, is_live, read_frames
from rgbd_data.depth import DepthEstimator
from rgbd_data.detector.detect import Detector, checked_depth
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.errors import InputError
from rgbd_data.images import PHOTO_SUFFIXES, encode_jpeg
from rgbd_data.runtime.files import replacing
from rgbd_data.runtime.threads import network_map

log = logging.getLogger(__name__)


def detect_files(
    detector: Detector,
    source: Path,
    depth: Path | None = None,
    *,
    out: Path | None = None,
    n: int | None = None,
    estimator: DepthEstimator | None = None,
    threshold: float | None = None,
    explain: bool = False,
    **options: Any,
) -> Iterator[tuple[Frame, Detections]]:
    """The first `n` frames that `read_frames(source, depth, **options)` gives, and what is in each.

    `estimator` gives depth to the pictures that have none. Drawn pictures go under `out`, if it is given. A
    frame that cannot be read is left out with a warning; if none can, that is an error.
    """

    def detect(frame: Frame) -> tuple[Frame, Detections | InputError]:
        try:
            rgb, values, kind = frame.rgb(), frame.depth(), frame.depth_kind or "metric"
            if values is None and estimator:
                (values,), kind = estimator([rgb]), "relative"
            found = detector(
                rgb, values, frame.camera, depth_kind=kind, threshold=threshold, true_scale=frame.true_scale
            )
        except InputError as error:
            return frame, error
        if out:
            with replacing(out / (frame.name + BOXES_SUFFIX)) as file:
                file.write(encode_jpeg(found.draw(rgb)))
        if out and explain:
            from rgbd_data.detector.inference.explain import draw_maps, stream_maps

            focal_px = frame.camera.fx if frame.camera else None
            tensors = detector.tensors(rgb, checked_depth(rgb, values, kind), kind, focal_px)
            size = detector.size_for(max(frame.size), focal_px if frame.true_scale else None)
            draw_maps(rgb, stream_maps(detector.predictor, tensors, size), out / (frame.name + MAPS_SUFFIX))
        return frame, found

    held: list[tuple[Path | str, str]] = []  # until some frame has been read
    done = 0

    def skip(place: Path | str, cause: str) -> None:
        if done:
            warn(place, cause)
        else:
            held.append((place, cause))

    frames = itertools.islice(read_frames(source, depth, skip=skip, **options), n)
    # Matplotlib, which draws the explanations, is not made for threads. Reading ahead would delay a camera.
    alone = explain or is_live(source) or (source.suffix.lower() in PHOTO_SUFFIXES and source.is_file())
    without_depth = []
    for frame, found in map(detect, frames) if alone else network_map(detect, frames):
        if isinstance(found, InputError):
            skip(frame.place, str(found))
            continue
        done += 1
        while held:
            warn(*held.pop(0))
        without_depth += [] if frame.depth_kind else [frame.place]
        yield frame, found
    if not done:
        raise refusal(*held[0] if held else (source, "holds no colour pictures"))
    if 0 < len(without_depth) < done:
        log.warning("%d pictures have no depth picture, such as %s", len(without_depth), without_depth[0])
