"""A posed part in the frame's own pixels."""

from typing import NamedTuple

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.detector.pose.templates import Template
from rgbd_data.geometry.depth_image import draw_mesh
from rgbd_data.geometry.rigid import RigidTransform

_MARGIN_PX = 3
_FINER = 2  # for a distorted lens, the pinhole's picture is drawn this much finer, and then sampled


class Painted(NamedTuple):
    window: tuple[slice, slice]  # of the frame
    rays: np.ndarray  # (h, w, 3), as `Camera.rays`
    z: np.ndarray  # (h, w) float32; 0 off the part
    face: np.ndarray  # (h, w) int32
    cut_off: bool  # by the edge of the frame


def paint(template: Template, mesh_to_camera: RigidTransform, camera: Camera) -> Painted | None:
    """None if nothing of it is in the frame."""
    solid = template.solid
    points = mesh_to_camera.apply(solid.vertices)
    if points[:, 2].min() <= 0:
        return None
    pixels = camera.project(points)
    low, high = np.floor(pixels.min(0)) - _MARGIN_PX, np.ceil(pixels.max(0)) + _MARGIN_PX + 1
    (x0, y0), (x1, y1) = np.clip((low, high), 0, camera.size).astype(int).tolist()
    if x0 >= x1 or y0 >= y1:
        return None
    rays = camera.rays_at(np.arange(x0, x1), np.arange(y0, y1)[:, None], np.float32)
    K, shape, sampled = camera.K - [[0, 0, x0], [0, 0, y0], [0, 0, 0]], rays.shape[:2], np.s_[:, :]
    if camera.distortion:
        focal, corner = _FINER * camera.fx, rays[..., :2].min((0, 1))
        u, v = np.rint(focal * (rays[..., :2] - corner)).astype(int).transpose(2, 0, 1)
        K = Camera(focal, focal, -focal * corner[0], -focal * corner[1], 0, 0).K
        shape, sampled = (v.max() + 1, u.max() + 1), (v, u)
    inverse_z, face = np.zeros(shape, np.float32), np.zeros(shape, np.int32)
    matrix = K @ np.column_stack([mesh_to_camera.rotation, mesh_to_camera.translation])
    draw_mesh(inverse_z, face, matrix, solid.vertices, solid.faces, solid.closed)
    z = np.divide(1, inverse_z, out=inverse_z, where=inverse_z > 0)[sampled]
    cut_off = bool((pixels < -1).any() or (pixels > camera.size).any())
    return Painted(np.s_[y0:y1, x0:x1], rays, z, face[sampled], cut_off) if z.any() else None
