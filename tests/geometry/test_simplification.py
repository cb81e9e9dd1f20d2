from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import trimesh
from trimesh.visual.material import PBRMaterial

from rgbd_data.geometry.simplification import levels
from rgbd_data.geometry.simplification.hausdorff import hausdorff_bound
from rgbd_data.geometry.simplification.proximity import build_tree
from rgbd_data.synth.cad import load_parts

MODELS = Path(__file__).parents[2] / "models"


def as_trimesh(mesh):
    return trimesh.Trimesh(mesh.vertices, mesh.faces)


def distance(source, target, count=300):
    """The largest distance from points of one mesh to the other, by brute force and with none of our code."""
    random = np.random.default_rng(0)
    corners = source.vertices[source.faces[random.integers(len(source.faces), size=count)]]
    points = np.einsum("nk,nki->ni", random.dirichlet([0.3] * 3, count), corners)
    triangles = target.vertices[target.faces].astype(float)
    gaps = np.maximum(triangles.min(1) - points[:, None], points[:, None] - triangles.max(1)).clip(0)
    point, face = np.nonzero(np.linalg.norm(gaps, axis=2) <= 2 * max(source.error_mm, target.error_mm))
    lengths = np.linalg.norm(
        trimesh.triangles.closest_point(triangles[face], points[point]) - points[point], axis=1
    )
    nearest = np.full(count, np.inf)
    np.fmin.at(nearest, point, lengths)
    return nearest.max()


def bumpy_ring():
    ring = trimesh.creation.torus(40, 15, 60, 30)
    ring.vertices += ring.vertex_normals * 2 * np.sin(ring.vertices[:, :1] / 4)
    return ring


def grid(cells):
    """An open square sheet, 100 mm wide."""
    x, y = np.mgrid[0 : cells + 1, 0 : cells + 1].reshape(2, -1)
    first = np.flatnonzero((x < cells) & (y < cells))[:, None]
    faces = np.r_[first + np.array([0, cells + 1, cells + 2]), first + np.array([0, cells + 2, 1])]
    return trimesh.Trimesh(np.c_[x, y, 0 * x] * 100 / cells, faces, process=False)


def check_levels(part):
    assert len(part.levels) >= 3
    assert part.levels[0].error_mm == 0
    for finer, level in pairwise(part.levels):
        assert level.error_mm > finer.error_mm
        assert len(level.faces) <= 0.75 * len(finer.faces)
        assert max(distance(level, part.levels[0]), distance(part.levels[0], level)) <= level.error_mm
        np.testing.assert_allclose(np.linalg.norm(level.normals, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("name", ["brace/gusseted_70.stl", "screwdriver/phillips.ply", "pipe/tee_32.stl"])
def test_levels_of_cad_keep_their_bound(name):
    check_levels(load_parts(MODELS / name)[0])


@pytest.mark.parametrize("dense_faces", [levels._DENSE_FACES, 1000])
def test_levels_of_a_scan_keep_their_bound_and_their_hole(load, monkeypatch, tmp_path, dense_faces):
    monkeypatch.setenv("RGBD_DATA_CACHE", str(tmp_path))
    monkeypatch.setattr(levels, "_DENSE_FACES", dense_faces)
    part = load(bumpy_ring())
    check_levels(part)
    assert len(part.levels[-1].faces) < 360
    for level in map(as_trimesh, part.levels):
        assert (level.is_watertight, level.is_winding_consistent, level.euler_number) == (True, True, 0)


def test_a_sheet_keeps_its_outline_and_its_window(load):
    sheet = grid(20)
    sheet.update_faces(np.abs(sheet.triangles_center[:, :2] - 50).max(1) > 10)
    coarsest = as_trimesh(load(sheet).levels[-1])
    assert (len(coarsest.faces), coarsest.area) == (8, pytest.approx(9600))


def test_solids_that_share_a_face_are_simplified(load):
    box = trimesh.creation.box((20, 20, 20)).subdivide().subdivide()
    coarsest = load(box + box.copy().apply_translation((20, 0, 0)), "pair.stl").levels[-1]
    assert coarsest.closed
    assert len(coarsest.faces) <= 30


def test_a_painted_spot_outlives_the_flat_faces_round_it(load, colour_at):
    sheet = grid(40)
    spot = np.linalg.norm(sheet.vertices - (30, 60, 0), axis=1, keepdims=True) < 6
    sheet.visual.vertex_colors = np.where(spot, (250, 0, 0), (0, 0, 250)).astype(np.uint8)
    part = load(sheet)
    level = max(i for i, mesh in enumerate(part.levels) if mesh.error_mm < 1)
    assert len(part.levels[level].faces) < 200
    assert [colour_at(part, (x, 60, 0), level) for x in (30, 45)] == [(250, 0, 0), (0, 0, 250)]


def test_a_warped_texture_and_its_seam_stay_in_place(load, quarters):
    def true_uv(points, right):
        return np.c_[(points[:, 0] / 100) ** 2 / 2 + 0.4 * right, points[:, 1] / 100]

    sheet = grid(30)
    corners = sheet.triangles.reshape(-1, 3)
    uv = true_uv(corners, np.repeat(sheet.triangles_center[:, 0] > 50, 3))
    visual = trimesh.visual.TextureVisuals(uv=uv, material=PBRMaterial(baseColorTexture=quarters))
    faces = np.arange(len(corners)).reshape(-1, 3)
    part = load(trimesh.Trimesh(corners, faces, visual=visual, process=False), "a.glb")
    level = [mesh for mesh in part.levels if mesh.error_mm < 0.5][-1]
    assert len(level.faces) < 300
    middles = level.vertices[level.faces].mean(1) + part.centre_mm
    expected = true_uv(middles, middles[:, 0] > 50) * (1, -1) + (0, 1)
    np.testing.assert_allclose(level.uv[level.faces].mean(1), expected, atol=0.015)


def test_the_bound_finds_a_gap_that_no_vertex_shows():
    """A square folded along either diagonal: the same four points, and surfaces up to 10 mm apart."""
    points = np.array([(0, 0, 0), (100, 0, 10), (100, 100, 0), (0, 100, 10)], float)
    one = build_tree(points, np.array([(0, 1, 2), (0, 2, 3)], np.int32))
    other = build_tree(points, np.array([(0, 1, 3), (1, 2, 3)], np.int32))
    assert 9.9 <= hausdorff_bound(one, other, 0.1) <= 11
    assert hausdorff_bound(one, one, 0.1) == 0.1
