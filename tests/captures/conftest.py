from typing import NamedTuple

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from rgbd_data.camera import Camera

PLATES_MM = [
    (-110, -60, 470),
    (20, 50, 440),
    (120, -50, 500),
    (-40, 90, 520),
    (-20, -40, 410),
    (130, 80, 480),
]
TABLE_MM, PLATE_MM = 600, 28


class View(NamedTuple):
    rgb: np.ndarray
    depth: np.ndarray


@pytest.fixture(scope="session")
def view():
    """Squares and discs before a table, ray-cast for a camera that stands at `x_mm`."""

    def cast(camera, x_mm=0.0):
        rays = camera.rays()
        rgb, depth = np.full(rays.shape, 90, np.uint8), np.full(rays.shape[:2], TABLE_MM, np.uint16)
        for number, (x, y, z) in enumerate(sorted(PLATES_MM, key=lambda plate: -plate[2])):
            inside = np.linalg.norm(rays[..., :2] * z - (x - x_mm, y), (2, np.inf)[number % 2], -1) < PLATE_MM
            rgb[inside], depth[inside] = (250 - 20 * number, 160, 30 * number), z
        return View(rgb, depth)

    return cast


@pytest.fixture(scope="session")
def colour_camera():
    return Camera(308, 308, 159.5, 119.5, 320, 240)


@pytest.fixture(scope="session")
def depth_camera():
    return Camera(192, 192, 162, 118, 320, 240)


@pytest.fixture(scope="session")
def save_bag(view, colour_camera, depth_camera):
    """A recording of a depth camera 15 mm beside its colour camera. Frame n has n in its first pixels."""

    def save(path, frames=3, compressed=False, metres=False, tf=True, spaces=("/camera",), scale=1):
        ros1 = path.suffix == ".bag"
        store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
        if ros1:
            store.register(
                get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            )
            writer = rosbag1.Writer(path)
        else:
            plugin = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
            writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        connections = {}

        def make(kind, *values):
            return store.types[kind.replace("/", "/msg/")](*values)

        def header(ns, frame):
            stamp = make("builtin_interfaces/Time", 1_700_000_000 + ns // 10**9, ns % 10**9)
            return make("std_msgs/Header", *[0] * ros1, stamp, frame)

        def write(topic, ns, message):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(
                connections[topic], ns, (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind)
            )

        def image(ns, frame, pixels, encoding):
            data = np.frombuffer(pixels.tobytes(), np.uint8)
            if not compressed:
                return make(
                    "sensor_msgs/Image",
                    header(ns, frame),
                    *pixels.shape[:2],
                    encoding,
                    0,
                    pixels[0].nbytes,
                    data,
                )
            if encoding == "32FC1":
                start, pixels = (
                    np.array([0, 10100, -1009], "<f4").tobytes(),
                    np.rint(10100 / pixels - 1009).astype("u2"),
                )
            else:
                start = bytes(12 * (pixels.ndim == 2))
            data = np.frombuffer(start + cv2.imencode(".png", pixels)[1].tobytes(), np.uint8)
            format = f"{encoding}; {'compressedDepth ' * (pixels.ndim == 2)}png"
            return make("sensor_msgs/CompressedImage", header(ns, frame), format, data)

        cameras = [
            one.resized(one.width // scale, one.height // scale) for one in (colour_camera, depth_camera)
        ]
        bgr, depth = view(cameras[0]).rgb[..., ::-1].copy(), view(cameras[1], 15).depth
        depth = depth / np.float32(1000) if metres else depth
        with writer:
            links = []
            for name, camera, x in zip(("color", "depth"), cameras, (0.02, 0.035), strict=True):
                lens = "plumb_bob", np.zeros(5), camera.K.ravel(), np.eye(3).ravel(), np.zeros(12), 0, 0
                roi = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
                info = make(
                    "sensor_msgs/CameraInfo", header(0, name), camera.height, camera.width, *lens, roi
                )
                for space in spaces:
                    write(f"{space}/{name}/camera_info", 1, info)
                place = make("geometry_msgs/Vector3", x, 0, 0), make("geometry_msgs/Quaternion", 0, 0, 0, 1)
                links.append(
                    make(
                        "geometry_msgs/TransformStamped",
                        header(0, "base"),
                        name,
                        make("geometry_msgs/Transform", *place),
                    )
                )
            if tf:
                write("/tf_static", 1, make("tf2_msgs/TFMessage", links))
            for number in range(frames):
                ns, bgr[:8, :8] = 10**6 + number * 33_000_000, number * 10 % 256
                for space in spaces:
                    write(
                        f"{space}/color/image_raw" + "/compressed" * compressed,
                        ns,
                        image(ns, "color", bgr, "bgr8"),
                    )
                    message = image(ns + 4_000_000, "depth", depth, "32FC1" if metres else "16UC1")
                    write(
                        f"{space}/depth/image_rect_raw" + "/compressedDepth" * compressed,
                        ns + 9_000_000,
                        message,
                    )
        return path

    return save
