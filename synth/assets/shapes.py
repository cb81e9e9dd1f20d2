"""Meshes for scenery and distractors. Each fills the cube from -0.5 to 0.5 and stands on its lowest z."""

import dataclasses
import math

import numpy as np

from rgbd_data.geometry.mesh import Mesh
from rgbd_data.geometry.rotations import rotation_about
from rgbd_data.geometry.surface import build_mesh

Profile = list[tuple[float, float]]  # (radius, height), from the axis at the bottom to the axis at the top

_ARC = np.linspace(-math.pi / 2, math.pi / 2, 11)
_PROFILES: dict[str, Profile] = {
    "cylinder": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "can": [(0, 0), (1, 0), (1, 1), (0.93, 1), (0.9, 0.96), (0, 0.96)],
    "cup": [(0, 0), (0.72, 0), (1, 1), (0.92, 1), (0.66, 0.08), (0, 0.08)],
    "bottle": [(0, 0), (1, 0), (1, 0.6), (0.8, 0.72), (0.3, 0.8), (0.3, 0.9), (0.4, 0.9), (0.4, 1), (0, 1)],
    "spool": [(0, 0), (1, 0), (1, 0.1), (0.6, 0.1), (0.6, 0.9), (1, 0.9), (1, 1), (0, 1)],
    "cone": [(0, 0), (1, 0), (1, 0.07), (0.75, 0.07), (0.15, 1), (0, 1)],
    "knob": [(0, 0), (0.6, 0), (0.4, 0.2), (0.4, 0.5), (0.85, 0.6), (1, 0.75), (0.9, 0.9), (0.5, 1), (0, 1)],
    "dish": [(0, 0), (0.6, 0), (0.88, 0.45), (1, 1), (0.94, 1), (0.8, 0.5), (0.55, 0.15), (0, 0.15)],
    "ball": [(round(math.cos(angle), 9), math.sin(angle)) for angle in _ARC],
}  # fmt: skip
ROUND = tuple(_PROFILES)
LUMPS = tuple(f"lump{seed}" for seed in range(6))
GADGETS = tuple(f"gadget{seed}" for seed in range(48))
BLOCKS = ("box", "bevelled", "tray")
SHAPES = {name: index for index, name in enumerate((*BLOCKS, *ROUND, *LUMPS, *GADGETS))}


def build_shapes() -> list[list[Mesh]]:
    """The levels of each shape, in the order of SHAPES."""
    bevelled: Profile = [(0, 0), (0.92, 0), (1, 0.07), (1, 0.93), (0.92, 1), (0, 1)]
    tray: Profile = [(0, 0), (0.9, 0), (1, 1), (0.93, 1), (0.84, 0.1), (0, 0.1)]
    blocks = [[_mesh(*_lathe(profile, 4))] for profile in (_PROFILES["cylinder"], bevelled, tray)]
    turned = [
        [_mesh(*_lathe(profile, sides), (1 - math.cos(math.pi / sides)) / 2) for sides in (36, 20, 12)]
        for profile in _PROFILES.values()
    ]
    lumps = [[_lump(seed)] for seed in range(len(LUMPS))]
    primitives = [levels[-1] for levels in (*blocks, *blocks, *turned, *lumps[:2])]
    return [*blocks, *turned, *lumps, *([_gadget(seed, primitives)] for seed in range(len(GADGETS)))]


def _lathe(profile: Profile, sides: int) -> tuple[np.ndarray, np.ndarray]:
    radius, height = np.array(profile, float).T[..., None]
    angle = (np.arange(sides) + 0.5) * 2 * math.pi / sides
    vertices = np.dstack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height))
    ids = np.arange(len(profile) * sides).reshape(-1, sides)
    ids[[0, -1]] = ids[[0, -1], :1]  # one vertex at each pole
    a, b, c, d = ids[:-1], np.roll(ids[:-1], -1, 1), np.roll(ids[1:], -1, 1), ids[1:]
    faces = np.vstack([np.dstack([a, b, c])[1:].reshape(-1, 3), np.dstack([a, c, d])[:-1].reshape(-1, 3)])
    return vertices.reshape(-1, 3), faces


def _lump(seed: int) -> Mesh:
    rng = np.random.default_rng(seed)
    vertices, faces = _lathe(_PROFILES["ball"], 14)
    swell = np.sin(vertices @ rng.normal(0, 2.2, (3, 5)) + rng.uniform(0, 6, 5)).sum(axis=1, keepdims=True)
    return _mesh(vertices * (1 + 0.1 * swell), faces)


def _gadget(seed: int, primitives: list[Mesh]) -> Mesh:
    """A union of random primitives, about as intricate as a part. Some of the primitives are dark."""
    rng = np.random.default_rng(seed)
    vertices: list[np.ndarray] = []
    normals, colours, faces = [], [], []
    for piece in range(rng.integers(3, 10)):
        mesh = primitives[rng.integers(len(primitives))]
        sides = rng.uniform(0.08, 0.75, 3) if piece else rng.uniform(0.35, 0.8, 3)
        axes = np.roll(np.eye(3), rng.integers(3), 0)
        if rng.random() < 0.3:
            axes = rotation_about(rng.normal(size=3), rng.uniform(0, math.pi))
        faces.append(mesh.faces + sum(len(earlier) for earlier in vertices))
        vertices.append(mesh.vertices * sides @ axes + rng.uniform(-0.28, 0.28, 3) * bool(piece))
        normals.append(mesh.normals / sides @ axes)
        colours.append(np.full_like(mesh.colours, 255 if rng.random() < 0.75 else rng.integers(40, 200)))
    points = np.vstack(vertices)
    directions = np.vstack(normals) * np.ptp(points, axis=0)
    return Mesh(
        _in_cube(points).astype(np.float32),
        (directions / np.linalg.norm(directions, axis=1, keepdims=True)).astype(np.float32),
        np.vstack(colours),
        np.zeros((len(points), 2), np.float32),
        np.vstack(faces).astype(np.int32),
        error_mm=0,
        closed=True,
    )


def _in_cube(vertices: np.ndarray) -> np.ndarray:
    return (vertices - vertices.min(axis=0)) / np.ptp(vertices, axis=0) - 0.5


def _mesh(vertices: np.ndarray, faces: np.ndarray, error: float = 0) -> Mesh:
    return dataclasses.replace(build_mesh(_in_cube(vertices), faces), error_mm=error, closed=True)
