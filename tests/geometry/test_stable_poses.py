import numpy as np
import pytest
import trimesh
from scipy.spatial import Delaunay


def test_a_block_lands_on_each_side_by_its_solid_angle(load, block):
    part = load(block)
    half = block.extents / 2
    solid_angles = 4 * np.arctan(half.prod() / half**2 / np.linalg.norm(half))
    assert len(part.rest_up) == 6
    np.testing.assert_allclose(part.rest_probability, np.abs(part.rest_up) @ solid_angles / (4 * np.pi))


@pytest.mark.parametrize("seed", range(4))
def test_every_pose_stands_on_a_hull_face_under_the_centre_of_mass(load, seed):
    points = np.random.default_rng(seed).normal(size=(40, 3)) * (50, 20, 10)
    rock = trimesh.convex.convex_hull(points.astype(np.float32))
    part = load(rock)
    assert part.rest_probability.sum() == pytest.approx(1)
    assert 2 <= len(part.rest_up) < len(rock.faces)
    for up in part.rest_up:
        heights = rock.vertices @ up
        feet = rock.vertices[heights < heights.min() + 1e-6] - rock.center_mass
        across = np.linalg.svd(up[None])[2][1:]
        assert Delaunay(feet @ across.T).find_simplex((0, 0)) >= 0


def test_a_sheet_lies_on_either_side(load):
    part = load("v 0 0 0\nv 30 0 30\nv 0 20 0\nf 1 2 3\n", "sheet.obj")
    np.testing.assert_allclose(np.abs(part.rest_up), [[0.5**0.5, 0, 0.5**0.5]] * 2, atol=1e-9)
    np.testing.assert_allclose(part.rest_up.sum(0), 0)


def test_a_finely_faceted_rod_seldom_stands_on_end(load):
    part = load(trimesh.creation.cylinder(10, 100, sections=1000))
    assert len(part.rest_up) <= 256
    assert part.rest_probability @ np.abs(part.rest_up[:, 2]) == pytest.approx(0.02, abs=0.01)


def test_a_ball_rests_every_way_up_and_draws_no_global_random_number(load):
    before = np.random.get_state()  # noqa: NPY002
    part = load(trimesh.creation.icosphere(3, 20))
    assert np.linalg.norm(part.rest_probability @ part.rest_up) < 0.1
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_a_part_that_was_drawn_lying_is_not_stood_on_end(load):
    tube = trimesh.creation.cylinder(
        15, 50, sections=8, transform=trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))
    )
    part = load(tube.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 8, (0, 1, 0))))
    assert part.rest_up[:, 2].max() > 0.999 and part.rest_up[:, 1].max() > 0.999
    np.testing.assert_allclose(part.set_down_probability, part.rest_probability)
