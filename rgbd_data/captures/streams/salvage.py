"""Reading a recording from its start, with no index. Each scanner goes on until it ends or fails."""

import bz2
import io
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame
from mcap import records
from mcap.stream_reader import StreamReader

_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"
_UNPACK: dict[bytes, Callable[[bytes], bytes]] = {
    b"none": bytes,
    b"bz2": bz2.decompress,
    b"lz4": lz4.frame.decompress,
}


class RawMessage(NamedTuple):
    topic: str
    type: str
    time_ns: int
    data: bytes


def _ros1(path: Path) -> Iterator[RawMessage]:
    connections: dict[bytes, tuple[str, str]] = {}

    def scan(file: BinaryIO) -> Iterator[RawMessage]:
        while header := _fields(_sized(file)):
            data = _sized(file)
            if header[b"op"] == _CHUNK:
                yield from scan(io.BytesIO(_UNPACK[header[b"compression"]](data)))
            elif header[b"op"] == _CONNECTION:
                kind = _fields(data)[b"type"].decode().replace("/", "/msg/")
                connections[header[b"conn"]] = header[b"topic"].decode(), kind
            elif header[b"op"] == _MESSAGE:
                seconds, nanoseconds = (
                    int.from_bytes(header[b"time"][at : at + 4], "little") for at in (0, 4)
                )
                yield RawMessage(*connections[header[b"conn"]], seconds * 10**9 + nanoseconds, data)

    with path.open("rb") as file:
        if file.readline(16) == b"#ROSBAG V2.0\n":
            yield from scan(file)


def _sized(file: BinaryIO) -> bytes:
    size = int.from_bytes(file.read(4), "little")
    if len(data := file.read(size)) < size:
        raise EOFError
    return data


def _fields(data: bytes) -> dict[bytes, bytes]:
    file = io.BytesIO(data)
    return dict(field.partition(b"=")[::2] for field in iter(lambda: _sized(file), b""))


def _mcap(path: Path) -> Iterator[RawMessage]:
    schemas, channels = {}, {}
    with path.open("rb") as file:
        for record in StreamReader(file).records:
            if isinstance(record, records.Schema):
                schemas[record.id] = record.name
            elif isinstance(record, records.Channel):
                channels[record.id] = record.topic, schemas.get(record.schema_id, "")
            elif isinstance(record, records.Message):
                yield RawMessage(*channels[record.channel_id], record.log_time, record.data)


def _sqlite(path: Path) -> Iterator[RawMessage]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
        database.execute("PRAGMA writable_schema = ON")  # which lets SQLite open a file that is too short
        topics = {
            id: (name, kind) for id, name, kind in database.execute("SELECT id, name, type FROM topics")
        }
        for topic, time_ns, data in database.execute("SELECT topic_id, timestamp, data FROM messages"):
            yield RawMessage(*topics[topic], time_ns, data)


SCANNERS: dict[str, Callable[[Path], Iterator[RawMessage]]] = {".bag": _ros1, ".mcap": _mcap, ".db3": _sqlite}
