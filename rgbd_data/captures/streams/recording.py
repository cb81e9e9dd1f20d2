"""The frames of a recording, paired by their time stamps, in flat memory."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rgbd_data.camera import Calibration
from rgbd_data.captures.aligning import PROBES, aligner
from rgbd_data.captures.frame import Frame, FrameOptions, MemoryFrame, Skip
from rgbd_data.captures.pairing import MAX_GAP_S, says_aligned, says_rectified
from rgbd_data.captures.streams.bags import Bag
from rgbd_data.captures.streams.ros_images import colour_of, depth_of
from rgbd_data.captures.streams.topics import choose_topics, recorded_calibration
from rgbd_data.errors import InputError
from rgbd_data.orientation import PhotoHeader

_WAITING = 32  # messages of one stream that may arrive before their partners
_WIDEST_GAP_S = 0.1


class Stamped(NamedTuple):
    seconds: float
    message: Any


def recorded_frames(files: list[Path], source: Path, options: FrameOptions, skip: Skip) -> Iterator[Frame]:
    """`files` are one recording, which is `source` or lies under it."""
    bag = Bag(files)
    topics = choose_topics(bag, options.topics)
    recorded = recorded_calibration(bag, topics)
    calibration = options.calibration() or recorded
    if calibration and recorded and not calibration.depth:
        calibration = replace(calibration, depth=recorded.depth, depth_to_colour=recorded.depth_to_colour)
    count = min(bag.topics[topic].messages for topic in topics)
    every = max(options.every, math.ceil(count / (options.at_most or count)))
    stem = bag.path.name if bag.path == source else bag.path.relative_to(source).as_posix()

    def frames() -> Iterator[Frame]:
        pairs = enumerate(paired(_stamped(bag, topics)) if len(topics) == 2 else _alone(bag, topics[0]), 1)
        for number, (colour, depth) in itertools.islice(pairs, 0, None, every):
            place = f"{bag.path}, frame {number}"
            try:
                picture = colour_of(colour)
                size = (
                    PhotoHeader.read(Path(place), picture).size
                    if isinstance(picture, bytes)
                    else picture.shape[1::-1]
                )
                yield MemoryFrame(
                    name=f"{stem}/{number:06d}",
                    path=bag.path,
                    number=number,
                    size=size,
                    camera=calibration.colour_camera(size, says_rectified(topics[0]))
                    if calibration
                    else None,
                    depth_kind=depth and options.depth_kind,
                    mm_per_unit=options.unit(calibration, recorded),
                    colour=picture,
                    values=depth and depth_of(depth),
                )
            except InputError as error:
                skip(place, str(error))

    unaligned = False if says_aligned(Path(topics[-1])) and not (recorded and recorded.depth) else None
    found = False
    for frame in aligned_stream(
        frames(), calibration, options, True if recorded and recorded.depth else unaligned
    ):
        found = True
        yield frame
    if bag.damage:
        skip(bag.path, f"{bag.damage}; only the frames before that place were read")
    elif not found:
        skip(bag.path, f"no usable pictures of {' and '.join(topics)} have stamps that lie together")


def aligned_stream(
    frames: Iterator[Frame], calibration: Calibration | None, options: FrameOptions, unaligned: bool | None
) -> Iterator[Frame]:
    """The first frames decide for all."""
    first = list(
        itertools.islice(frames, 1 if unaligned and calibration and calibration.depth_to_colour else PROBES)
    )
    if first and first[0].depth_kind:
        prepare = aligner(first, calibration, options, unaligned)
        return map(prepare, itertools.chain(first, frames))
    return itertools.chain(first, frames)


def paired(messages: Iterable[tuple[int, Stamped]]) -> Iterator[tuple[Any, Any]]:
    """From the messages of streams 0 and 1, the pairs that are each other's nearest in time.

    They may lie half a frame of the faster stream apart, within `MAX_GAP_S` and `_WIDEST_GAP_S`.
    """
    queues: tuple[deque[Stamped], ...] = deque(maxlen=_WAITING), deque(maxlen=_WAITING)
    latest, period = [-math.inf, -math.inf], math.inf

    def drain(least: int) -> Iterator[tuple[Any, Any]]:
        while min(map(len, queues)) >= least:
            early, late = sorted(queues, key=lambda queue: queue[0].seconds)
            gap = late[0].seconds - early[0].seconds
            has_nearer = len(early) > 1 and abs(early[1].seconds - late[0].seconds) < gap
            if has_nearer or gap > min(max(period / 2, MAX_GAP_S), _WIDEST_GAP_S):
                early.popleft()
            else:
                yield queues[0].popleft().message, queues[1].popleft().message

    for stream, stamped in messages:
        if stamped.seconds > latest[stream]:
            period = min(period, stamped.seconds - latest[stream])
        latest[stream] = stamped.seconds
        queues[stream].append(stamped)
        yield from drain(2)
    yield from drain(1)


def _stamped(bag: Bag, topics: list[str]) -> Iterator[tuple[int, Stamped]]:
    own_clocks = "/image/data" in topics[0]  # in a RealSense file, each sensor stamps by its own
    for topic, recorded_ns, message in bag.messages(*topics):
        stamp = 0 if own_clocks else message.header.stamp.sec + message.header.stamp.nanosec / 1e9
        yield topics.index(topic), Stamped(stamp or recorded_ns / 1e9, message)


def _alone(bag: Bag, topic: str) -> Iterator[tuple[Any, None]]:
    return ((message, None) for _, _, message in bag.messages(topic))
