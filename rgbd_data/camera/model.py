"""The pinhole camera, with OpenCV's lens distortion.

Frame: OpenCV's, with x right, y down and z forward. Pixel centres lie at whole numbers.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from rgbd_data.errors import InputError

Size = tuple[int, int]  # width and height

_DISTORTION_COUNTS = (4, 5, 8, 12, 14)
_UNDISTORTING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-3)
_CENTRE_TOLERANCE = 0.1  # of the side; lenses are mounted far better than this


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels, for a picture of `width` x `height`. A size of 0 x 0 is not known yet."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    distortion: tuple[float, ...] = ()  # OpenCV's k1, k2, p1, p2, k3, ...; for a fisheye, k1 to k4
    fisheye: bool = False

    @classmethod
    def from_field_of_view(cls, degrees: float, width: int, height: int) -> Camera:
        """A centred camera that sees `degrees` across the picture's longer side."""
        focal = max(width, height) / 2 / math.tan(math.radians(degrees) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)

    @classmethod
    def from_matrix(
        cls, K: Any, width: int, height: int, distortion: Any = (), fisheye: bool = False
    ) -> Camera:
        """From a camera matrix or its transpose. Raises TypeError or ValueError if it cannot be one."""
        matrix, coefficients = np.asarray(K, float).reshape(3, 3), np.asarray(distortion, float).ravel()
        if matrix[2, :2].any() and not matrix[:2, 2].any():
            matrix = matrix.T
        fx, _, cx, _, fy, cy, _, _, _ = matrix.ravel().tolist()
        if not (np.isfinite(matrix).all() and min(fx, fy) > 0):
            raise ValueError("K is not nine finite numbers with positive focal lengths")
        if not (fisheye or coefficients.any()):
            return cls(fx, fy, cx, cy, width, height)
        if not np.isfinite(coefficients).all() or len(coefficients) > 14 or coefficients[4:].any() & fisheye:
            raise ValueError("the distortion is not one of OpenCV's models")
        count = 4 if fisheye else next(n for n in _DISTORTION_COUNTS if n >= len(coefficients))
        return cls(fx, fy, cx, cy, width, height, (*coefficients.tolist(), *[0.0] * count)[:count], fisheye)

    @property
    def K(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @property
    def coefficients(self) -> np.ndarray:
        """The distortion as OpenCV takes it. It misreads whole numbers."""
        return np.array(self.distortion or (0, 0, 0, 0), float)

    @property
    def size(self) -> Size:
        return self.width, self.height

    def undistorted(self) -> Camera:
        return replace(self, distortion=(), fisheye=False)

    def resized(self, width: int, height: int) -> Camera:
        """The camera of this picture stretched to another size."""
        sx, sy = width / self.width, height / self.height
        cx, cy = sx * (self.cx + 0.5) - 0.5, sy * (self.cy + 0.5) - 0.5
        return replace(self, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy, width=width, height=height)

    def fitted(self, width: int, height: int) -> Camera:
        """The camera of this picture scaled evenly to cover another size, then cropped about its middle."""
        scale = max(width / self.width, height / self.height)
        cx = scale * (self.cx - (self.width - 1) / 2) + (width - 1) / 2
        cy = scale * (self.cy - (self.height - 1) / 2) + (height - 1) / 2
        return replace(self, fx=self.fx * scale, fy=self.fy * scale, cx=cx, cy=cy, width=width, height=height)

    def for_picture(self, width: int, height: int) -> Camera:
        """This camera at a picture's size. A picture that it cannot have taken is refused."""
        if self.size == (width, height):
            return self
        if self.width:
            if not same_shape(self.size, (width, height)):
                raise InputError(
                    f"the camera is for {self.width} x {self.height} pictures, "
                    f"but this one is {width} x {height}; give the intrinsics of this stream"
                )
            return self.resized(width, height)
        if max(abs(self.cx / width - 0.5), abs(self.cy / height - 0.5)) > _CENTRE_TOLERANCE:
            raise InputError(
                f"the camera states no size, and its centre ({self.cx:g}, {self.cy:g}) is far from that of "
                f"this {width} x {height} picture; give the intrinsics of this stream, or state their size"
            )
        return replace(self, width=width, height=height)

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 2): where (N, 3) points in front of the camera lie in the picture."""
        if not self.distortion:
            return points[:, :2] / points[:, 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        project, still = cv2.fisheye.projectPoints if self.fisheye else cv2.projectPoints, np.zeros(3)
        pixels, _ = project(points[None].astype(float), still, still, self.K, self.coefficients)
        return pixels.reshape(-1, 2)

    def rays(self) -> np.ndarray:
        """(height, width, 3) float32: the point at z = 1 behind each pixel."""
        return self.rays_at(np.arange(self.width), np.arange(self.height)[:, None], np.float32)

    def rays_at(self, u: np.ndarray, v: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        """(..., 3): the point at z = 1 behind each place in the picture. `u` and `v` broadcast."""
        rays: np.ndarray = np.ones((*np.broadcast_shapes(u.shape, v.shape), 3), dtype)
        if self.distortion and rays.size:
            pixels = np.stack(np.broadcast_arrays(u, v), -1).reshape(-1, 1, 2).astype(float)
            K, coefficients = self.K, self.coefficients
            if self.fisheye:
                ideal = cv2.fisheye.undistortPoints(pixels, K, coefficients, P=K)
            else:
                ideal = cv2.undistortImagePoints(pixels, K, coefficients, None, _UNDISTORTING)
            u, v = ideal.reshape(-1, 2).T.reshape(2, *rays.shape[:-1])
        rays[..., 0], rays[..., 1] = (u - self.cx) / self.fx, (v - self.cy) / self.fy
        return rays


def same_shape(size: Size, other: Size) -> bool:
    """Whether one picture could be the other at another resolution."""
    (small_width, small_height), (width, height) = sorted((size, other))
    return abs(height * small_width / width - small_height) <= 1
