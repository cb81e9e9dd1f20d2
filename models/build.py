"""Build the sample parts, in millimetres and at true size: `python models/build.py [FOLDER]`.

Needs manifold3d. A bare solid becomes an STL file; (solid, colour) pairs become a PLY with vertex colours.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
from manifold3d import CrossSection, Manifold
from PIL import ImageColor

Points = Sequence[tuple[float, float]]
Painted = list[tuple[Manifold, str]]
STEEL, BLACK, WOOD = "#b4b8bd", "#26262a", "#c99a5b"


def box(x: tuple[float, float], y: tuple[float, float], z: tuple[float, float]) -> Manifold:
    low, high = np.array([x, y, z], float).T
    return Manifold.cube(tuple(high - low)).translate(tuple(low))


def rod(diameter: float, low: float, high: float, sides: int = 32) -> Manifold:
    """A cylinder about the z axis."""
    return Manifold.cylinder(high - low, diameter / 2, diameter / 2, sides).translate((0, 0, low))


def outline(points: Points, radius: float = 0) -> CrossSection:
    """A polygon whose corners, convex and concave, are rounded to `radius`."""
    shape = CrossSection.even_odd([np.array(points, float)])
    for step in (-radius, 2 * radius, -radius) if radius else ():
        shape = shape.offset(step, quality=20)
    return shape.simplify(0.02)


def slab(shape: CrossSection, thickness: float) -> Manifold:
    return shape.extrude(thickness).translate((0, 0, -thickness / 2))


def turned(profile: Points, sides: int = 32) -> Manifold:
    """A solid of revolution about z, from (radius, z) points."""
    return outline([(0, profile[0][1]), *profile, (0, profile[-1][1])]).revolve(sides)


def along_x(solid: Manifold) -> Manifold:
    return solid.rotate((0, 90, 0))


def around(solid: Manifold, count: int) -> Manifold:
    return sum((solid.rotate((0, 0, 360 * i / count)) for i in range(count)), Manifold())


def hex_nut(thread: float, pitch: float, flats: float, height: float) -> Manifold:
    corner, chamfer = flats / np.sqrt(3), 0.07 * flats
    cone = [(0.47 * flats, 0), (corner, chamfer), (corner, height - chamfer), (0.47 * flats, height)]
    return (rod(2 * corner, 0, height, 6) ^ turned(cone, 36)) - tapped_hole(thread, pitch, height)


def tapped_hole(thread: float, pitch: float, depth: float) -> Manifold:
    """V-shaped rings, which pass for a thread with a fraction of a helix's faces, between countersinks."""
    tooth = [(0, 0), (0.5, 0.25), (0.5, 0.75)]  # (inwards, upwards), in pitches
    turns = int(depth / pitch - 0.3)
    start = (depth - turns * pitch) / 2
    rings = [(thread / 2 - r * pitch, start + (i + z) * pitch) for i in range(turns) for r, z in tooth]
    return turned([(0.55 * thread, -0.1), *rings, (0.55 * thread, depth + 0.1)], 28)


def flange_nut() -> Manifold:
    flange = turned([(10.9, 0), (10.9, 1.5), (7, 3.2)], 48)
    return hex_nut(10, 1.5, 15, 10) + (flange - rod(11, -1, 5))


def lock_nut() -> Painted:
    collar = turned([(11, 12), (11.4, 15.2), (11, 17), (9.8, 18)], 48) - rod(18.6, 11, 19)
    return [(hex_nut(16, 2, 24, 13.5) + collar, STEEL), (rod(19, 13.6, 17.2) - rod(14, 13, 18), "#2456c4")]


def ribbed_wedge() -> Manifold:
    side = outline([(0, 0), (125, 0), (125, 32), (112, 32), (0, 3)], 1.2)
    body = slab(side, 40).rotate((90, 0, 0))
    for x in np.arange(22.0, 108, 9):
        body -= rod(4, -21, 21, 10).rotate((90, 0, 0)).translate((x, 0, 3.4 + x * 29 / 112))
    for y in (-16, 2):
        body -= (
            slab(outline([(40, -1), (119, -1), (119, 24), (112, 24), (40, 6)]), 14)
            .rotate((90, 0, 0))
            .translate((0, y + 7, 0))
        )
    return body


