"""Frames that are files: pairs of pictures, with the calibration that lies beside them."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rgbd_data.camera import Calibration, read_calibration
from rgbd_data.camera.files import NoCalibration
from rgbd_data.camera.model import Size
from rgbd_data.captures.aligning import aligner
from rgbd_data.captures.frame import FileFrame, Frame, FrameOptions, Skip
from rgbd_data.captures.pairing import says_aligned, says_rectified
from rgbd_data.errors import InputError
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import entries
from rgbd_data.sample import Sample

log = logging.getLogger(__name__)

_CALIBRATION_NAME = re.compile(
    r"(.*(camera|intrinsic|calib|cam_?k|camchain).*|k)\.(json|ya?ml|xml|txt|np[yz])"
)
_TUM_LISTS = {"associations.txt", "depth.txt", "rgb.txt"}
_TUM_MM_PER_UNIT = 0.2

Pair = tuple[Path, Path | None]


class FolderCalibration:
    """What the user's options say of a picture or else the nearest files, from its folder up to `top`."""

    def __init__(self, top: Path, options: FrameOptions) -> None:
        self._top, self._options = top, options
        self._given = options.calibration()
        self._found: dict[Path, tuple[Calibration | None, float | None]] = {}

    def frame(
        self, colour: Path, depth: Path | None, name: str, size: Size
    ) -> tuple[FileFrame, Calibration | None]:
        frame = FileFrame(
            name=name,
            path=colour,
            size=size,
            depth_path=depth,
            depth_kind=self._options.depth_kind if depth else None,
        )
        try:
            found, mm_per_unit = self._nearest(colour.parent)
            if found is None and mm_per_unit is None and depth:
                found, mm_per_unit = self._nearest(depth.parent)
            given, found = (one.of_frame(colour.stem, size) if one else None for one in (self._given, found))
            calibration = given or _snapshot(colour, depth) or found
            camera = calibration.colour_camera(size, says_rectified(name)) if calibration else None
        except InputError:
            if self._options.lenient:
                return frame, None
            raise
        return replace(
            frame, camera=camera, mm_per_unit=self._options.unit(given, found) or mm_per_unit
        ), calibration

    def _nearest(self, folder: Path) -> tuple[Calibration | None, float | None]:
        if folder not in self._found:
            files = entries(folder)
            own, scale = self._calibration_among(files), None
            if not (self._options.depth_scale or (own and own.mm_per_unit) or _TUM_LISTS.isdisjoint(files)):
                log.info("%s is in TUM's layout, so --depth-scale is taken as %s.", folder, _TUM_MM_PER_UNIT)
                scale = _TUM_MM_PER_UNIT
            if not (own and own.mm_per_unit) and folder != self._top and folder.is_relative_to(self._top):
                above, above_scale = self._nearest(folder.parent)
                own, scale = own or above, scale or (above.mm_per_unit if above else None) or above_scale
            self._found[folder] = own, scale
        return self._found[folder]

    def _calibration_among(self, files: dict[str, Path]) -> Calibration | None:
        found: dict[Path, Calibration] = {}
        for name, path in files.items():
            if _CALIBRATION_NAME.fullmatch(name) and not re.search("depth|extrinsic|pose|traj", name):
                try:
                    found[path] = read_calibration(path)
                except InputError as error:
                    if not (self._given or isinstance(error, NoCalibration)):
                        raise
                    log.log(
                        logging.DEBUG if self._options.lenient else logging.WARNING, "Passed over %s", error
                    )
        first = next(iter(found.values()), None)
        if all(other == first for other in found.values()):
            return first
        if self._given:
            return None
        raise InputError(f"{' and '.join(map(str, found))}: differ; name one with --camera")


def file_frames(pairs: Iterable[Pair], top: Path, options: FrameOptions, skip: Skip) -> Iterator[Frame]:
    """The pictures of one folder and size are taken to be one stream."""
    calibrations = FolderCalibration(top, options)
    for _, stream in itertools.groupby(pairs, lambda pair: pair[0].parent):
        described = []
        for colour, depth in stream:
            try:
                name, size = colour.relative_to(top).as_posix(), PhotoHeader.read(colour).size
                described.append(calibrations.frame(colour, depth, name, size))
            except InputError as error:
                skip(colour, str(error))
        yield from aligned(described, options, skip)


def aligned(
    described: Sequence[tuple[FileFrame, Calibration | None]], options: FrameOptions, skip: Skip
) -> list[Frame]:
    """The frames, in order, each with what its stream's depth needs. A misaligned stream is skipped."""
    streams: dict[object, list[int]] = {}
    for at, (frame, calibration) in enumerate(described):
        if frame.depth_path:
            key = (
                frame.size,
                frame.depth_path.parent,
                frame.depth_path.suffix,
                calibration and calibration.depth,
            )
            streams.setdefault(key, []).append(at)
    frames: dict[int, Frame] = {at: frame for at, (frame, _) in enumerate(described)}
    for places in streams.values():
        first, calibration = described[places[0]]
        unaligned = False if first.depth_path and says_aligned(first.depth_path) else None
        try:
            prepare = aligner([frames[at] for at in places], calibration, options, unaligned)
            frames |= {at: prepare(frames[at]) for at in places}
        except InputError as error:
            for at in places:
                skip(frames.pop(at).path, str(error))
    return list(frames.values())


def sample_frame(sample: Sample, root: Path, calibration: Calibration | None) -> FileFrame:
    """A dataset's picture, whose depth is aligned and in its final unit."""
    size = sample.width, sample.height
    return FileFrame(
        name=sample.rgb_path.relative_to(root).as_posix(),
        path=sample.rgb_path,
        size=size,
        camera=calibration.colour_camera(size) if calibration else sample.camera,
        depth_path=sample.depth_path,
        depth_kind=(sample.depth_kind or "metric") if sample.depth_path else None,
        true_scale=sample.true_scale,
    )


def _snapshot(colour: Path, depth: Path | None) -> Calibration | None:
    """RealSense Viewer saves each picture's intrinsics beside it, but not the transform between them."""

    def own(picture: Path | None) -> Calibration | None:
        try:
            path = picture and picture.with_name(f"{picture.stem}_metadata.csv")
            return read_calibration(path) if path and path.is_file() else None
        except NoCalibration:
            return None

    ours, theirs = own(colour), own(depth)
    return replace(ours, depth=theirs.colour) if ours and theirs else ours
