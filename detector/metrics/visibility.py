"""What a frame shows of posed parts: the pixels that each covers, and those that nothing hides."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.dataset.models import PartModel
from rgbd_data.detector.pairs import depth_as_z
from rgbd_data.formats.photos import whole_pixels
from rgbd_data.geometry.depth_image import render_depth
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.masks import encode_mask
from rgbd_data.sample import Rle, Sample

HIDDEN_BEYOND_MM = 15.0  # BOP's delta: a surface this far behind the measured one is hidden


class Silhouette(NamedTuple):
    pixels: np.ndarray  # (N,) rising indices into the flattened picture
    distance_mm: np.ndarray  # (N,) from the camera's centre, along each pixel's ray


class PosedFrame:
    """A sample that has a camera, with the meshes of its true poses. Instances go by their index."""

    def __init__(self, sample: Sample, models: Mapping[str, PartModel]) -> None:
        assert sample.camera
        self.sample, self.camera = sample, sample.camera
        self.models = {
            index: models[one.pose.model]
            for index, one in enumerate(sample.instances)
            if one.pose and one.pose.model in models
        }

    @cached_property
    def truths(self) -> dict[int, Silhouette]:
        poses = ((index, one.pose) for index, one in enumerate(self.sample.instances) if index in self.models)
        return {index: self.draw(self.models[index], pose.cad_to_camera) for index, pose in poses if pose}

    def draw(self, model: PartModel, cad_to_camera: RigidTransform) -> Silhouette:
        """Only the box around the part is rendered."""
        camera, (ray_length, ideal) = self.camera, _pixel_rays(self.camera)
        low, high = (
            (np.zeros(2), np.array(camera.size)) if ideal is None else (ideal.min(1), ideal.max(1) + 1)
        )
        corners = cad_to_camera.apply(model.hull) @ camera.K.T
        if (corners[:, 2] > 0).all():
            uv = corners[:, :2] / corners[:, 2:]
            low, high = np.clip([np.floor(uv.min(0)), np.ceil(uv.max(0)) + 1], low, high)
        (x0, y0), (width, height) = map(int, low), map(int, high - low)
        window = replace(camera, cx=camera.cx - x0, cy=camera.cy - y0, width=width, height=height)
        z = render_depth(model.vertices, model.faces, cad_to_camera, window.K, window.size)
        if ideal is None:
            rows, columns = np.nonzero(z)
            pixels, z = (rows + y0) * camera.width + columns + x0, z[rows, columns]
        else:
            pixels = np.flatnonzero(((ideal >= low[:, None]) & (ideal < high[:, None])).all(0))
            z = z[ideal[1, pixels] - y0, ideal[0, pixels] - x0]
            pixels, z = pixels[z > 0], z[z > 0]
        return Silhouette(pixels, z * ray_length[pixels])

    def unhidden(self, silhouette: Silhouette) -> np.ndarray:
        """(N,) bool, by BOP's rule. A pixel with no reading hides nothing."""
        measured = self._measured_mm[silhouette.pixels]
        return (silhouette.distance_mm - measured <= HIDDEN_BEYOND_MM) | (measured == 0)

    def visible_mask(self, index: int) -> Rle:
        """A true part's pixels inside its box, less those that the depth or another true part hides."""
        pixels, distance_mm = truth = self.truths[index]
        width, height = self.camera.size
        drawn = np.zeros((height, width), bool)
        drawn.ravel()[pixels[self.unhidden(truth) & (distance_mm <= self._nearest_mm[pixels])]] = True
        x0, y0, x1, y1 = whole_pixels(self.sample.instances[index].box_xyxy, width, height)
        drawn[:y0] = drawn[y1:] = drawn[:, :x0] = drawn[:, x1:] = False
        return encode_mask(drawn)

    @cached_property
    def _nearest_mm(self) -> np.ndarray:
        nearest = np.full(self.camera.width * self.camera.height, np.inf, np.float32)
        for pixels, distance_mm in self.truths.values():
            nearest[pixels] = np.minimum(nearest[pixels], distance_mm)
        return nearest

    @cached_property
    def _measured_mm(self) -> np.ndarray:
        """In a frame with no metric depth, the true parts stand in for it."""
        depth = None if self.sample.depth_kind == "relative" else self.sample.depth()
        if depth is None:
            return self._nearest_mm
        self.sample.check_size(self.sample.depth_path, depth)
        return depth_as_z(depth, "metric").ravel() * _pixel_rays(self.camera)[0]


@lru_cache(maxsize=2)
def _pixel_rays(camera: Camera) -> tuple[np.ndarray, np.ndarray | None]:
    """Each pixel's distance at z = 1 and, if the lens distorts, its (2, N) place in a pinhole's picture."""
    rays = camera.rays().reshape(-1, 3)
    length = np.sqrt(np.einsum("ij,ij->i", rays, rays))
    if not camera.distortion:
        return length, None
    size = np.array(camera.size)[:, None]  # a fisheye's rim lies at infinity
    return length, np.clip(np.nan_to_num(camera.K[:2] @ rays.T), -size, 2 * size).round().astype(np.int32)
