"""A scene as the kernels want it: matrices multiplied out, and a level of detail chosen for each body."""

import math

import numba
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.rotations import frame_about
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.scene import LIGHTS, MATERIAL, Scene

PICTURE, SHADOW = 0, 1  # the two views that triangles are drawn in
MAX_ERROR_PX = 0.45
MAX_ERROR_MM = 1.0  # however far a part is, so that its depth stays true to the CAD file
_SHADOW_ERROR_PX = 1.5
_LAMP_DISTANCE = 20  # times the focus's distance

DRAW = np.dtype(
    [
        ("matrix", "f8", (2, 3, 4)),
        ("first_face", "i4", (2,)),
        ("faces", "i4", (2,)),
        ("closed", "u1", (2,)),
        ("to_normal", "f4", (3, 3)),
        ("scale", "f4", (3,)),
        ("material", MATERIAL),
    ],
    align=True,
)

VIEW = np.dtype(
    [
        ("to_ray", "f4", (4,)),  # a pixel's ray is (x a + b, y c + d, 1)
        ("to_shadow", "f4", (3, 4)),
        ("shadow_texel_mm", "f4"),
        ("focal_px", "f4"),
        ("labelled", "i4"),
        ("lights", LIGHTS),
    ],
    align=True,
)


def shadow_map_side(camera: Camera) -> int:
    return max(round(0.9 * math.sqrt(camera.width * camera.height)), 16)


def draw_list(scene: Scene, camera: Camera, library: Library) -> tuple[np.ndarray, np.ndarray]:
    """DRAW records, and one VIEW record."""
    distance = float(scene.focus_mm[2])
    side = shadow_map_side(camera)
    texel_mm = 1.4 * math.hypot(camera.width / camera.fx, camera.height / camera.fy) * distance / side
    to_shadow = _lamp(np.array(scene.lights.key_direction, np.float32), scene.focus_mm, texel_mm, side)
    to_picture = np.array([[camera.fx, 0, camera.cx, 0], [0, camera.fy, camera.cy, 0], [0, 0, 1, 0]])
    to_ray = (1 / camera.fx, -camera.cx / camera.fx, 1 / camera.fy, -camera.cy / camera.fy)
    focal = max(camera.fx, camera.fy)
    view = np.array([(to_ray, to_shadow, texel_mm, focal, scene.labelled, scene.lights)], VIEW)
    draws = np.zeros(len(scene.bodies), DRAW)
    draws["material"] = scene.bodies["material"]
    views = np.array([to_picture, to_shadow])
    _fill(draws, scene.bodies, views, focal, scene.labelled, library.levels, library.radii)
    return draws, view


def _lamp(direction: np.ndarray, focus_mm: np.ndarray, texel_mm: float, side: int) -> np.ndarray:
    """The projection of a far camera that looks along the key light at the focus."""
    far_mm = _LAMP_DISTANCE * focus_mm[2]
    axes = frame_about(-direction.astype(np.float64)).T
    K = np.array([[far_mm / texel_mm, 0, side / 2], [0, far_mm / texel_mm, side / 2], [0, 0, 1]])
    return K @ np.column_stack([axes, (0, 0, far_mm) - axes @ focus_mm])


@numba.njit(cache=True)
def _fill(
    draws: np.ndarray,
    bodies: np.ndarray,
    views: np.ndarray,
    focal_px: float,
    labelled: int,
    levels: np.ndarray,
    radii: np.ndarray,
) -> None:
    for i in range(len(bodies)):
        body, draw = bodies[i], draws[i]
        stretch = max(body["scale"][0], body["scale"][1], body["scale"][2])
        pixel_mm = max(body["position"][2] - radii[body["shape"]] * stretch, 0.0) / focal_px
        for column in range(3):
            draw["scale"][column] = body["scale"][column]
            for row in range(3):
                draw["to_normal"][row, column] = (
                    body["rotation"][row, column] * stretch / body["scale"][column]
                )
        for view in (PICTURE, SHADOW):
            allowed_mm = pixel_mm * (MAX_ERROR_PX if view == PICTURE else _SHADOW_ERROR_PX)
            if view == PICTURE and i < labelled:
                allowed_mm = min(allowed_mm, MAX_ERROR_MM)
            level = levels[body["shape"], 0]
            for coarser in levels[body["shape"]]:
                if coarser["error"] * stretch <= allowed_mm:
                    level = coarser
            draw["first_face"][view], draw["closed"][view] = level["first_face"], level["closed"]
            draw["faces"][view] = level["faces"] if view == PICTURE or body["casts_shadow"] else 0
            matrix = draw["matrix"][view]
            for row in range(3):
                matrix[row, 3] = views[view, row, 3]
                for k in range(3):
                    matrix[row, 3] += views[view, row, k] * body["position"][k]
                    for column in range(3):
                        matrix[row, column] += (
                            views[view, row, k] * body["rotation"][k, column] * body["scale"][column]
                        )
