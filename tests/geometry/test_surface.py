import numpy as np
import pytest
import trimesh

from rgbd_data.geometry.surface import build_mesh


def volume(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).volume


def test_a_cylinder_has_flat_ends_and_a_smooth_side():
    cylinder = trimesh.creation.cylinder(10, 30, sections=24)
    mesh = build_mesh(cylinder.vertices, cylinder.faces)
    side = np.abs(mesh.normals[:, 2]) < 0.5
    assert (mesh.closed, side.sum(), len(side)) == (True, 48, 98)
    np.testing.assert_allclose(mesh.normals[side], mesh.vertices[side] * (0.1, 0.1, 0), atol=1e-5)
    np.testing.assert_allclose(mesh.normals[~side, 2], mesh.vertices[~side, 2] / 15, atol=1e-6)


def test_a_fillet_does_not_bend_the_face_beside_it():
    ball = trimesh.creation.uv_sphere(1, (12, 12)).vertices
    rounded = trimesh.convex.convex_hull(
        (trimesh.creation.box((80, 80, 80)).vertices[:, None] + ball).reshape(-1, 3)
    )
    mesh = build_mesh(rounded.vertices, rounded.faces)
    top = mesh.vertices[:, 2] > 40.999
    assert top.any()
    assert mesh.normals[top, 2].min() > np.cos(np.radians(1))


@pytest.mark.parametrize("share", [0.3, 0.7, 1])
def test_flipped_faces_of_a_triangle_soup_are_wound_outwards(share):
    ring = trimesh.creation.torus(30, 10, 12, 8)
    triangles = ring.triangles.copy()
    flip = np.random.default_rng(0).random(len(triangles)) < share
    triangles[flip] = triangles[flip, ::-1]
    mesh = build_mesh(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3))
    assert mesh.closed
    assert volume(mesh) == pytest.approx(ring.volume)


@pytest.mark.parametrize("offset", [(100, 0, 0), (40, 20, 0)])
def test_each_body_is_wound_by_itself(block, offset):
    other = block.copy().apply_translation(offset)
    mesh = build_mesh(np.r_[block.vertices, other.vertices], np.r_[block.faces, other.faces[:, ::-1] + 8])
    assert volume(mesh) == pytest.approx(16000)


def test_an_open_mesh_is_not_called_closed(block):
    assert not build_mesh(block.vertices, block.faces[1:]).closed


def test_doubled_and_degenerate_faces_go(block):
    vertices = np.r_[block.vertices, [(0, 0, 0), (1, 1, 1), (2, 2, 2)]]
    mesh = build_mesh(vertices, np.r_[block.faces, block.faces[:, ::-1], [(0, 0, 1), (8, 9, 10)]])
    assert (len(mesh.faces), mesh.closed) == (12, True)
    np.testing.assert_array_equal(mesh.vertices.min(0), block.bounds[0])
    np.testing.assert_allclose(np.linalg.norm(mesh.normals, axis=1), 1)
