"""The pinhole camera.

Frame: OpenCV's, with x right, y down and z forward. Pixel centres lie at whole numbers.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import read_document


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, for a picture of `width` x `height`."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    @classmethod
    def from_field_of_view(cls, degrees: float, width: int, height: int) -> "Camera":
        """A centred camera that sees `degrees` across the picture's longer side."""
        focal = max(width, height) / 2 / math.tan(math.radians(degrees) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)

    @classmethod
    def from_matrix(cls, K: Any, width: int, height: int) -> "Camera":
        """From a row-major camera matrix. Raises TypeError or ValueError if it cannot be one."""
        fx, _, cx, _, fy, cy, _, _, _ = values = np.asarray(K, float).ravel().tolist()
        if not (all(map(math.isfinite, values)) and min(fx, fy) > 0):
            raise ValueError("K is not nine finite numbers with positive focal lengths")
        return cls(fx, fy, cx, cy, width, height)

    @property
    def K(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of this picture stretched to another size."""
        sx, sy = width / self.width, height / self.height
        cx, cy = sx * (self.cx + 0.5) - 0.5, sy * (self.cy + 0.5) - 0.5
        return Camera(self.fx * sx, self.fy * sy, cx, cy, width, height)

    def fitted(self, width: int, height: int) -> "Camera":
        """The camera of this picture scaled evenly to cover another size, then cropped about its middle."""
        scale = max(width / self.width, height / self.height)
        cx = scale * (self.cx - (self.width - 1) / 2) + (width - 1) / 2
        cy = scale * (self.cy - (self.height - 1) / 2) + (height - 1) / 2
        return Camera(self.fx * scale, self.fy * scale, cx, cy, width, height)

    def rays(self) -> np.ndarray:
        """(height, width, 3) float32: the point at z = 1 behind each pixel."""
        rays = np.ones((self.height, self.width, 3), np.float32)
        rays[..., 0] = (np.arange(self.width) - self.cx) / self.fx
        rays[..., 1] = (np.arange(self.height)[:, None] - self.cy) / self.fy
        return rays


def read_camera(path: Path) -> Camera:
    """Read a BOP `camera.json`, an Open3D intrinsics file or a ROS `camera_info` YAML."""
    fields = read_document(path)
    try:
        camera = _parse(fields)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path}: not a BOP camera.json, Open3D intrinsics or ROS camera_info file: {cause}"
        ) from error
    if not (np.isfinite(camera.K).all() and min(camera.fx, camera.fy, camera.width, camera.height) > 0):
        raise InputError(f"{path}: the focal lengths and the picture size must be positive numbers")
    return camera


def _parse(fields: Any) -> Camera:
    if "intrinsic_matrix" in fields:  # Open3D stores it column by column
        fx, _, _, _, fy, _, cx, cy, _ = fields["intrinsic_matrix"]
    elif "camera_matrix" in fields:  # ROS calibration file
        fx, _, cx, _, fy, cy, *_ = fields["camera_matrix"]["data"]
    elif "K" in fields or "k" in fields:  # ROS 1 and ROS 2 message
        fx, _, cx, _, fy, cy, *_ = fields.get("K") or fields["k"]
    else:
        fx, fy, cx, cy = (fields[key] for key in ("fx", "fy", "cx", "cy"))
    width, height = (int(fields.get(f"image_{key}") or fields[key]) for key in ("width", "height"))
    return Camera(float(fx), float(fy), float(cx), float(cy), width, height)
