"""Registering depth to colour: the depth camera's picture as the colour camera would have seen it."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.rigid import RigidTransform

_WIDEST_RAY = 2.5  # x / z at 68 degrees from the axis; a lens model says little beyond that


@dataclass(frozen=True)
class Registration:
    depth: Camera
    colour: Camera
    depth_to_colour: RigidTransform

    def __call__(self, depth_mm: np.ndarray) -> np.ndarray:
        """uint16 z in the colour camera's frame and pixels, with 0 where the depth camera saw nothing."""
        from rgbd_data.captures.splatting import splat

        pinhole, lens = _pinhole_view(self.colour)
        motion = pinhole.K @ np.column_stack(
            [self.depth_to_colour.rotation, self.depth_to_colour.translation]
        )
        registered = splat(depth_mm, _corner_rays(self.depth), motion, pinhole.width, pinhole.height)
        return registered if lens is None else cv2.remap(registered, lens, None, cv2.INTER_NEAREST)


@functools.lru_cache(4)
def _corner_rays(camera: Camera) -> np.ndarray:
    return camera.rays_at(np.arange(camera.width + 1) - 0.5, np.arange(camera.height + 1)[:, None] - 0.5)


@functools.lru_cache(4)
def _pinhole_view(camera: Camera) -> tuple[Camera, np.ndarray | None]:
    """A pinhole camera that sees all that `camera` does, and where each of the latter's pixels lies in it."""
    if not camera.distortion:
        return camera, None
    rays = camera.rays()[..., :2]
    seen = np.abs(rays).max(-1) < _WIDEST_RAY
    places = np.where(seen[..., None], rays * np.array((camera.fx, camera.fy), np.float32), 0)
    corner = np.floor(places.min((0, 1)))
    width, height = (np.ceil(places.max((0, 1))) - corner + 1).astype(int).tolist()
    pinhole = Camera(camera.fx, camera.fy, -float(corner[0]), -float(corner[1]), width, height)
    return pinhole, np.where(seen[..., None], places - corner, np.float32(-1))
