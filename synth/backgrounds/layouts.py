"""Work benches, floors, bins, shelves and conveyors, built from boxes and turned shapes.

z is up. The camera stands towards -y and looks at the origin, which lies on the main support; there its
picture is about 1 across.
"""

import math
from random import Random
from typing import Annotated, NamedTuple

import numpy as np

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.rotations import rotation_z
from rgbd_data.synth.assets.distractors import random_prop
from rgbd_data.synth.assets.materials import random_material
from rgbd_data.synth.assets.shapes import SHAPES
from rgbd_data.synth.scene import BODY, MATERIAL, Int, Material, Triple, record_dtype

_TOPS = ("wood", "wood", "planks", "chipboard", "steel", "worn", "laminate", "perforated", "epoxy", "cloth")
_FLOORS = ("concrete", "concrete", "epoxy", "tiles", "terrazzo", "tread", "planks", "worn")
_WALLS = ("bricks", "concrete", "perforated", "perforated", "laminate", "ribbed", "tiles", "chipboard")
_BINS = ("plastic", "plastic", "worn", "steel", "cardboard", "wood", "perforated")
_FRAMES = ("painted", "painted", "metal")
_FILM = 1e-5  # the thickness of a mat or a painted line: enough for the z-buffer, and no obstacle to a part


class LayoutBody(NamedTuple):
    """A body in the layout's own frame."""

    shape: Int
    centre: Annotated[Triple, ("f8", 3)]
    size: Annotated[Triple, ("f8", 3)]
    angle: Annotated[float, "f8"]  # about z
    shadow: Annotated[bool, "?"]
    material: Annotated[Material, MATERIAL]


_LAYOUT_BODY = record_dtype(LayoutBody)


