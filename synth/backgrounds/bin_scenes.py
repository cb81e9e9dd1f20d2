"""`--bin`: the user's bin at its true size, under a fixed camera that looks at the middle of its floor."""

import itertools
import math
from random import Random

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import frame_about, up_at
from rgbd_data.synth.assets.bins import Bin, PlacedBin
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.assets.lights import random_lights
from rgbd_data.synth.assets.materials import part_material
from rgbd_data.synth.assets.parts import PartAsset
from rgbd_data.synth.backgrounds.background import Background, camera_jitter, preview_camera
from rgbd_data.synth.backgrounds.layouts import Layout, bench_under, plain_bin
from rgbd_data.synth.render.cpu import CpuRenderer
from rgbd_data.synth.scene import BODY, Body, Scene, scaled
from rgbd_data.synth.settings import Range, Settings

OVERHEAD = (90.0, 90.0)
_FILLS = 0.9  # of the picture, where no distance is given
_ON_FLOOR = 0.01  # of the depth; the preview draws a coarse mesh
_AHEAD = np.array((0.0, 0.0, 1.0))


def framing_distance(bin: Bin, camera: Camera, elevation: Range) -> float:
    """The least distance, in mm, from which the whole bin is in the picture."""
    corners = np.array(list(itertools.product(*bin.bounds_mm.T)))
    seen = np.vstack([corners @ _level(degrees).T for degrees in np.linspace(*elevation, 5)])
    reach = (
        min(camera.cx, camera.width - 1 - camera.cx) / camera.fx,
        min(camera.cy, camera.height - 1 - camera.cy) / camera.fy,
    )
    return float((np.abs(seen[:, :2]) / (_FILLS * np.maximum(reach, 0.01)) - seen[:, 2:]).max())


class BinBackgrounds:
    def __init__(
        self, library: Library, camera: Camera, settings: Settings, bin: Bin, asset: PartAsset | None
    ) -> None:
        """`asset` is the bin's CAD file in the library, if it has one."""
        assert settings.distance
        self._bin, self._asset, self._jitter = bin, asset, settings.jitter
        self._distance, self._elevation = settings.distance, settings.elevation or OVERHEAD
        self._renderer = CpuRenderer(library, preview_camera(camera), draft=True)
        self._rays = self._renderer.camera.rays()
        self._sides_away = math.sqrt(camera.fx * camera.fy / (camera.width * camera.height))

    def draw(self, rng: Random) -> Background:
        distance_mm, turn = rng.uniform(*self._distance), camera_jitter(rng, self._jitter)
        rotation = turn @ _level(rng.uniform(*self._elevation))
        bin_to_camera = RigidTransform(rotation, turn @ _AHEAD * distance_mm)
        scenery = scaled(self._scenery(rng, bin_to_camera, distance_mm), 1 / distance_mm)
        up = rotation[:, 2] / np.linalg.norm(rotation[:, 2])
        lights = random_lights(rng, up)
        preview = self._renderer.render(Scene(scenery, 0, len(scenery), lights, _AHEAD))

        height = -up @ turn @ _AHEAD
        floor_inverse_depth = np.maximum(-(self._rays @ up) / height, 1e-6)
        points = bin_to_camera.inverse().apply(self._rays * (distance_mm / floor_inverse_depth)[..., None])
        shows = np.abs(preview.inverse_depth / floor_inverse_depth - 1) < _ON_FLOOR
        return Background(
            self._renderer.camera,
            preview.rgb,
            preview.inverse_depth,
            (shows & self._bin.over_floor(points)).astype(np.int16) - 1,
            np.array([(*up, height)]),
            up,
            lights,
            scenery,
            true_distance_mm=distance_mm,
            bin=PlacedBin(self._bin, bin_to_camera),
        )

    def _scenery(self, rng: Random, bin_to_camera: RigidTransform, distance_mm: float) -> np.ndarray:
        """The bin and what is around it, in mm."""
        layout, side_mm = Layout(rng), distance_mm / self._sides_away
        low, high = self._bin.bounds_mm / side_mm
        if not self._asset:
            plain_bin(layout, low, high)
        bench_under(layout, low, high)
        layout.room(radius=4 + 2 * self._sides_away + float(high.max()))
        to_camera = RigidTransform(bin_to_camera.rotation, bin_to_camera.translation / side_mm)
        bodies = scaled(layout.seen(to_camera), side_mm)
        if not (self._asset and self._bin.mesh_to_bin):
            return bodies
        material = part_material(rng, self._asset)
        own = Body.at(bin_to_camera @ self._bin.mesh_to_bin, self._asset.shape, material)
        return np.concatenate([np.array([own], BODY), bodies], dtype=BODY)


def _level(elevation_degrees: float) -> np.ndarray:
    """The rotation from the bin to a camera that sees its length from left to right."""
    return frame_about(up_at(math.radians(elevation_degrees)))
