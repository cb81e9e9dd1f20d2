"""Masks, boxes and poses, read from a rendered frame."""

import math

import numba
import numpy as np
import pycocotools.mask

from rgbd_data.camera import Camera
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.masks import as_text
from rgbd_data.sample import Box, Instance, Pose, Rle
from rgbd_data.synth.cad.part import Part
from rgbd_data.synth.placement.placer import Composition
from rgbd_data.synth.render.drawlist import MAX_ERROR_PX
from rgbd_data.synth.scene import Rendering


def read_labels(rendering: Rendering, composition: Composition, camera: Camera) -> list[Instance]:
    """An instance for each labelled part that shows."""
    instances, parts, materials = [], composition.parts, composition.materials()
    bounds = _silhouette_bounds(rendering.silhouettes, len(parts))
    for body, part in enumerate(parts):
        box = tuple(bounds[body].tolist())
        if box[0] >= box[2]:
            continue
        seen, whole, visible_box = _run_lengths(
            rendering.instance_id, rendering.silhouettes[body // 32], body, box
        )
        if len(seen) == 1:
            continue
        # Many digits, as a CAD origin may lie kilometres from the part.
        rotation = composition.movable["rotation"][body].round(12)
        position = composition.movable["position"][body]
        cad_to_camera = RigidTransform.taking(part.centre_mm, position, rotation)
        instance = Instance(
            label=part.label,
            box_xyxy=visible_box,
            mask=_compress(seen, rendering.instance_id.shape),
            amodal_box_xyxy=_with_thin_ends(box, part, RigidTransform(rotation, position), camera),
            amodal_mask=_compress(whole, rendering.instance_id.shape),
            visible_fraction=round(int(seen[1::2].sum()) / int(whole[1::2].sum()), 6),
            pose=Pose(
                part.model, part.to_mm, rotation.ravel().tolist(), cad_to_camera.translation.round(5).tolist()
            ),
            material=materials[body],
        )
        instances.append(instance)
    return instances


def _with_thin_ends(box: Box, part: Part, mesh_to_camera: RigidTransform, camera: Camera) -> Box:
    """A tip or a wire can slip between pixel centres. Grow the box until it ends within a pixel of them."""
    rotation, position = mesh_to_camera.rotation, mesh_to_camera.translation
    nearest_mm = position[2] - math.hypot(*part.extents_mm) / 2
    allowed_mm = max(MAX_ERROR_PX * nearest_mm / max(camera.fx, camera.fy), 0)
    mesh = next(level for level in reversed(part.levels) if level.error_mm <= allowed_mm)
    intrinsics = (camera.fx, camera.fy, camera.cx + 0.5, camera.cy + 0.5)
    x0, y0, x1, y1 = _outline_bounds(
        mesh.vertices, mesh.faces, rotation, position, intrinsics, camera.width, camera.height
    )
    return (
        min(box[0], int(x0) + 1),
        min(box[1], int(y0) + 1),
        max(box[2], math.ceil(x1) - 1),
        max(box[3], math.ceil(y1) - 1),
    )


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _outline_bounds(
    vertices: np.ndarray,
    faces: np.ndarray,
    R: np.ndarray,
    t: np.ndarray,
    intrinsics: tuple[float, float, float, float],
    width: int,
    height: int,
) -> Box:
    """The extent of a mesh's projected edges, cut to the picture."""
    fx, fy, cx, cy = intrinsics
    u, v = np.empty(len(vertices)), np.empty(len(vertices))
    for i in range(len(vertices)):
        x, y, z = vertices[i, 0], vertices[i, 1], vertices[i, 2]
        w = 1 / (R[2, 0] * x + R[2, 1] * y + R[2, 2] * z + t[2])
        u[i] = (R[0, 0] * x + R[0, 1] * y + R[0, 2] * z + t[0]) * w * fx + cx
        v[i] = (R[1, 0] * x + R[1, 1] * y + R[1, 2] * z + t[1]) * w * fy + cy
    if min(u.min(), v.min(), width - u.max(), height - v.max()) >= 0:
        return u.min(), v.min(), u.max(), v.max()
    x0, y0, x1, y1 = float(width), float(height), 0.0, 0.0
    for face in range(len(faces)):
        for corner in range(3):
            a, b = faces[face, corner], faces[face, corner - 1]
            du, dv = u[b] - u[a] + 1e-12, v[b] - v[a] + 1e-12
            left, right, top, bottom = -u[a] / du, (width - u[a]) / du, -v[a] / dv, (height - v[a]) / dv
            enters, leaves = (
                max(min(left, right), min(top, bottom), 0.0),
                min(max(left, right), max(top, bottom), 1.0),
            )
            if enters <= leaves:
                for share in (enters, leaves):
                    x, y = u[a] + share * du, v[a] + share * dv
                    x0, y0, x1, y1 = min(x0, x), min(y0, y), max(x1, x), max(y1, y)
    return x0, y0, x1, y1


def _compress(counts: np.ndarray, size: tuple[int, ...]) -> Rle:
    return as_text(pycocotools.mask.frPyObjects({"size": list(size), "counts": counts.tolist()}, *size))


@numba.njit(cache=True, nogil=True)
def _silhouette_bounds(silhouettes: np.ndarray, count: int) -> np.ndarray:
    words, height, width = silhouettes.shape
    in_row, in_column = np.zeros((words, height), np.uint32), np.zeros((words, width), np.uint32)
    for word in range(words):
        columns = in_column[word]
        for y in range(height):
            row, bits = silhouettes[word, y], np.uint32(0)
            for x in range(width):
                bits |= row[x]
                columns[x] |= row[x]
            in_row[word, y] = bits
    bounds = np.zeros((count, 4), np.int64)
    for body in range(count):
        for axis, lines in enumerate((in_column[body // 32], in_row[body // 32])):
            for at in range(len(lines)):
                if lines[at] >> (body % 32) & 1:
                    if bounds[body, axis + 2] == 0:
                        bounds[body, axis] = at
                    bounds[body, axis + 2] = at + 1
    return bounds


@numba.njit(cache=True, nogil=True)
def _run_lengths(
    instance_id: np.ndarray, silhouette: np.ndarray, body: int, box: tuple[int, int, int, int]
) -> tuple[np.ndarray, np.ndarray, tuple[int, int, int, int]]:
    """COCO's column-major run lengths of the visible and the whole silhouette, and the visible box."""
    height, width = instance_id.shape
    x0, y0, x1, y1 = box
    flips = np.empty((2, (x1 - x0) * (y1 - y0 + 1) + 2), np.int64)
    flips[:, 0] = 0
    counts = [1, 1]
    left, top, right, bottom = width, height, 0, 0
    for x in range(x0, x1):
        was = 0
        for y in range(y0, y1 + 1):
            now = int(instance_id[y, x] == body) | (silhouette[y, x] >> (body % 32) & 1) << 1 if y < y1 else 0
            if now == was:
                continue
            for mask in range(2):
                if (now ^ was) >> mask & 1:
                    if counts[mask] > 1 and flips[mask, counts[mask] - 1] == x * height + y:
                        counts[mask] -= 1  # the run goes on from one column's foot to the next one's head
                    else:
                        flips[mask, counts[mask]] = x * height + y
                        counts[mask] += 1
            if (now ^ was) & 1:
                left, top, right, bottom = min(left, x), min(top, y), x + 1, max(bottom, y)
            was = now
    for mask in range(2):
        if flips[mask, counts[mask] - 1] < width * height:
            flips[mask, counts[mask]] = width * height
            counts[mask] += 1
    seen, whole = flips[0, : counts[0]], flips[1, : counts[1]]
    return seen[1:] - seen[:-1], whole[1:] - whole[:-1], (left, top, right, bottom)
