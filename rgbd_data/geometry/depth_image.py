"""The depth picture of one posed mesh."""

import numba
import numpy as np

from rgbd_data.geometry.raster import edge_functions, pixel_bounds, project_corners, row_span
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.vectors import add


def render_depth(
    vertices: np.ndarray,
    faces: np.ndarray,
    cad_to_camera: RigidTransform,
    K: np.ndarray,
    size: tuple[int, int],
) -> np.ndarray:
    """(H, W) float32 z, with 0 where the mesh does not show, for a pinhole and a (W, H)."""
    inverse_z = np.zeros(size[::-1], np.float32)
    matrix = K @ np.column_stack([cad_to_camera.rotation, cad_to_camera.translation])
    vertices, faces = np.ascontiguousarray(vertices, np.float32), np.ascontiguousarray(faces, np.int32)
    draw_mesh(inverse_z, np.empty(inverse_z.shape, np.int32), matrix, vertices, faces, False)
    return np.divide(1, inverse_z, out=inverse_z, where=inverse_z > 0)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def draw_mesh(
    inverse_z: np.ndarray,
    face_id: np.ndarray,
    matrix: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    closed: bool,
) -> None:
    """Keep the nearest 1 / z at each pixel, and its face. `matrix`, 3 x 4, gives (x z, y z, z)."""
    height, width = inverse_z.shape
    for face in range(len(faces)):
        corners = project_corners(matrix, vertices, faces, face)
        x0, x1, y0, y1 = pixel_bounds(corners, closed, width, height)
        if y0 >= y1:
            continue
        edges, _ = edge_functions(corners)
        plane = add(add(edges[0], edges[1]), edges[2])
        for y in range(y0, y1):
            first, end = row_span(edges, y, x0, x1)
            for x in range(first, end):
                value = plane[0] * x + plane[1] * y + plane[2]
                if value > inverse_z[y, x]:
                    inverse_z[y, x], face_id[y, x] = value, face
