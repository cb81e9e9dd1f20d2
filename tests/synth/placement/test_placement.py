import dataclasses
import itertools
from collections import Counter

import numpy as np
import pycocotools.mask
import pytest
import trimesh
from scipy.optimize import linprog
from trimesh.creation import box, cylinder

from rgbd_data.synth.assets.build import build_assets
from rgbd_data.synth.render.cpu import CpuRenderer


def points(composition, body):
    pose = composition.movable[body]
    return composition.parts[body].levels[0].vertices @ pose["rotation"].T + pose["position"]


def centres(compositions):
    return np.vstack([c.movable["position"][: len(c.parts)] for c in compositions])


@pytest.mark.parametrize("placement", ["stgan", "surface"])
def test_parts_neither_float_nor_sink(generator, blocks, placement):
    """Seen against the empty scene, a part's lowest point lies on it and no point lies behind it."""
    source = generator(blocks, placement=placement, objects=4)
    camera = source.job.camera
    renderer, resting = CpuRenderer(build_assets(source.job.parts)[0], camera), 0
    for composition in source.compose(range(40)):
        scene, up = composition.scene(), composition.background.up
        empty = dataclasses.replace(scene, bodies=composition.background.scenery, labelled=0)
        surface = camera.rays() / renderer.render(empty).inverse_depth[..., None]
        for body in range(len(composition.parts)):
            part = points(composition, body)
            u, v = np.rint((part @ camera.K.T)[:, :2] / part[:, 2:]).astype(int).T
            seen = (u >= 0) & (v >= 0) & (u < camera.width) & (v < camera.height)
            gaps = (part[seen] - surface[v[seen], u[seen]]) @ up
            assert (gaps > -0.1).all()
            if seen.all():
                assert abs(gaps[np.argmin(part @ up)]) < 0.1
                resting += 1
    assert resting > 100


@pytest.mark.parametrize("placement", ["stgan", "random"])
def test_parts_do_not_pass_through_each_other(generator, blocks, placement):
    for composition in generator(blocks, placement=placement, objects=7).compose(range(6)):
        hulls = [trimesh.PointCloud(points(composition, i)).convex_hull.vertices for i in range(7)]
        for a, b in itertools.combinations(hulls, 2):
            sides = np.vstack([np.column_stack([a, np.ones(len(a))]), -np.column_stack([b, np.ones(len(b))])])
            assert linprog(np.zeros(4), sides, -np.ones(len(sides)), bounds=(None, None)).success


@pytest.mark.parametrize("count", [0, 1, 5, 50])
def test_objects_sets_the_number_of_parts(generator, models, count):
    assert {len(c.parts) for c in generator(models, objects=count).compose(range(16))} == {count}


@pytest.mark.parametrize("placement", ["stgan", "surface", "heap", "random"])
def test_distance_bounds_every_part(generator, blocks, placement):
    z = centres(generator(blocks, placement=placement, distance="500:900", objects=5).compose(range(48)))[
        :, 2
    ]
    assert 500 <= z.min() < 560
    assert 820 < z.max() < 900.001


def test_one_distance_still_fills_the_picture(generator, blocks):
    z = centres(generator(blocks, distance=700, objects=3).compose(range(16)))[:, 2]
    assert len(z) == 48
    assert np.abs(z / 700 - 1).max() < 0.05


def test_x_y_and_elevation_keep_to_their_ranges(generator, blocks):
    source = generator(blocks, x="0.6:0.9", y="0.1:0.5", elevation="70:80", objects=1)
    compositions = source.compose(range(32))
    at = centres(compositions)
    x, y = ((at @ source.job.camera.K.T)[:, :2] / at[:, 2:] / 416).T
    assert 0.53 < x.min() < x.max() < 0.97  # the range holds the base; the centre stands above it
    assert 0.0 < y.min() < y.max() < 0.55
    assert all(70 <= np.degrees(np.arcsin(-c.background.up[2])) <= 80 for c in compositions)


@pytest.mark.parametrize("turn", ["azimuth", "roll", "pitch", "yaw"])
def test_each_angle_turns_a_floating_part_by_that_much(generator, blocks, turn):
    still = {"placement": "random", "objects": 1, "azimuth": 0, "roll": 0, "pitch": 0, "yaw": 0}
    a, b = (generator(blocks, **still | {turn: angle}).compose(range(1))[0].movable[0] for angle in (0, 40))
    assert np.trace(a["rotation"].T @ b["rotation"]) == pytest.approx(1 + 2 * np.cos(np.radians(40)))


