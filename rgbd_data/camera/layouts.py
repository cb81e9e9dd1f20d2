"""The layouts of calibration files. Each takes a parsed file, and gives None unless it is in that layout."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rgbd_data.camera.calibration import Calibration
from rgbd_data.camera.fields import (
    Fields,
    camera_from,
    first,
    flattened,
    has_camera,
    matrix_from,
    mm_per_unit_from,
    numbers,
    plain_keys,
    plausible,
    rectified_from,
)
from rgbd_data.camera.model import Camera
from rgbd_data.geometry.rigid import RigidTransform

_COLOUR, _DEPTH = "colou?r|rgb", "depth|infra_?1|(?<![a-z])ir(?![a-z])"
# Each depth mode's picture size, the side of the binned sensor, and the picture's corner on that.
_AZURE_DEPTH_MODES = (
    ((640, 576), 1024, (192, 180)),
    ((320, 288), 512, (96, 90)),
    ((1024, 1024), 1024, (0, 0)),
    ((512, 512), 512, (0, 0)),
)


class SeveralCameras(ValueError):
    """A file of no known layout describes more than one."""


def _azure_kinect(document: Any) -> Calibration | None:
    if "calibrationinformation" not in plain_keys(document):
        return None
    cameras = {one["Location"][-2:]: one for one in document["CalibrationInformation"]["Cameras"]}

    def camera(entry: Fields, size: tuple[int, int], sensor: Any, corner: tuple[int, int]) -> Camera:
        cx, cy, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1 = entry["Intrinsics"]["ModelParameters"][:14]
        pixels = np.r_[np.multiply((fx, fy), sensor), np.multiply((cx, cy), sensor) - corner - 0.5]
        return plausible(Camera.from_matrix(matrix_from(pixels), *size, (k1, k2, p1, p2, k3, k4, k5, k6)))

    colour, depth = cameras["V0"], cameras["D0"]
    sensor = int(colour["SensorWidth"]), int(colour["SensorHeight"])
    return Calibration(
        (camera(colour, sensor, sensor, (0, 0)),),
        tuple(camera(depth, *mode) for mode in _AZURE_DEPTH_MODES),
        _rigid(colour["Rt"]["Rotation"], colour["Rt"]["Translation"]),
        whole_sensor=True,
    )


def _oak(document: Any) -> Calibration | None:
    """The pipeline decides which camera depth is seen from, so the file cannot say."""
    if "cameradata" not in plain_keys(document):
        return None
    fields = plain_keys(dict(document["cameraData"])[0])  # socket 0 holds the colour camera
    if not (camera := camera_from(fields | {"fisheye": fields.get("cameratype") == 1})).width:
        raise KeyError("width")
    return Calibration((camera,), whole_sensor=True)


def _kalibr(document: Any) -> Calibration | None:
    fields = plain_keys(document)
    if "cam0" not in fields:
        return None
    cameras = [plain_keys(fields[name]) for name in (f"cam{n}" for n in range(len(fields))) if name in fields]
    topics = [str(camera.get("rostopic", "")).lower() for camera in cameras]
    depths = [n for n, topic in enumerate(topics) if re.search(_DEPTH, topic)]
    colours = [n for n, topic in enumerate(topics) if re.search(_COLOUR, topic) and n not in depths]
    if len(cameras) > 1 and len(colours) != 1:
        raise ValueError("no one rostopic says color or rgb; keep only the colour camera, as cam0")
    own = colours[0] if colours else 0
    calibration = Calibration((camera_from(cameras[own]),))
    if len(depths) != 1 or len(cameras) == 1:
        return calibration
    from_first = [RigidTransform(np.eye(3), np.zeros(3))]
    for camera in cameras[1:]:
        from_first.append(_transform(camera["tcncnm1"]) @ from_first[-1])
    depth_to_colour = from_first[own] @ from_first[depths[0]].inverse()
    return replace(calibration, depth=(camera_from(cameras[depths[0]]),), depth_to_colour=depth_to_colour)


def _bop_scene(document: Any) -> Calibration | None:
    entries = plain_keys(document)
    if not (entries and all(key.isdecimal() and "camk" in plain_keys(entries[key]) for key in entries)):
        return None
    frames = {}
    for key, fields in zip(entries, map(plain_keys, entries.values()), strict=True):
        camera = Camera.from_matrix(fields["camk"], 0, 0)  # that of a crop may have its centre anywhere
        frames[int(key)] = Calibration((camera,), mm_per_unit=mm_per_unit_from(fields))
    return replace(frames[min(frames)], by_frame=frames)


def _realsense_stereo(document: Any) -> None:
    if "rectified0fx" in plain_keys(document):
        raise ValueError("it holds the stereo cameras alone; save what `rs-enumerate-devices -c` prints")


def _named_streams(document: Any) -> Calibration | None:
    """Groups such as `color_intrinsics` and `depth_intrinsics`, perhaps with `depth_to_color`."""
    fields = plain_keys(document)
    links = [key for key in fields if re.search(f"extrinsic|(depth|{_COLOUR})(to|2)(depth|{_COLOUR})", key)]

    def streams(words: str) -> list[Fields]:
        groups = (flattened(fields[key]) for key in fields if re.search(words, key) and key not in links)
        return [group for group in groups if has_camera(group)]

    colours, depths = streams(f"^(?!.*depth).*({_COLOUR})"), streams("^(?!.*align).*depth")
    if not colours:
        return None
    if len(colours) > 1 or len(depths) > 1:
        raise ValueError("it holds several colour or depth cameras; keep one of each")
    scale = mm_per_unit_from(flattened(document))
    calibration = Calibration((camera_from(colours[0]),), tuple(map(camera_from, depths)), None, scale)
    if not (depths and links):
        return calibration
    link = _transform(fields[links[0]], by_columns="ppx" in colours[0])
    backwards = re.search(f"({_COLOUR})(to|2)depth", links[0])
    return replace(calibration, depth_to_colour=link.inverse() if backwards else link)


def _one_camera(document: Any) -> Calibration | None:
    groups = [value for value in plain_keys(document).values() if has_camera(flattened(value))]
    if len(groups) > 1 or "m2" in plain_keys(document) or "cameramatrix2" in plain_keys(document):
        raise SeveralCameras("it holds several cameras; name them color and depth, or keep the colour camera")
    if not has_camera(fields := flattened(document)):
        return None
    camera = camera_from(fields)
    return Calibration((camera,), (), None, mm_per_unit_from(fields), rectified_from(fields, camera))


def _realsense_listing(text: Any) -> Calibration | None:
    """What `rs-enumerate-devices -c` prints."""
    if not (isinstance(text, str) and 'Intrinsic of "' in text):
        return None
    streams: dict[str, dict[Camera, None]] = {"Color": {}, "Depth": {}}
    for name, lines in re.findall(r'Intrinsic of "(Color|Depth)".*\n((?:[ \t]*\w[\w ()]*:.*\n?)+)', text):
        streams[name][camera_from(_lines(lines, ":"))] = None
    if not streams["Color"] or len({one.size for one in streams["Color"]}) < len(streams["Color"]):
        raise ValueError("it must list the colour streams of exactly one camera")
    link = re.search(
        r'from "Depth"\s+To\s+"Color"\s*:\s*Rotation Matrix:([^T]+)Translation Vector:(.+)', text
    )
    return Calibration(tuple(streams["Color"]), tuple(streams["Depth"]), link and _rigid(link[1], link[2]))


def _realsense_text(text: Any) -> Calibration | None:
    """The Viewer's `_metadata.csv`, or a printed `rs.intrinsics`."""
    if not isinstance(text, str):
        return None
    if found := re.search(r"\[ *(\d+x\d+) +p\[([^]]+)] +f\[([^]]+)] +([\w ]+)\[([^]]+)]", text):
        size, centre, focal, model, coefficients = found.groups()
        fields = {"resolution": size, "k": f"{focal} {centre}", "model": model, "coeffs": coefficients}
    elif "ppx" not in (fields := _lines(text, ",")):
        return None
    return Calibration((camera_from(fields),))


