"""Where a suction cup can hold a posed part."""

import math

import numpy as np

from rgbd_data.detector.inference.detections import SuctionSpot
from rgbd_data.detector.pose.kernels.compiling import kernel
from rgbd_data.detector.pose.painting import Painted
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.vectors import dot, rotate, subtract, times, vector

_FLAT_MM, _FLAT_SLOPE = 0.15, 0.08  # a spot stays within this, plus this share of the radius, of its plane
_STEEPEST_COSINE = math.cos(math.radians(65))  # of a spot's normal with the line of sight
_GRID = 40
_OFF_CENTRE_LOSS = 0.25  # millimetres of radius, for each millimetre from the part's middle


def suction_spot(
    painted: Painted, visible: np.ndarray, normals: np.ndarray, mesh_to_camera: RigidTransform
) -> SuctionSpot | None:
    """The widest spot, with a preference for the middle. `normals` are the faces'."""
    pose = np.column_stack([mesh_to_camera.rotation, mesh_to_camera.translation])
    spot = _best_spot(painted.rays, painted.z * visible, painted.face, normals, pose)
    return SuctionSpot(spot[:3], spot[3:6], 2 * float(spot[6])) if spot[6] > 0 else None


@kernel
def _best_spot(
    rays: np.ndarray, z: np.ndarray, face: np.ndarray, normals: np.ndarray, pose: np.ndarray
) -> np.ndarray:
    height, width = z.shape
    step = max(height, width) // _GRID + 1
    spot, best = np.zeros(7), -1e30
    for y in range(step // 2, height, step):
        for x in range(step // 2, width, step):
            if z[y, x] == 0:
                continue
            point, normal = times(vector(rays[y, x]), z[y, x]), rotate(pose, vector(normals[face[y, x]]))
            facing = -dot(normal, point) / math.sqrt(dot(point, point))
            if abs(facing) < _STEEPEST_COSINE:
                continue
            normal, arm = times(normal, math.copysign(1, facing)), subtract(point, vector(pose[:, 3]))
            loss = _OFF_CENTRE_LOSS * math.sqrt(max(dot(arm, arm) - dot(arm, normal) ** 2, 0))
            offset, radius = dot(normal, point), 1e30
            pixel_mm = z[y, x] * abs(rays[y, 1, 0] - rays[y, 0, 0]) if width > 1 else 1e30
            ring = 0
            # Square rings, outwards, until none can hold a nearer flaw.
            while ring * pixel_mm < radius and (radius - loss) * abs(facing) ** 0.5 > best:
                ring += 1 + ring // 12
                stride = 1 + ring // 12
                for row in range(y - ring, y + ring + 1):
                    edge = abs(row - y) == ring
                    for column in range(x - ring, x + ring + 1, stride if edge else 2 * ring):
                        at_y, at_x = min(max(row, 0), height - 1), min(max(column, 0), width - 1)
                        ray = vector(rays[at_y, at_x])
                        along = subtract(times(ray, offset / dot(normal, ray)), point)
                        reach = math.sqrt(dot(along, along))
                        off_plane = abs(z[at_y, at_x] * dot(normal, ray) - offset)
                        if (at_y, at_x) != (row, column) or off_plane > _FLAT_MM + _FLAT_SLOPE * reach:
                            radius = min(radius, max(reach - stride * pixel_mm, 0))
            worth = (radius - loss) * abs(facing) ** 0.5
            if worth > best and 0 < radius < 1e30:
                best, spot = worth, np.array((*point, *normal, radius))
    return spot