def test_classes_stay_even_across_a_thousandfold_range_of_sizes(generator, tmp_path):
    for name, size in {
        "a/1": 6,
        "a/2": 20,
        "b/1": 70,
        "b/2": 1000,
        "c/1": 100,
        "d/1": 120,
        "e/1": 6000,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        trimesh.creation.box((size, size / 3, size / 4)).export(tmp_path / f"{name}.stl")
    compositions = generator(tmp_path, placement="surface").compose(range(400))
    counts = np.array(list(Counter(part.label for c in compositions for part in c.parts).values()))
    assert len(counts) == 5
    assert np.abs(counts / counts.mean() - 1).max() < 0.15


def test_a_heap_lies_in_its_bin_with_parts_on_each_other_but_not_in_each_other(generator, tmp_path):
    half = np.array((40, 15, 8))
    trimesh.creation.box(2 * half).export(tmp_path / "brick.stl")
    inside = np.random.default_rng(0).uniform(-half, half, (2000, 3))
    source = generator(tmp_path, placement="heap", objects=40)
    for composition in source.compose(range(4)):
        normal, offset = np.split(composition.background.planes[0], [3])
        lowest = np.array([(points(composition, i) @ normal + offset).min() for i in range(40)])
        assert -normal[2] > np.sin(np.radians(77))
        assert -0.01 < lowest.min() < 1
        assert (lowest > 10).sum() > 5
        for i, a in enumerate(composition.movable):
            others = np.delete(composition.movable, i)
            offsets = inside @ a["rotation"].T + a["position"] - others["position"][:, None]
            gaps = (np.abs(offsets @ others["rotation"]) - half).max(axis=2)
            assert gaps.min() > -1
            assert lowest[i] < 2 or gaps.min() < 8


@pytest.mark.parametrize(
    ("mesh", "placement", "low", "high"),
    [
        (box((20, 20, 90)), "surface", 0.42, 0.62),
        (cylinder(30, 200), "surface", 0.42, 0.62),
        (box((20, 20, 90)), "heap", 0, 0.1),
        (cylinder(3, 80), "surface", 0, 0.02),
        (box((60, 2, 40)), "surface", 0, 0.04),
        (cylinder(7.5, 5, sections=6) + cylinder(4, 40).apply_translation((0, 0, 22.5)), "surface", 0, 0.08),
    ],
    ids=["post", "bottle", "dropped post", "pin", "plate on edge", "bolt on its head"],
)
def test_a_part_stands_as_drawn_only_where_a_person_would_set_it_down_so(
    generator, tmp_path, mesh, placement, low, high
):
    mesh.export(tmp_path / "part.stl")
    compositions = generator(tmp_path, placement=placement, objects=5).compose(range(40))
    ups = np.concatenate(
        [c.movable["rotation"][: len(c.parts), :, 2] @ c.background.up for c in compositions]
    )
    assert low <= (ups > 0.99).mean() <= high


@pytest.mark.parametrize("placement", ["stgan", "surface"])
@pytest.mark.parametrize("azimuth", [0, 25])
def test_a_resting_part_keeps_its_azimuth(generator, tmp_path, placement, azimuth):
    box((60, 20, 10)).export(tmp_path / "bar.stl")
    (tmp_path / "parts.toml").write_text('["*"]\nup = "z"')
    for composition in generator(tmp_path, placement=placement, azimuth=azimuth).compose(range(8)):
        up = composition.background.up
        right = np.array((1, 0, 0)) - up[0] * up
        length = composition.movable["rotation"][: len(composition.parts), :, 0]
        angles = np.degrees(np.arctan2(np.cross(right, length) @ up, length @ right))
        assert (angles - azimuth + 45) % 90 - 45 == pytest.approx(0, abs=0.01)


def test_some_distractors_take_a_parts_colour(generator, tmp_path):
    trimesh.creation.box((40, 20, 10)).export(tmp_path / "block.stl")
    (tmp_path / "parts.toml").write_text('["block.stl"]\ncolour = [200, 20, 120]')
    compositions = generator(tmp_path, placement="surface").compose(range(40))
    colours = np.vstack([c.movable["material"]["palette"][len(c.parts) :].sum(1) for c in compositions]) * 255
    assert 0.3 < (np.abs(colours / (200, 20, 120) - 1).max(1) < 0.31).mean() < 0.5


def test_in_a_heap_the_sensor_loses_more_of_metal_than_of_plastic(generator, tmp_path):
    for material in ("metal", "plastic"):
        trimesh.creation.box((60, 40, 10)).export(tmp_path / f"{material}.stl")
    (tmp_path / "parts.toml").write_text(
        "".join(
            f'["{name}.stl"]\nmaterial = "{name}"\ncolour = [200, 200, 190]\n'
            for name in ("metal", "plastic")
        )
    )
    lost = {"metal": [], "plastic": []}
    for made in generator(tmp_path, placement="heap", objects=6, sensor="realsense").make(range(8)):
        for instance in made.instances:
            lost[instance.label].append((made.depth[pycocotools.mask.decode(instance.mask) > 0] == 0).mean())
    assert np.mean(lost["metal"]) > np.mean(lost["plastic"]) + 0.1
