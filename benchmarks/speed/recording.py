"""Time and peak memory of `import rgbd` on ROS 2 recordings of several lengths.

    python -m benchmarks.speed.recording [FRAMES ...]

Each is an MCAP file of 424 x 240 JPEG colour and PNG depth. The depth has a camera of its own, 15 mm aside,
so every frame is registered. Start-up is included.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from benchmarks.speed.importing import measure
from rgbd_data.images import encode_depth, encode_jpeg

SIZE = (424, 240)
CALIBRATION = """
color: {fx: 308, fy: 308, cx: 212, cy: 120}
depth: {fx: 214, fy: 214, cx: 212, cy: 120}
depth_to_color: {rotation: [1, 0, 0, 0, 1, 0, 0, 0, 1], translation: [15, 0, 0]}
"""


def record(path: Path, frames: int) -> None:
    store, rng = get_typestore(Stores.ROS2_HUMBLE), np.random.default_rng(0)
    names = "sensor_msgs/msg/CompressedImage", "std_msgs/msg/Header", "builtin_interfaces/msg/Time"
    image, header, time = (store.types[name] for name in names)
    streams = {
        "/color/image_raw/compressed": encode_jpeg(
            cv2.resize(rng.integers(0, 256, (24, 42, 3), np.uint8), SIZE)
        ),
        "/depth/image_raw/compressed": encode_depth(
            cv2.resize(rng.integers(600, 700, (6, 10), np.uint16), SIZE)
        ),
    }
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        connections = [writer.add_connection(topic, names[0], typestore=store) for topic in streams]
        for ns in range(10**9, 10**9 + frames * 33_000_000, 33_000_000):
            for connection, data in zip(connections, streams.values(), strict=True):
                message = image(header(time(*divmod(ns, 10**9)), ""), "", np.frombuffer(data, np.uint8))
                writer.write(connection, ns, store.serialize_cdr(message, names[0]))


def main(*counts: int) -> None:
    for frames in counts or (1000, 10_000):
        with tempfile.TemporaryDirectory() as scratch:
            take, camera, out = (Path(scratch, name) for name in ("take", "camera.yaml", "out"))
            record(take, frames)
            camera.write_text(CALIBRATION)
            seconds, megabytes = measure("import", "rgbd", take, "--camera", camera, "--out", out)
        print(f"{frames:7,} frames {seconds:6.1f} s {megabytes:5.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
