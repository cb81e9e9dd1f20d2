"""Unlabelled frames, from whatever `read_frames` reads."""

from collections.abc import Iterator

from rgbd_data.captures.frame import Frame
from rgbd_data.captures.reader import NO_DEPTH, read_frames
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import FrameSample
from rgbd_data.formats.source import Contents, Source
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Sample


def read(source: Source) -> Contents:
    return Contents(_samples(source))


def _samples(source: Source) -> Iterator[Sample]:
    def pack(frame: Frame) -> tuple[Frame, InputError | None]:
        try:
            return frame.packed(), None
        except InputError as error:
            return frame, error

    frames = read_frames(source.path, skip=source.skip, **vars(source.frames))
    for frame, error in thread_map(pack, frames):
        if error or not frame.depth_kind:
            source.skip(frame.place, str(error or NO_DEPTH))
            continue
        yield FrameSample(
            frame.path,
            *frame.size,
            split=source.split_of(frame.path) or "train",
            depth_path=frame.path,
            depth_kind=frame.depth_kind,
            camera=frame.camera,
            labelled=[],
            extra={"source_file": frame.name},
            frame=frame,
        )
