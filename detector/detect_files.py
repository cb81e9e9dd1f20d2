"""Running a detector on picture files, and drawing what it finds."""

from collections.abc import Iterator
from pathlib import Path

from rgbd_data.camera import Camera
from rgbd_data.depth import DepthEstimator
from rgbd_data.detector.detect import Detector, camera_for, checked_depth
from rgbd_data.detector.detections import Detections
from rgbd_data.detector.pairs import BOXES_SUFFIX, MAPS_SUFFIX, Pair, find_pairs
from rgbd_data.errors import InputError
from rgbd_data.files import replacing
from rgbd_data.images import encode_jpeg, read_depth, read_rgb
from rgbd_data.sample import DepthKind


def detect_files(
    detector: Detector,
    source: Path,
    depth: Path | None = None,
    *,
    out: Path | None = None,
    camera: Camera | None = None,
    depth_kind: DepthKind = "metric",
    depth_scale: float = 1.0,
    estimator: DepthEstimator | None = None,
    threshold: float | None = None,
    explain: bool = False,
) -> Iterator[tuple[Path, Detections]]:
    """Each colour picture at `source`, a file or a folder, and what is in it.

    `estimator` gives depth to the pictures that have none. Drawn pictures go under `out`, if it is given.
    """
    if source.is_dir() and depth:
        raise InputError(f"{source}: is a folder, whose depth pictures are found by name; leave out {depth}")
    folder, pairs = (
        (source, find_pairs(source)) if source.is_dir() else (source.parent, [Pair(source, depth)])
    )
    for pair in pairs:
        rgb, raw = read_rgb(pair.rgb), read_depth(pair.depth) if pair.depth else None
        kind, scale = (pair.depth_kind, 1.0) if pair.depth_kind else (depth_kind, depth_scale)
        if raw is None and estimator:
            (raw,), kind = estimator([rgb]), "relative"
        try:
            found = detector(rgb, raw, camera, depth_kind=kind, depth_scale=scale, threshold=threshold)
        except InputError as error:
            raise InputError(f"{pair.rgb}{f' and {pair.depth}' if pair.depth else ''}: {error}") from error
        if out:
            inner = pair.rgb.relative_to(folder)
            name = out / (inner.name if ".." in inner.parts else inner)
            with replacing(name.with_name(name.name + BOXES_SUFFIX)) as file:
                file.write(encode_jpeg(found.draw(rgb)))
            if explain:
                from rgbd_data.detector.explain import draw_maps, stream_maps

                z, focal_px = (
                    checked_depth(rgb, raw, kind, scale),
                    camera_for(camera, rgb).fx if camera else None,
                )
                draw_maps(
                    rgb,
                    stream_maps(detector, rgb, z, kind, focal_px),
                    name.with_name(name.name + MAPS_SUFFIX),
                )
        yield pair.rgb, found
