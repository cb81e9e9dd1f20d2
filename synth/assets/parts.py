"""Parts as placement sees them: their size, stable poses, colours and surface points."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import frame_about, rotation_z
from rgbd_data.synth.cad.colours import texture_colours
from rgbd_data.synth.cad.part import Part
from rgbd_data.synth.scene import Triple

Colour = tuple[float, float, float]  # sRGB, from 0 to 1
_SURFACE_POINTS, _COLOURS = 5000, 32


@dataclass(frozen=True)
class StablePose:
    """One way for a body to rest on a level surface."""

    mesh_to_rest: RigidTransform
    box_mm: np.ndarray  # (3,) extents of the body's bounding box in the rest frame

    @classmethod
    def of_box(cls, extents_mm: Triple) -> StablePose:
        """A centred box that stands as it is drawn."""
        return cls(RigidTransform(np.eye(3), np.array((0, 0, extents_mm[2] / 2))), np.array(extents_mm))

    @property
    def radius_mm(self) -> float:
        """The radius of a sphere about the mesh's origin that holds the box."""
        off_centre = math.dist(self.mesh_to_rest.translation, (0, 0, self.box_mm[2] / 2))
        return math.hypot(*self.box_mm) / 2 + off_centre


@dataclass(frozen=True)
class PartAsset:
    """A part with its place in the library."""

    part: Part
    shape: int  # in the library
    texture: int | None  # in the library; None for bare CAD
    twin_colours: tuple[Colour, ...] = ()  # those of other classes of its shape, which it must never take

    @cached_property
    def size_mm(self) -> float:
        """The diameter of its bounding sphere about the mesh's origin."""
        return 2 * float(np.linalg.norm(self.part.levels[0].vertices, axis=1).max())

    @cached_property
    def stable_poses(self) -> list[StablePose]:
        return [self._stable_pose(up) for up in self.part.rest_up]

    @property
    def usual_colour(self) -> Colour | None:
        if self.part.usual_colour is None:
            return None
        red, green, blue = self.part.usual_colour
        return red / 255, green / 255, blue / 255

    @cached_property
    def colours(self) -> list[Colour]:
        """The colours of some of its vertices, from 0 to 1."""
        mesh = self.part.levels[0]
        some = np.random.default_rng(0).integers(len(mesh.colours), size=_COLOURS)
        colours = texture_colours(mesh.colours[some], mesh.uv[some], self.part.texture) / 255
        return [(red, green, blue) for red, green, blue in colours.tolist()]

    @cached_property
    def surface_mm(self) -> np.ndarray:
        """(N, 3) points sampled uniformly on the surface, in random order."""
        rng, mesh = np.random.default_rng(0), self.part.levels[0]
        corners = mesh.vertices[mesh.faces].astype(np.float64)
        area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        faces = rng.choice(len(area), _SURFACE_POINTS, p=area / area.sum())
        return np.einsum("nk,nkc->nc", rng.dirichlet((1, 1, 1), _SURFACE_POINTS), corners[faces])

    def _stable_pose(self, up: np.ndarray) -> StablePose:
        upright = frame_about(up).T
        outline = self.part.levels[-1].vertices @ upright[:2].T
        rotation = rotation_z(-math.radians(cv2.minAreaRect(outline.astype(np.float32))[2])) @ upright
        vertices = rotation @ self.part.levels[0].vertices.T
        low, high = vertices.min(axis=1), vertices.max(axis=1)
        return StablePose(RigidTransform(rotation, -np.append((low + high)[:2] / 2, low[2])), high - low)