def loop_wedge() -> Manifold:
    ring = CrossSection.circle(21, 40).translate((118, 21))
    side = (outline([(0, 0), (118, 0), (118, 3), (0, 3)], 1) + ring).hull()
    side -= CrossSection.circle(14, 32).translate((118, 21))
    side -= outline([(52, 5), (98, 5), (98, 29), (52, 14)], 3)
    return slab(side, 34).rotate((90, 0, 0))


def dome_stop() -> Painted:
    arc = [(22 * np.cos(t), 6 + 20 * np.sin(t)) for t in np.linspace(0, 1.45, 8)]
    dome = turned([(22, 0), *arc], 40) - box((3, 30), (-30, 30), (3, 30))
    dome -= rod(5, -1, 4, 16).translate((17, 0, 0))
    pad = turned([(0.84 * r, 0.88 * z) for r, z in [(22, 3.5), *arc]], 40) ^ box((2, 11), (-30, 30), (0, 30))
    return [(dome, "#c2a553"), (pad, BLACK)]


def straight_pipe() -> Manifold:
    return along_x(rod(40, 0, 300, 48) + rod(46, 0, 38, 48) - rod(34, -1, 301, 48) - rod(40, -1, 33, 48))


def elbow() -> Manifold:
    bend = (CrossSection.circle(16, 40) - CrossSection.circle(13, 40)).translate((34, 0)).revolve(56, 90)
    socket = rod(39, -0.5, 26, 40) - rod(32.5, 3, 27, 40) - rod(26.5, -1, 4, 40)
    return (
        bend
        + socket.rotate((90, 0, 0)).translate((34, 0, 0))
        + socket.rotate((0, -90, 0)).translate((0, 34, 0))
    )


def tee() -> Manifold:
    def arms(arm: Manifold) -> Manifold:
        return sum((along_x(arm).rotate((0, 0, angle)) for angle in (0, 90, 180)), Manifold())

    return arms(rod(34, 0, 30, 40) + rod(40, 26, 52, 40)) - arms(rod(27, 0, 53, 40) + rod(33, 31, 53, 40))


def c_clamp(opening: float, throat: float, colour: str) -> Painted:
    """The screw lies on the x axis, and the frame's back towards +y."""
    bar, end = 0.17 * opening + 3, opening
    outer = outline([(-bar, -7), (end + bar, -7), (end + bar, throat + bar), (-bar, throat + bar)], 6)
    outer ^= outline(
        [(-bar, -60), (end + bar, -60), (end + bar, throat + bar), (-bar, throat + bar)], 1.4 * bar
    )
    frame = outer - outline([(0, -40), (end, -40), (end, throat), (0, throat)], 9)
    web = slab(frame.offset(-3, quality=20), 10)
    body = slab(frame, 14) - web.translate((0, 0, 8)) - web.translate((0, 0, -8))
    body += along_x(rod(20, end - 1, end + bar + 3) + rod(19, -bar, 3))
    tip, tail = 0.5 * opening, 1.5 * opening + bar
    crests = [(5.4 - i % 2 * 1.2, z) for i, z in enumerate(np.arange(tip + 5, tail - 12, 2))]
    screw = turned([(9, tip), (9, tip + 2), *crests, (7, tail - 11), (7, tail + 3)], 14)
    knob = Manifold.sphere(4.6, 16)
    lever = rod(5.5, -26, 44, 16) + knob.translate((0, 0, -26)) + knob.translate((0, 0, 44))
    return [(body, colour), (along_x(screw) + lever.rotate((90, 0, 0)).translate((tail - 4, 0, 0)), STEEL)]


