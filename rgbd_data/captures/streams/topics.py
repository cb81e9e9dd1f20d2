"""Finding a recording's colour and depth topics, and its calibration."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_data.camera import Calibration, Camera
from rgbd_data.camera.fields import Fields, camera_from, numbers, plain_keys, rectified_from
from rgbd_data.captures.pairing import says_rectified
from rgbd_data.captures.streams.bags import Bag
from rgbd_data.errors import InputError
from rgbd_data.geometry.rigid import RigidTransform

_NO_COLOUR = r"depth|infra|confidence|disparity|mask|fisheye|(?<![a-z])ir(?![a-z])"
_TF_MESSAGES = 200  # in which a camera's fixed frames are looked for
_UNMOVED = RigidTransform(np.eye(3), np.zeros(3))


def choose_topics(bag: Bag, named: Sequence[str]) -> list[str]:
    """The colour topic and, if there is one, the depth topic."""
    images = [name for name, topic in bag.topics.items() if topic.type in ("Image", "CompressedImage")]
    listed = f"its image topics are {', '.join(images)}" if images else "it has no image topic"
    if named:
        by_name = {name.strip("/"): name for name in images}
        if missing := [name for name in named if name.strip("/") not in by_name]:
            raise InputError(f"has no images on {missing[0]}; {listed}")
        return [by_name[name.strip("/")] for name in named]
    colours = [name for name in images if not re.search(_NO_COLOUR, name.lower())]
    colours = [name for name in colours if re.search("(colou?r|rgb).*/", name.lower())] or colours
    depths = [name for name in images if "depth" in name.lower() and "infra" not in name.lower()]
    # Of one camera's topics, take depth that is aligned already, and pictures that are not compressed.
    depths = [name for name in depths if re.search("align|regist|to_(rgb|colou?r)", name.lower())] or depths
    if not colours or any(
        len(set(map(os.path.dirname, map(_uncompressed, kind)))) > 1 for kind in (colours, depths)
    ):
        raise InputError(f"name its colour and depth with --topics COLOUR,DEPTH; {listed}")
    depth = min(
        depths, key=lambda name: (name != _uncompressed(name), not says_rectified(name)), default=None
    )
    rectified = says_rectified(depth or "") and "regist" in (depth or "")
    colour = min(colours, key=lambda name: (name != _uncompressed(name), says_rectified(name) != rectified))
    return [colour, depth] if depth else [colour]


def recorded_calibration(bag: Bag, topics: list[str]) -> Calibration | None:
    """`depth` is set only if the depth is seen from another camera than the colour."""
    infos = [_first(bag, _nearest(bag, topic, "/camera_info$")) for topic in topics]
    cameras = [info and _camera(info, topic) for info, topic in zip(infos, topics, strict=True)]
    unit = _first(bag, next((name for name in bag.topics if re.search("Depth.Units/value", name)), None))
    if cameras[0] is None:
        return None
    calibration = Calibration((cameras[0],), mm_per_unit=unit and round(float(unit.data) * 1000, 6))
    if len(topics) == 1 or cameras[1] is None:
        return calibration
    if all(native := [_first(bag, _nearest(bag, topic, r"_\d+/tf/\w+$")) for topic in topics]):
        to_colour, to_depth = map(_rigid, native)  # RealSense gives each stream's from a reference stream
        return replace(calibration, depth=(cameras[1],), depth_to_colour=to_colour @ to_depth.inverse())
    colour_frame, depth_frame = (
        info.header.frame_id.strip("/") if hasattr(info, "header") else "" for info in infos
    )
    if colour_frame == depth_frame and np.allclose(
        cameras[1].resized(*calibration.colour[0].size).K, calibration.colour[0].K
    ):
        link = None if cameras[1].distortion == calibration.colour[0].distortion else _UNMOVED
        return replace(calibration, depth=(cameras[1],), depth_to_colour=link) if link else calibration
    link = _between(bag, depth_frame, colour_frame) if colour_frame and depth_frame else None
    return replace(calibration, depth=(cameras[1],), depth_to_colour=link)


def _uncompressed(topic: str) -> str:
    return re.sub("/compressed(Depth)?$", "", topic)


def _nearest(bag: Bag, image_topic: str, pattern: str) -> str | None:
    """The topic of this name in the image's own namespace, or in RealSense's stream."""
    space = re.sub("/image/data$", "/image", _uncompressed(image_topic)).rpartition("/")[0]
    names = (name for name in bag.topics if re.search(pattern, name) and name.startswith(f"{space}/"))
    return min(names, key=len, default=None)


def _first(bag: Bag, topic: str | None) -> Any:
    return next((message for _, _, message in bag.messages(topic)), None) if topic else None


def _fields(message: Any) -> Fields:
    """A RealSense `.db3` holds its calibration as text: `fx=613.2;fy=613.4`."""
    text = getattr(message, "data", None)
    return plain_keys(dict(item.partition("=")[::2] for item in text.split(";")) if text else vars(message))


def _camera(info: Any, topic: str) -> Camera | None:
    """None for a camera that was never calibrated, whose matrix ROS leaves at zero."""
    fields = _fields(info)
    if not np.any(fields.get("k", True)):
        return None
    try:
        camera = camera_from(fields)
        return rectified_from(fields, camera) or camera.undistorted() if says_rectified(topic) else camera
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"the camera_info of {topic} cannot be a camera: {error}") from error


def _between(bag: Bag, source: str, target: str) -> RigidTransform | None:
    """The transform from one frame to another, through the tree of `/tf_static` and `/tf`."""
    parents = {}
    for topic in (name for name, topic in bag.topics.items() if topic.type in ("TFMessage", "tfMessage")):
        for _, _, message in itertools.islice(bag.messages(topic), _TF_MESSAGES):
            for link in message.transforms:
                parents[link.child_frame_id.strip("/")] = (
                    link.header.frame_id.strip("/"),
                    _rigid(link.transform),
                )

    def ancestors(frame: str) -> dict[str, RigidTransform]:
        found = {frame: _UNMOVED}
        while frame in parents and (parent := parents[frame][0]) not in found:
            found[parent], frame = parents[frame][1] @ found[frame], parent
        return found

    from_source, from_target = ancestors(source), ancestors(target)
    shared = next((frame for frame in from_source if frame in from_target), None)
    return None if shared is None else from_target[shared].inverse() @ from_source[shared]


def _rigid(message: Any) -> RigidTransform:
    try:
        q, t = (_fields(message)[key] for key in ("rotation", "translation"))
        if isinstance(q, str):
            return RigidTransform(numbers(q).reshape(3, 3).T, 1000 * numbers(t).reshape(3))
        return RigidTransform(
            Rotation.from_quat([q.x, q.y, q.z, q.w]).as_matrix(), 1000 * np.array([t.x, t.y, t.z])
        )
    except (KeyError, ValueError) as error:
        raise InputError(f"one of its transforms is malformed: {error}") from error
