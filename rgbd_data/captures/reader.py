"""The one reader of frames, behind `import rgbd`, `detect` and `--backgrounds`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from rgbd_data.captures.clouds import cloud_frame
from rgbd_data.captures.depth_files import ARRAY_SUFFIXES
from rgbd_data.captures.folders import file_frames, sample_frame
from rgbd_data.captures.frame import Frame, FrameOptions, Skip, warn
from rgbd_data.captures.pairing import has_time_stamp, is_stream_folder, pair_files
from rgbd_data.dataset import Dataset
from rgbd_data.dataset.copying import samples_to_copy
from rgbd_data.errors import InputError
from rgbd_data.images import PHOTO_SUFFIXES
from rgbd_data.runtime.files import enclosing_dataset, find_files, is_dataset

LIVE = "realsense"
DRAWN_SUFFIXES = BOXES_SUFFIX, MAPS_SUFFIX = ".boxes.jpg", ".explain.png"  # what `detect` writes
NO_DEPTH = "no depth picture has its name or time, as depth/7.png has that of rgb/7.jpg"
_BAGS, _CLOUDS = frozenset({".bag", ".db3", ".mcap", ".zstd"}), frozenset({".pcd"})


def is_live(source: str | Path) -> bool:
    return str(source) == LIVE and not Path(source).exists()


def read_frames(
    source: str | Path, depth: str | Path | None = None, *, skip: Skip = warn, **options: Any
) -> Iterator[Frame]:
    """The frames of a folder, a dataset, a recording, a point cloud, one picture, or `realsense`.

    `depth` is the depth file of one picture. `options` are the fields of `FrameOptions`. What cannot be used
    is left out and told to `skip`.
    """
    source, chosen = Path(source), FrameOptions(**options)
    if depth and (source.is_dir() or is_live(source) or source.suffix.lower() in _BAGS | _CLOUDS):
        raise InputError(f"{source}: has its own depth; leave out {depth}")
    if is_live(source):
        from rgbd_data.captures.streams.realsense import live_frames

        return live_frames(chosen)
    if missing := [path for path in (source, depth) if path and not Path(path).exists()]:
        raise InputError(f"{missing[0]}: no such file or folder")
    if is_dataset(source):
        return _dataset(source, chosen, skip)
    if source.is_dir():
        paths = find_files(source, PHOTO_SUFFIXES | ARRAY_SUFFIXES | _BAGS | _CLOUDS)
        return _folder(
            [path for path in paths if not path.name.endswith(DRAWN_SUFFIXES)], source, chosen, skip
        )
    if source.suffix.lower() in _BAGS | _CLOUDS:
        return _folder([source], source, chosen, skip)
    return _one_picture(source, Path(depth) if depth else None, chosen, skip)


def _dataset(root: Path, options: FrameOptions, skip: Skip) -> Iterator[Frame]:
    calibration = options.calibration()
    for sample in samples_to_copy(Dataset(root), None)[:: options.every]:
        try:
            yield sample_frame(sample, root, calibration)
        except InputError as error:
            skip(sample.rgb_path, str(error))


def _folder(paths: list[Path], source: Path, options: FrameOptions, skip: Skip) -> Iterator[Frame]:
    top = source if source.is_dir() else source.parent
    if not paths:
        raise InputError(f"{source}: holds no colour pictures, point clouds or recordings")
    if (root := enclosing_dataset(paths[0])) and root != top and root.is_relative_to(top):
        for root in dict.fromkeys(filter(None, map(enclosing_dataset, paths))):  # all that the folder holds
            for frame in _dataset(root, options, skip):
                yield replace(frame, name=frame.path.relative_to(top).as_posix())
        return
    bags, clouds = ([path for path in paths if path.suffix.lower() in kind] for kind in (_BAGS, _CLOUDS))
    pairs, spare = pair_files((path for path in paths if path.suffix.lower() not in _BAGS | _CLOUDS), top)
    if any(depth for _, depth in pairs):  # any clouds were made from those pairs
        clouds = []
        for colour in (colour for colour, depth in pairs if not depth and has_time_stamp(colour)):
            skip(colour, NO_DEPTH)  # recordings drop frames
        pairs = [(colour, depth) for colour, depth in pairs if depth or not has_time_stamp(colour)]
    elif spare and pairs:
        raise InputError(
            f"{pairs[0][0]}: {NO_DEPTH}, and {spare[0]} has no colour picture; name each pair alike"
        )
    for depth in spare:
        skip(depth, "no colour picture has its name or time")
    stems = {cloud.with_suffix("") for cloud in clouds}
    photos = {colour.with_suffix(""): colour for colour, _ in pairs if colour.with_suffix("") in stems}
    pairs = [pair for pair in pairs if pair[0].with_suffix("") not in photos]
    yield from file_frames(pairs[:: options.every], top, options, skip)
    for cloud in clouds[:: options.every]:
        try:
            yield cloud_frame(
                cloud, cloud.relative_to(top).as_posix(), photos.get(cloud.with_suffix("")), options
            )
        except InputError as error:
            skip(cloud, str(error))
    # The files of one ROS 2 folder are one recording.
    for _, files in itertools.groupby(bags, lambda bag: bag if bag.suffix.lower() == ".bag" else bag.parent):
        from rgbd_data.captures.streams.recording import recorded_frames

        parts = list(files)
        try:
            yield from recorded_frames(parts, source, options, skip)
        except InputError as error:
            skip(parts[0], str(error))


def _one_picture(colour: Path, depth: Path | None, options: FrameOptions, skip: Skip) -> Iterator[Frame]:
    """It is read as it would be with the rest of its dataset or folder."""
    own = (depth or colour).absolute()
    if (root := enclosing_dataset(own)) and (sample := Dataset(root).sample_with(own)):
        sample = replace(sample, rgb_path=colour, depth_path=depth)
        yield sample_frame(sample, colour.parent, options.calibration())
        return
    top = colour.parent.parent if is_stream_folder(colour.parent.name) else colour.parent
    for frame in file_frames([(colour, depth)], top, options, skip):
        yield replace(frame, name=colour.name)
