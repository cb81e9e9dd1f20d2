"""A mesh as BOP wants it: its centred PLY file, its measures, and its silhouette beyond the picture."""

import math

import numba
import numpy as np
import trimesh

from rgbd_data.camera import Camera
from rgbd_data.dataset.models import PartModel
from rgbd_data.dataset.records import Record
from rgbd_data.geometry.rigid import RigidTransform


class BopMesh:
    """A dataset's mesh, moved so that the middle of its bounding box is the origin, as BOP has it."""

    def __init__(self, model: PartModel) -> None:
        self._model = model
        self.mesh_to_cad = RigidTransform(np.eye(3), model.centre_mm)
        self._vertices, self._faces = model.vertices - model.centre_mm, model.faces

    def ply(self) -> bytes:
        """With normals, and colours at the vertices: BOP's toolkit reads no others."""
        mesh = trimesh.Trimesh(self._vertices, self._faces, vertex_colors=self._model.colours, process=False)
        return trimesh.exchange.ply.export_ply(mesh, vertex_normal=True)

    def info(self) -> Record:
        """Its entry in `models_info.json`."""
        low, size = self._vertices.min(axis=0), np.ptp(self._vertices, axis=0)
        names = [f"{what}_{axis}" for what in ("min", "size") for axis in "xyz"]
        box = dict(zip(names, [*low.tolist(), *size.tolist()], strict=True))
        symmetries = self._model.symmetries.moved(self.mesh_to_cad.inverse())
        return {"diameter": self._model.diameter_mm} | box | symmetries.to_bop()

    def overhang(
        self, camera: Camera, mesh_to_camera: RigidTransform
    ) -> tuple[int, tuple[int, int, int, int] | None]:
        """The silhouette's pixels outside the picture, and the box of all of it.

        As in BOP's toolkit, it is followed for one picture's width and height beyond each edge.
        """
        KR, Kt = camera.K @ mesh_to_camera.rotation, camera.K @ mesh_to_camera.translation
        count, x0, y0, x1, y1 = _overhang(self._vertices, self._faces, KR, Kt, camera.width, camera.height)
        return count, (x0, y0, x1, y1) if x1 > x0 else None


@numba.njit(cache=True, nogil=True)
def _overhang(
    vertices: np.ndarray, faces: np.ndarray, KR: np.ndarray, Kt: np.ndarray, width: int, height: int
) -> tuple[int, int, int, int, int]:
    points = np.empty((len(vertices), 3))  # on a canvas of three by three pictures
    for i, (x, y, z) in enumerate(vertices):
        u = KR[0, 0] * x + KR[0, 1] * y + KR[0, 2] * z + Kt[0]
        v = KR[1, 0] * x + KR[1, 1] * y + KR[1, 2] * z + Kt[1]
        w = KR[2, 0] * x + KR[2, 1] * y + KR[2, 2] * z + Kt[2]
        points[i] = (u / w + width, v / w + height, 1.0) if w > 1e-3 else (0.0, 0.0, 0.0)
    canvas = np.zeros((3 * height, 3 * width), np.bool_)
    x0, y0, x1, y1, count = 3 * width, 3 * height, 0, 0, 0
    for a, b, c in faces:
        if not (points[a, 2] and points[b, 2] and points[c, 2]):
            continue
        top, bottom = (
            min(points[a, 1], points[b, 1], points[c, 1]),
            max(points[a, 1], points[b, 1], points[c, 1]),
        )
        for row in range(max(math.ceil(top), 0), min(math.floor(bottom) + 1, 3 * height)):
            left, right = 1e9, -1e9
            for p, q in ((a, b), (b, c), (c, a)):
                rise = points[q, 1] - points[p, 1]
                along = (row - points[p, 1]) / rise if rise else -1.0
                if 0 <= along <= 1:
                    crossing = points[p, 0] + along * (points[q, 0] - points[p, 0])
                    left, right = min(left, crossing), max(right, crossing)
            for column in range(max(math.ceil(left), 0), min(math.floor(right) + 1, 3 * width)):
                if not canvas[row, column]:
                    canvas[row, column] = True
                    count += not (width <= column < 2 * width and height <= row < 2 * height)
                    x0, y0, x1, y1 = min(x0, column), min(y0, row), max(x1, column + 1), max(y1, row + 1)
    return count, x0 - width, y0 - height, x1 - width, y1 - height
