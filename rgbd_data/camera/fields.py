"""One camera from named fields, as OpenCV, ROS, Open3D, BOP, Kalibr and RealSense all spell them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from rgbd_data.camera.model import Camera

Fields = dict[str, Any]

_MATRIX = ("cameramatrix", "intrinsicmatrix", "k", "camk", "mtx", "intrinsics", "intrinsic")
_DISTORTION = (
    *("distortioncoefficients", "distortioncoeffs", "distortioncoeff", "distortion"),
    *("distcoeffs", "distcoefs", "distcoeff", "dist", "coeffs", "d"),
)
_NAMED_DISTORTION = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_PINHOLE_MODELS = "pinhole|perspective|plumb|rational|rad.*tan|brown|opencv|none|rectified"
_FISHEYE_MODELS = "equi|fisheye|kannala"
_OTHER_MODELS = "omni|eucm|theta|^ds$|^fov$"
_LEAST_FOCAL_PX = 5


def plain_keys(document: Any) -> Fields:
    """`Camera.fx` as `fx` and `cam_K` as `camk`. Anything but a mapping has no fields."""
    items = document.items() if isinstance(document, Mapping) else ()
    return {re.sub(r"^camera1?\.|[\W_]", "", str(key).lower()): value for key, value in items}


def flattened(document: Any) -> Fields:
    """`plain_keys`, with those of inner groups too. An outer key wins."""
    fields = plain_keys(document)
    groups = (key for key, value in fields.items() if isinstance(value, Mapping) and key != "roi")
    inner = {key: flattened(fields[key]) for key in groups if "data" not in fields[key]}
    outer = {key: value for key, value in fields.items() if key not in inner}
    return {key: value for group in inner.values() for key, value in group.items()} | outer


def numbers(value: Any) -> np.ndarray:
    """A flat array from a list, nested lists, an OpenCV or ROS matrix, or text."""
    if isinstance(value, Mapping):
        value = value["data"]
    if isinstance(value, str):
        value = re.sub(r'#.*|array|[][(),;"]', " ", value).split()
    return np.asarray(value, float).ravel()


def first(fields: Fields, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def has_camera(fields: Fields) -> bool:
    return "fx" in fields or first(fields, *_MATRIX) is not None


def camera_from(fields: Fields) -> Camera:
    """Raises KeyError, TypeError or ValueError if the fields cannot describe a camera."""
    if (values := first(fields, *_MATRIX)) is None:
        centre = (fields[f"pp{axis}" if f"pp{axis}" in fields else f"c{axis}"] for axis in "xy")
        values = [fields["fx"], fields["fy"], *centre]
    keys = "distortionmodel", "cameramodel", "model", "type", "distortion"
    models = [fields[key].lower() for key in keys if isinstance(fields.get(key), str)]
    if unknown := [name for name in models if re.search(_OTHER_MODELS, name)]:
        raise ValueError(f"the lens model '{unknown[0]}' is not read; calibrate as a pinhole or a fisheye")
    fisheye = any(re.search(_FISHEYE_MODELS, name) for name in models) or fields.get("fisheye") is True
    fisheye |= str(fields.get("fisheyemodel")) == "1"
    if re.search(f"{_PINHOLE_MODELS}|{_FISHEYE_MODELS}", str(fields.get("distortion")).lower()):
        fields = fields | {"distortion": None}  # the model's name, as RealSense gives it
    if (distortion := first(fields, *_DISTORTION)) is None:
        distortion = [
            fields.get(key, 0) for key in (("k1", "k2", "k3", "k4") if fisheye else _NAMED_DISTORTION)
        ]
    camera = Camera.from_matrix(matrix_from(values), *_size(fields), numbers(distortion), fisheye)
    return plausible(camera)


def matrix_from(value: Any) -> np.ndarray:
    """3 x 3, from that, from the corner of a 3 x 4 or 4 x 4 matrix, or from fx, fy, cx and cy."""
    values = numbers(value)
    if len(values) == 4:
        fx, fy, cx, cy = values
        return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    if len(values) not in (9, 12, 16):
        raise ValueError(f"its camera matrix has {len(values)} numbers, not 9")
    matrix = values.reshape(-1, 3 if len(values) == 9 else 4)[:3, :3]
    if matrix[2, 2] != 1 or (matrix[2, :2].any() and matrix[:2, 2].any()):
        raise ValueError("its camera matrix does not end in 0, 0, 1")
    if abs(matrix[0, 1]) + abs(matrix[1, 0]) > 0.005 * abs(matrix[0, 0]) > 0:
        raise ValueError("its camera matrix is skewed")
    return matrix


def plausible(camera: Camera) -> Camera:
    if min(camera.fx, camera.fy) < _LEAST_FOCAL_PX or not 0.4 < camera.fx / camera.fy < 2.5:
        raise ValueError(f"its focal lengths are {camera.fx:g} and {camera.fy:g}; are they in pixels?")
    width, height = camera.size if camera.width else (np.inf, np.inf)
    if not (1 < camera.cx < width - 1 and 1 < camera.cy < height - 1):
        size = f" of {width} x {height}" if camera.width else ""
        raise ValueError(f"its centre ({camera.cx:g}, {camera.cy:g}) is not inside a picture{size}")
    return camera


def rectified_from(fields: Fields, raw: Camera) -> Camera | None:
    """The camera of a ROS projection matrix. RealSense leaves that matrix at zero."""
    values = first(fields, "projectionmatrix", "p")
    if values is None or not numbers(values).any():
        return None
    return Camera.from_matrix(matrix_from(values), *raw.size)


def mm_per_unit_from(fields: Fields) -> float | None:
    """Tools give one name to three things, whose sizes are far apart."""
    if (stated := first(fields, "depthscale", "depthunits", "depthmapfactor", "pngdepthscale")) is None:
        return None
    (scale,) = numbers(stated).tolist()
    if not 0 < scale < np.inf:
        raise ValueError("its depth_scale must be a positive number")
    if scale >= 100:  # Open3D's units in a metre
        return 1000 / scale
    return round(scale * 1000, 6) if scale <= 0.005 else scale  # RealSense's metres, or BOP's mm, in a unit


def _size(fields: Fields) -> tuple[int, int]:
    sides = first(fields, "resolution", "imagesize")
    if sides is None:
        sides = [first(fields, f"image{name}", name, name[0], f"resolution{axis}") for name, axis in _SIDES]
        if sides == [None, None]:
            return 0, 0
    width, height = numbers(sides.replace("x", " ") if isinstance(sides, str) else sides)
    if not (width >= 1 <= height and width % 1 == height % 1 == 0):
        raise ValueError("its width and height must be positive whole numbers")
    return int(width), int(height)


_SIDES = (("width", "x"), ("height", "y"))