class Layout:
    """Collects bodies. `levels` holds the height of each one's top, or NaN where nothing may rest on it."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.bodies: list[LayoutBody] = []
        self.levels: list[float] = []
        self.floor_height = 0.0
        self._taken: list[Triple] = []
        self._films = 0

    def material(self, *finishes: str, size: float = 1) -> Material:
        return random_material(self.rng, finishes, size)

    def add(
        self,
        top: Triple,
        size: Triple,
        material: Material,
        *,
        shape: str = "box",
        angle: float = 0,
        support: bool = False,
        shadow: bool = True,
    ) -> None:
        """A body whose top has its middle at `top`."""
        centre = (top[0], top[1], top[2] - size[2] / 2)
        self.bodies.append(LayoutBody(SHAPES[shape], centre, size, angle, shadow, material))
        self.levels.append(top[2] if support else math.nan)

    def film(
        self, x: float, y: float, width: float, depth: float, material: Material, angle: float = 0
    ) -> None:
        """Something flat on the main support, which parts may lie across."""
        self._films += 1
        top = (x, y, self._films * _FILM)
        self.add(top, (width, depth, _FILM), material, angle=angle, shadow=False)
        self.levels[-1] = 0.0

    def sheets(self, count: int, area: tuple[float, float, float, float]) -> None:
        """Mats and papers within (x0, x1, y0, y1)."""
        for _ in range(count):
            size = self.rng.uniform(0.2, 0.65)
            if place := self._place(area, 0.62 * size):
                material = self.material(
                    "cutting mat", "paper", "paper", "ribbed", "cardboard", "collage", "cloth", size=0.6
                )
                self.film(*place, size, 0.7 * size, material, self.rng.gauss(0, 0.5))

    def clutter(
        self, count: int, area: tuple[float, float, float, float], z: float = 0, largest: float = 0.3
    ) -> None:
        """Props standing at height `z` within (x0, x1, y0, y1), clear of each other and of the origin."""
        for _ in range(count):
            size = self.rng.uniform(0.3, 1) * largest
            place = self._place(area, 0.65 * size)
            if place is None or (z == 0 and math.hypot(*place) < 0.3 + 0.6 * size):
                continue
            x, y = place
            if any(math.hypot(x - a, y - b) < 0.65 * size + radius for a, b, radius in self._taken):
                continue
            self._taken.append((x, y, 0.65 * size))
            shape, extents, material = random_prop(self.rng, size)
            angle = self.rng.gauss(0, 0.6)
            self.add(
                (x, y, z + extents[2]), extents, material, shape=shape, angle=angle, support=shape == "box"
            )

    def wall(self, y: float) -> None:
        self.add((0, y + 0.05, 30), (60, 0.1, 40), self.material(*_WALLS), shadow=False)

    def room(self, radius: float) -> None:
        """A floor and walls, so that every ray meets something."""
        floor = self.material(*_FLOORS, size=1 - self.floor_height)
        self.add((0, 0, self.floor_height), (2 * radius, 2 * radius, 1), floor, support=True, shadow=False)
        walls = self.material(*_WALLS, size=3)
        for x, y in ((0, radius), (radius, 0), (-radius, 0), (0, -radius)):
            size = (0.1, 2 * radius, 5 * radius) if x else (2 * radius, 0.1, 5 * radius)
            self.add((x, y, 4 * radius), size, walls, shadow=False)

    def seen(self, to_camera: RigidTransform) -> np.ndarray:
        """The bodies as BODY records."""
        rows = np.array(self.bodies, _LAYOUT_BODY)
        bodies = np.zeros(len(rows), BODY)
        bodies["shape"], bodies["scale"] = rows["shape"], rows["size"]
        bodies["casts_shadow"], bodies["material"] = rows["shadow"], rows["material"]
        bodies["position"] = to_camera.apply(rows["centre"])
        turns = np.array([rotation_z(angle) for angle in rows["angle"].tolist()])
        bodies["rotation"] = to_camera.rotation @ turns
        return bodies

    def _place(self, area: tuple[float, float, float, float], margin: float) -> tuple[float, float] | None:
        x0, x1, y0, y1 = max(area[0], -1.1), min(area[1], 1.1), max(area[2], -0.8), min(area[3], 1.6)
        if min(x1 - x0, y1 - y0) < 2 * margin:
            return None
        return self.rng.uniform(x0 + margin, x1 - margin), self.rng.uniform(y0 + margin, y1 - margin)


def _bench(layout: Layout) -> None:
    rng = layout.rng
    area = x0, x1, y0, y1 = (
        -rng.uniform(0.4, 1.4),
        rng.uniform(0.4, 1.4),
        -rng.uniform(0.3, 0.8),
        rng.uniform(0.45, 1.1),
    )
    layout.floor_height = -rng.uniform(0.5, 1)
    layout.add(
        ((x0 + x1) / 2, (y0 + y1) / 2, 0), (x1 - x0, y1 - y0, 0.05), layout.material(*_TOPS), support=True
    )
    legs = layout.material(*_FRAMES)
    for x in (x0 + 0.06, x1 - 0.06):
        for y in (y0 + 0.06, y1 - 0.06):
            layout.add((x, y, -0.05), (0.06, 0.06, 1), legs)
    if rng.random() < 0.6:
        layout.wall(y1)
    layout.sheets(rng.randint(0, 3), area)
    layout.clutter(rng.randint(4, 26), area)


def _floor(layout: Layout) -> None:
    rng = layout.rng
    back = rng.uniform(0.55, 2.5)
    layout.wall(back)
    for _ in range(rng.randint(0, 2)):
        line, angle = layout.material("hazard", "hazard", "painted"), rng.choice((0, math.pi / 2))
        layout.film(rng.uniform(-0.6, 0.6), rng.uniform(-0.5, 0.6), 30, rng.uniform(0.04, 0.1), line, angle)
    left, right = -2.0, 2.0
    if rng.random() < 0.4:
        side, edge, timber = rng.choice((-1, 1)), rng.uniform(0.33, 0.6), layout.material("wood")
        left, right = (left, edge) if side > 0 else (-edge, right)
        for slat in range(6):
            layout.add((side * (edge + 0.4), slat * 0.15 - 0.25, 0.1), (0.8, 0.11, 0.02), timber)
        for beam in range(3):
            layout.add((side * (edge + 0.04 + beam * 0.36), 0.125, 0.08), (0.07, 0.86, 0.08), timber)
    layout.sheets(rng.randint(0, 2), (left, right, -1, back))
    layout.clutter(rng.randint(4, 22), (left, right, -1, back), largest=0.45)


def _bin(layout: Layout) -> None:
    rng = layout.rng
    width, depth, height = rng.uniform(0.8, 1.25), rng.uniform(0.7, 1.05), rng.uniform(0.05, 0.2)
    x, y, thick = rng.gauss(0, 0.06), rng.gauss(-0.04, 0.05), rng.uniform(0.012, 0.035)
    walls = layout.material(*_BINS)
    layout.floor_height = -0.02
    layout.add((x, y, 0), (width, depth, 0.02), walls, support=True, shadow=False)
    for side in (-1, 1):
        for reach, tall, out in ((thick, height + 0.02, 0), (0.03, 0.02, thick)):  # the wall, then its lip
            gap = 2 * out + reach
            layout.add((x + side * (width + gap) / 2, y, height), (reach, depth + 2 * out, tall), walls)
            layout.add((x, y + side * (depth + gap) / 2, height), (width + gap + reach, reach, tall), walls)
    if rng.random() < 0.4:
        liner = layout.material("ribbed", "cardboard", "paper", "cloth", "perforated")
        layout.film(x, y, 0.94 * width, 0.94 * depth, liner)
    layout.clutter(rng.randint(0, 8), (-2, 2, y + depth / 2 + 0.07, 2), z=-0.02, largest=0.4)


def _shelf(layout: Layout) -> None:
    rng = layout.rng
    half, front, back = rng.uniform(0.5, 1.1), -rng.uniform(0.28, 0.45), rng.uniform(0.35, 0.6)
    spacing = rng.uniform(0.55, 0.8)
    boards, posts = (
        layout.material("steel", "wood", "chipboard", "worn", "laminate"),
        layout.material(*_FRAMES),
    )
    layout.floor_height = -spacing - 0.15
    for z in (0, -spacing):
        layout.add((0, (front + back) / 2, z), (2 * half, back - front, 0.03), boards, support=True)
        layout.add((0, front - 0.012, z + 0.005), (2 * half, 0.024, 0.06), posts)
    for x in (-half - 0.02, half + 0.02):
        for y in (front, back):
            layout.add((x, y, spacing), (0.045, 0.045, 2 * spacing + 0.15), posts)
        layout.add((x, (front + back) / 2, spacing / 2), (0.02, back - front, 0.03), posts)
    layout.add((0, back - 0.1, spacing), (2 * half, 0.2, 0.03), boards)
    layout.wall(back + rng.uniform(0.03, 0.5))
    layout.clutter(rng.randint(8, 24), (-half, half, front, back), largest=0.28)


def _conveyor(layout: Layout) -> None:
    rng = layout.rng
    half, rail = rng.uniform(0.3, 0.5), rng.uniform(0.01, 0.07)
    layout.floor_height = -rng.uniform(0.35, 0.8)
    layout.add(
        (0, 0, 0), (12, 2 * half, 0.08), layout.material("ribbed", "rubber", "cloth", "epoxy"), support=True
    )
    frame, bolts = layout.material("steel", "painted", "hazard"), layout.material("metal")
    for y in (-half - 0.03, half + 0.03):
        layout.add((0, y, rail), (12, 0.06, rail + 0.1), frame)
        for step in range(-2, 3):
            layout.add(
                (0.4 * step, y, rail + 0.008), (0.025, 0.025, 0.008), bolts, shape="cylinder", shadow=False
            )
        for x in (-0.7, 0.7):
            layout.add((x, y, -0.1), (0.05, 0.05, 1), frame)
    layout.clutter(rng.randint(0, 8), (-2, 2, -half, half))
    layout.clutter(rng.randint(2, 8), (-2, 2, half + 0.1, 2), z=layout.floor_height, largest=0.5)


def plain_bin(layout: Layout, low: np.ndarray, high: np.ndarray) -> None:
    """Five boards of one thickness that fill the box from `low` to `high`, with the floor's top at 0."""
    walls, thick, (length, width, tall) = layout.material(*_BINS), -low[2], high - low
    layout.add((0, 0, 0), (length - 2 * thick, width - 2 * thick, thick), walls, shadow=False)
    for side in (-1, 1):
        layout.add((side * (length - thick) / 2, 0, high[2]), (thick, width - 2 * thick, tall), walls)
        layout.add((0, side * (width - thick) / 2, high[2]), (length, thick, tall), walls)


def bench_under(layout: Layout, low: np.ndarray, high: np.ndarray) -> None:
    """A bench that carries the box from `low` to `high`, with clutter beside and behind that."""
    rng = layout.rng
    x, y = (max(-low[axis], high[axis]) + rng.uniform(0.1, 1) for axis in range(2))
    layout.floor_height = low[2] - rng.uniform(0.5, 1)
    layout.add((0, 0, low[2]), (2 * x, 2 * y, 0.05), layout.material(*_TOPS), shadow=False)
    for area in ((-x, low[0], -y, y), (high[0], x, -y, y), (-x, x, high[1], y)):
        layout.clutter(rng.randint(0, 4), area, z=low[2])


BINS = (_bin,)
LAYOUTS = (_bench, _bench, _bench, _floor, _floor, _bin, _bin, _shelf, _conveyor)
