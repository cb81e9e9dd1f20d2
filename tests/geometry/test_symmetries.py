import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from trimesh import creation

from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.symmetries import Symmetries, find_symmetries

ANYWHERE = RigidTransform(Rotation.from_rotvec((0.3, -1.1, 0.7)).as_matrix(), np.array([500.0, -300, 70]))


def found(mesh, colours=None):
    return find_symmetries(ANYWHERE.apply(mesh.vertices), mesh.faces, colours)


def sheet_with_holes(*places):
    """100 x 60 x 1 mm in cells of 4 mm, less those at `places`."""
    cells = np.ones((25, 15, 1), bool)
    for place in places:
        cells[place] = False
    filled = {tuple(cell) for cell in np.argwhere(cells)}
    box, triangles = creation.box(), []
    for cell in filled:
        outer = [tuple(np.add(cell, normal.round())) not in filled for normal in box.face_normals]
        triangles.append((box.triangles[outer] + cell) * (4, 4, 1))
    return trimesh.Trimesh(**trimesh.triangles.to_kwargs(np.concatenate(triangles)))


def propeller():
    """Three blades of one hand: it turns over onto itself, but has no mirror plane."""
    blade = creation.box((30, 12, 2), trimesh.transformations.rotation_matrix(0.5, (1, 0, 0)))
    blade.apply_translation((22, 0, 0))
    turns = (trimesh.transformations.rotation_matrix(k * np.pi * 2 / 3, (0, 0, 1)) for k in range(3))
    return trimesh.util.concatenate([blade.copy().apply_transform(turn) for turn in turns])


SHAPES = {  # with the number of rotations, the identity included, and of free axes
    "block": (lambda: creation.box((40, 20, 10)), 4, 0),
    "square bar": (lambda: creation.box((40, 10, 10)), 8, 0),
    "cube": (lambda: creation.box((20, 20, 20)), 24, 0),
    "icosahedron": (lambda: creation.icosahedron().apply_scale(30), 60, 0),
    "thin hexagon bar": (lambda: creation.cylinder(2.5, 200, sections=6), 12, 0),
    "pentagon": (lambda: creation.cylinder(30, 8, sections=5), 10, 0),
    "pyramid": (lambda: creation.cone(30, 20, sections=7), 7, 0),
    "propeller": (propeller, 6, 0),
    "cylinder": (lambda: creation.cylinder(10, 50), 2, 1),
    "cylinder with equal moments": (lambda: creation.cylinder(10, 17.9), 2, 1),
    "cone": (lambda: creation.cone(10, 50), 1, 1),
    "ball": (lambda: creation.icosphere(3, 10), 2, 3),
    "sheet with one hole": (lambda: sheet_with_holes((9, 5)), 1, 0),
    "sheet with two holes": (lambda: sheet_with_holes((9, 5), (15, 9)), 2, 0),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_has_the_symmetries_that_geometry_gives_it(name):
    make, rotations, axes = SHAPES[name]
    symmetries = found(mesh := make())
    assert (len(symmetries.discrete) + 1, len(symmetries.continuous)) == (rotations, axes)
    assert bool(symmetries) == (rotations > 1 or axes > 0)
    transforms = symmetries.moved(ANYWHERE.inverse()).transforms(8)
    np.testing.assert_allclose(transforms[0], np.eye(4))
    np.testing.assert_allclose(np.linalg.det(transforms), 1)
    for transform in transforms if not axes else ():
        moved = trimesh.transform_points(mesh.vertices, transform)
        assert np.linalg.norm(moved[:, None] - mesh.vertices, axis=2).min(1).max() < 0.01


def test_a_free_axis_is_where_the_part_is():
    symmetries = found(creation.cylinder(10, 50)).moved(ANYWHERE.inverse())
    ((direction, point),) = symmetries.continuous
    np.testing.assert_allclose([*np.abs(direction), *point], [0, 0, 1, 0, 0, 0], atol=1e-6)
    assert symmetries.transforms(12).shape == (24, 4, 4)


@pytest.mark.parametrize("socket_mm", [2.7, 2.9, 3.2])
def test_a_socket_near_the_tolerance_keeps_its_own_turns(socket_mm):
    socket = creation.cylinder(socket_mm, 4, sections=6).apply_translation((0, 0, 6))
    symmetries = found(creation.cylinder(5, 20) + socket)
    assert symmetries.continuous or (len(symmetries.discrete) + 1) % 6 == 0


@pytest.mark.slow
def test_colours_break_symmetries():
    rod = creation.cylinder(10, 50)
    rod.unmerge_vertices()

    def painted(faces):
        return found(rod, np.where(np.repeat(faces, 3)[:, None], (200, 30, 30), (30, 30, 200)))

    cap = painted(rod.face_normals[:, 2] > 0.9)
    assert (len(cap.discrete), len(cap.continuous)) == (0, 1)
    stripe = painted(rod.face_normals[:, 0] > 0.9)
    assert (len(stripe.discrete), len(stripe.continuous)) == (1, 0)


def test_bop_keys_come_back_as_they_were():
    keys = found(creation.cylinder(10, 50)).to_bop()
    assert len(keys["symmetries_discrete"][0]) == 16
    assert set(keys["symmetries_continuous"][0]) == {"axis", "offset"}
    assert Symmetries.from_bop(keys).to_bop() == keys
    assert Symmetries.from_bop({"diameter": 3}).to_bop() == {}


@pytest.mark.parametrize(
    "keys",
    [
        {"symmetries_discrete": [[1, 2, 3]]},
        {"symmetries_discrete": [[2] * 16]},
        {"symmetries_discrete": 4},
        {"symmetries_continuous": [{"axis": [0, 0, 1]}]},
        {"symmetries_continuous": [{"axis": [0, 0, 0], "offset": [0, 0, 0]}]},
    ],
)
def test_malformed_bop_keys_are_refused(keys):
    with pytest.raises(ValueError, match=next(iter(keys))):
        Symmetries.from_bop(keys)
