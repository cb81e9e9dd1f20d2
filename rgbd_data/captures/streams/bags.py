"""The messages of ROS 1 bags and of ROS 2 MCAP and SQLite bags, even of one that was cut short.

Messages are decoded by ROS's standard definitions. Those in the file would be compiled into code.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from rgbd_data.captures.streams.salvage import SCANNERS, RawMessage
from rgbd_data.errors import InputError


class Topic(NamedTuple):
    type: str  # without its package: `Image`
    messages: int


class Bag:
    """One recording, which is a file or the files of one folder. `damage` says what is wrong with it."""

    def __init__(self, paths: list[Path]) -> None:
        self.path, self.damage = paths[0], ""
        self._ros1 = self.path.suffix.lower() == ".bag"
        self._store = _typestore(self._ros1)
        self._parts: list[Callable[[Collection[str]], Iterator[RawMessage]]] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        in_order = sorted(paths, key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)])
        # Only `metadata.yaml` tells of compression.
        if self._ros1 or not (self._is_compressed() and self._add_indexed(self.path.parent)):
            for path in in_order:
                if not self._add_indexed(path):
                    self._add_damaged(path)
        self.topics = {
            name: Topic(kind.rpartition("/")[2], n) for (name, kind), n in self._counts.items() if n
        }

    def messages(self, *topics: str) -> Iterator[tuple[str, int, Any]]:
        """The topic, the time of recording in nanoseconds and the content of each message."""
        for part in self._parts:
            with self._noting_damage(self.path), closing(part(topics)) as raw:  # type: ignore[type-var]
                for topic, kind, time_ns, data in raw:
                    yield topic, time_ns, self._decode(data, kind)

    def _decode(self, data: bytes, kind: str) -> Any:
        if not self._ros1:
            return self._store.deserialize_cdr(data, kind)
        # RealSense appends a field to its images, which the checked call would refuse.
        definition = self._store.get_msgdef(kind)
        return definition.deserialize_ros1(data, 0, definition.cls, self._store)[0]

    def _is_compressed(self) -> bool:
        with suppress(OSError):
            return "zstd" in self.path.with_name("metadata.yaml").read_text(errors="replace")
        return False

    def _add_indexed(self, path: Path) -> bool:
        reader: Any = rosbag1.Reader if self._ros1 else rosbag2.Reader

        def read(topics: Collection[str]) -> Iterator[RawMessage]:
            with reader(path) as bag:
                wanted = [one for one in bag.connections if one.topic in topics]
                for one, time_ns, data in bag.messages(wanted) if wanted else ():
                    yield RawMessage(one.topic, one.msgtype, time_ns, data)

        with self._noting_damage(path), reader(path) as bag:
            for one in bag.connections:
                self._counts[one.topic, one.msgtype] += one.msgcount
            self._parts.append(read)
            return True
        return False

    def _add_damaged(self, path: Path) -> None:
        """A recording has its index at its end, so one that was cut must be read from its start."""
        scan, before = SCANNERS.get(path.suffix.lower(), lambda path: iter(())), self._counts.total()

        def read(topics: Collection[str] | None) -> Iterator[RawMessage]:
            with suppress(Exception):  # at the cut, which `damage` names already
                yield from (one for one in scan(path) if topics is None or one.topic in topics)

        self._counts.update((one.topic, one.type) for one in read(None))
        if self._counts.total() > before:
            self._parts.append(read)
        elif not self._parts:
            raise InputError(f"{self.damage}, and holds no whole message")

    @contextmanager
    def _noting_damage(self, path: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # three containers and their decompressors have many kinds
            self.damage = self.damage or f"{path}: is cut short or damaged ({str(error)[:200].rstrip('.')})"


@functools.cache
def _typestore(ros1: bool) -> Any:
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name in {"tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"} - store.types.keys():
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store