def _bare_matrix(document: Any) -> Calibration | None:
    try:
        values = None if isinstance(document, Mapping) else numbers(document)
    except TypeError, ValueError:
        return None
    return None if values is None or len(values) < 4 else Calibration((camera_from({"k": values}),))


def _lines(text: str, separator: str) -> Fields:
    pairs = (line.partition(separator) for line in text.splitlines())
    return plain_keys({key: value.strip() for key, _, value in pairs if value.strip()})


def _transform(value: Any, by_columns: bool = False) -> RigidTransform:
    """From a 4 x 4 matrix, or a rotation and a translation. RealSense lists a rotation `by_columns`."""
    fields = plain_keys(value)
    if (rotation := first(fields, "rotation", "r")) is None:
        matrix = numbers(value).reshape(-1, 4)[:3]
        return _rigid(matrix[:, :3], matrix[:, 3])
    matrix = numbers(rotation).reshape(3, 3)
    return _rigid(
        matrix.T if by_columns and np.ndim(rotation) == 1 else matrix, first(fields, "translation", "t")
    )


def _rigid(rotation: Any, translation: Any) -> RigidTransform:
    """No two lenses of one camera are under 1 mm or over 1 m apart, so the length tells the unit."""
    matrix, offset = numbers(rotation).reshape(3, 3), numbers(translation).reshape(3)
    if not (np.allclose(matrix @ matrix.T, np.eye(3), atol=0.01) and np.isfinite(offset).all()):
        raise ValueError("the transform between its cameras is not a rotation and a translation")
    return RigidTransform(matrix, offset * 1000 if np.linalg.norm(offset) < 1 else offset)


LAYOUTS: dict[str, Callable[[Any], Calibration | None]] = {
    "Azure Kinect": _azure_kinect,
    "OAK-D": _oak,
    "Kalibr": _kalibr,
    "BOP scene": _bop_scene,
    "RealSense Viewer's calibration": _realsense_stereo,
    "colour and depth streams": _named_streams,
    "one camera's fields": _one_camera,
    "rs-enumerate-devices": _realsense_listing,
    "RealSense intrinsics": _realsense_text,
    "a bare matrix": _bare_matrix,
}