def spring_clamp() -> Painted:
    outside = [(-58, 1), (-54, 12), (-38, 24), (-18, 24), (4, 15), (40, 22), (92, 42)]
    inside = [(95, 32), (44, 10), (8, -2), (-10, -2), (-22, 13), (-36, 14), (-46, 7), (-48, 1)]
    arm = outline([*outside, *inside], 3)
    grip = arm.offset(1.2, quality=16) ^ outline([(38, 0), (100, 0), (100, 50), (30, 50)])
    pad = outline([(-65, 0.3), (-42, 0.3), (-44, 5), (-54, 10), (-63, 5)], 1)
    half, trim = slab(arm, 19), slab(grip, 22) + slab(pad, 23)
    body = half + half.mirror((0, 1, 0)) + rod(28, -10.5, 10.5)
    return [(body, BLACK), (trim + trim.mirror((0, 1, 0)), "#f07818"), (rod(8, -12, 12, 16), STEEL)]


def screwdriver(grip_mm: float, radius: float, blade_mm: float, colour: str, cross_head: bool) -> Painted:
    shape = [
        (0.45, 0),
        (0.8, 0.03),
        (0.97, 0.1),
        (1, 0.3),
        (0.95, 0.6),
        (0.7, 0.72),
        (0.62, 0.8),
        (0.7, 0.88),
    ]
    profile = [(r * radius, z * grip_mm) for r, z in [*shape, (0.88, 0.93), (0.85, 0.97), (0.4, 1)]]
    ends = [(1.08 * radius, 0, z * grip_mm) for z in (0.14, 0.6)]
    flute = Manifold.batch_hull([Manifold.sphere(0.3 * radius, 12).translate(end) for end in ends])
    handle = turned(profile, 36) - around(flute, 6)
    core = rod(1.72 * radius, 0.1 * grip_mm, 0.63 * grip_mm, 24)
    tip = grip_mm + blade_mm
    if cross_head:
        blade = turned([(3, grip_mm - 2), (3, tip - 6), (0.8, tip)], 20)
        groove = box((0.55, 6), (0.55, 6), (-20, 2)).rotate((7, -7, 0)).translate((0, 0, tip + 0.01))
        blade -= around(groove, 4)
    else:
        shoulder = box((-4.2, 4.2), (-1.4, 1.4), (tip - 14, tip - 13))
        edge = box((-3.2, 3.2), (-0.4, 0.4), (tip - 0.5, tip))
        neck = rod(6, tip - 26, tip - 24, 20)
        blade = rod(6, grip_mm - 2, tip - 25, 20) + Manifold.batch_hull([neck, shoulder, edge])
    return [(along_x(handle), colour), (along_x(core), BLACK), (along_x(blade), STEEL)]


def drilled(plate: Manifold, holes: Points, diameter: float) -> Manifold:
    for x, y in holes:
        plate -= rod(diameter, -10, 10, 20).translate((x, y, 0))
    return plate


def corner_brace(leg: float, width: float, holes: Points, gusset: bool) -> Manifold:
    half = width / 2
    shape = outline([(-20, -half), (leg, -half), (leg, half), (-20, half)], 5)
    plate = drilled(shape.extrude(3).trim_by_plane((1, 0, 0), 0), holes, 5.5)
    brace = plate + plate.mirror((1, 0, -1))
    if gusset:
        brace += slab(outline([(1, 1), (0.75 * leg, 1), (1, 0.75 * leg)]), 3).rotate((90, 0, 0))
    return brace


def flat_brace() -> Manifold:
    shape = outline([(0, 0), (100, 0), (100, 20), (20, 20), (20, 100), (0, 100)], 3)
    return drilled(shape.extrude(2.5), [(10, 10), (48, 10), (88, 10), (10, 48), (10, 88)], 6)


def flat_brush(width: float, length: float, handle_colour: str, bristle_colour: str) -> Painted:
    half = width / 2
    edge = [
        (0, half),
        (-12, half),
        (-24, 0.6 * half),
        (-38, 6.5),
        (-55, 6.5),
        (-0.75 * length, 11),
        (-length, 7),
    ]
    shape = outline([*edge, *((x, -y) for x, y in reversed(edge))], 5)
    handle = drilled(slab(shape, 6) + slab(shape.offset(-1.5, quality=12), 10), [(12 - length, 0)], 6)
    band = outline([(-6.5, -half - 0.5), (6.5, -half - 0.5), (6.5, half + 0.5), (-6.5, half + 0.5)], 4)
    ferrule = band.extrude(34).translate((0, 0, -5))
    for z in (2, 8):
        ferrule += band.offset(0.6, quality=12).extrude(1.8).translate((0, 0, z))
    bristles, count = Manifold(), round(width / 3.2)
    for i, y in enumerate(np.linspace(2.8 - half, half - 2.8, count)):
        tuft = (
            CrossSection.circle(1, 8).scale((5.8, 2.6)).extrude(46 + 1.5 * np.sin(2.4 * i), 0, 0, (0.35, 0.9))
        )
        bristles += tuft.translate((0, y, 28))
    return [(handle, handle_colour), (along_x(ferrule), STEEL), (along_x(bristles), bristle_colour)]


def round_brush() -> Painted:
    handle = turned([(1.5, 0), (2.6, 2), (5, 80), (6.6, 125), (6.4, 142), (5.4, 156)], 24)
    ferrule = turned([(5.9, 152), (5.9, 157), (5.5, 158), (5.9, 159), (4.8, 184)], 24)
    tuft = turned([(4.4, 183), (6, 191), (6.1, 197), (4.6, 206), (2.2, 214), (0.3, 219)], 18)
    return [(along_x(handle), "#b3202a"), (along_x(ferrule), STEEL), (along_x(tuft), "#6e4320")]


PARTS: dict[str, Callable[[], Manifold | Painted]] = {
    "brace/corner_50": partial(corner_brace, 50, 20, [(20, -3), (40, 3)], False),
    "brace/flat_corner_100": flat_brace,
    "brace/gusseted_70": partial(corner_brace, 70, 50, [(x, y) for x in (24, 56) for y in (-14, 14)], True),
    "clamp/c_clamp_50": partial(c_clamp, 52, 36, "#2a5caa"),
    "clamp/c_clamp_100": partial(c_clamp, 102, 58, "#b82424"),
    "clamp/spring_clamp": spring_clamp,
    "doorstopper/floor_dome": dome_stop,
    "doorstopper/loop_wedge": loop_wedge,
    "doorstopper/ribbed_wedge": ribbed_wedge,
    "nut/flange_m10": flange_nut,
    "nut/hex_m12": partial(hex_nut, 12, 1.75, 18, 10.8),
    "nut/lock_m16": lock_nut,
    "paintbrush/flat_25": partial(flat_brush, 25, 125, "#1f5fae", "#2b2420"),
    "paintbrush/flat_50": partial(flat_brush, 50, 145, WOOD, "#dcc691"),
    "paintbrush/round_12": round_brush,
    "pipe/elbow_32": elbow,
    "pipe/straight_40": straight_pipe,
    "pipe/tee_32": tee,
    "screwdriver/phillips": partial(screwdriver, 105, 15, 100, "#d02622", True),
    "screwdriver/slotted": partial(screwdriver, 100, 14, 125, "#f2c012", False),
    "screwdriver/stubby": partial(screwdriver, 56, 16, 34, "#1f8f4a", False),
}


def as_trimesh(solid: Manifold, colour: str | None = None) -> trimesh.Trimesh:
    mesh = solid.simplify(0.005).to_mesh()
    paint = colour and ImageColor.getrgb(colour)
    return trimesh.Trimesh(mesh.vert_properties[:, :3], mesh.tri_verts, vertex_colors=paint, process=False)


def build(folder: Path) -> None:
    for name, make in PARTS.items():
        part = make()
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(part, Manifold):
            as_trimesh(part).export(folder / f"{name}.stl")
        else:
            trimesh.util.concatenate([as_trimesh(*body) for body in part]).export(folder / f"{name}.ply")


if __name__ == "__main__":
    build(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
