"""Labels against the CAD files, with no code of the renderer."""

from collections import Counter, defaultdict

import cv2
import numpy as np
import pycocotools.mask
import pytest
import trimesh
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools.coco import COCO

from rgbd_data.dataset.model_files import stored_symmetries
from rgbd_data.synth import generate
from rgbd_data.synth.labels import _compress, _run_lengths, _silhouette_bounds


def outline_box(pixels, width, height):
    """The extent of the part of the triangles that lies inside the picture."""
    starts, ends = pixels.reshape(-1, 2), np.roll(pixels, 1, axis=1).reshape(-1, 2)
    points = [starts]
    with np.errstate(all="ignore"):
        for axis, limit in ((0, 0), (0, width), (1, 0), (1, height)):
            share = (limit - starts[:, axis]) / (ends - starts)[:, axis]
            points.append((starts + share[:, None] * (ends - starts))[(share >= 0) & (share <= 1)])
    corners = np.array([(0, 0), (width, 0), (0, height), (width, height)], float)
    points += [[corner] for corner in corners if (weights(pixels, corner) >= 0).all(axis=1).any()]
    points = np.vstack(points)
    points = points[((points > -1e-6) & (points < np.array((width, height)) + 1e-6)).all(axis=1)]
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def weights(pixels, point):
    x, y = (pixels - point).transpose(2, 0, 1)
    areas = np.roll(x, -1, 1) * np.roll(y, -2, 1) - np.roll(x, -2, 1) * np.roll(y, -1, 1)
    with np.errstate(all="ignore"):
        return areas / areas.sum(axis=1, keepdims=True)


def assert_exact(root, cad, images, posed):
    checked = 0
    for image in images:
        K, depth = np.reshape(image["K"], (3, 3)), cv2.imread(str(root / image["depth_file"]), -1)
        for label in image["annotations"]:
            triangles = posed(cad, *(label[key] for key in ("model", "to_mm", "R", "t")))
            pixels = (triangles @ K.T)[..., :2] / triangles[..., 2:] + 0.5
            x, y, w, h = label["bbox_amodal"]
            expected = outline_box(pixels, image["width"], image["height"])
            assert np.abs(expected - (x, y, x + w, y + h)).max() <= 1.5, (image["id"], label["model"])

            rows, columns = np.nonzero(pycocotools.mask.decode(label["segmentation"]))
            errors = []
            for at in np.linspace(0, len(rows) - 1, 15).astype(int):
                shares = weights(pixels, (columns[at] + 0.5, rows[at] + 0.5))
                nearest = (
                    (shares / triangles[..., 2]).sum(axis=1)[(shares >= 0).all(axis=1)].max(initial=1e-9)
                )
                errors.append(abs(1 / nearest - depth[rows[at], columns[at]]))
            assert len(rows) < 20 or np.median(errors) <= 1, (image["id"], label["model"])
            checked += 1
    assert checked >= 2 * len(images)


def test_poses_project_onto_the_boxes_and_the_depth(default_set, models, records, posed):
    assert_exact(default_set.root, models, records(default_set.root)[:42], posed)


def test_labels_hold_for_floating_parts_and_an_off_centre_camera(blocks, tmp_path, records, posed):
    camera = tmp_path / "camera.json"
    camera.write_text('{"fx": 420, "fy": 450, "cx": 140.3, "cy": 131.8, "width": 320, "height": 240}')
    generate(blocks, 30, tmp_path / "set", camera=camera, placement="random", distance="400:900")
    assert_exact(tmp_path / "set", blocks, records(tmp_path / "set"), posed)


@pytest.mark.slow
@pytest.mark.parametrize("cad", ["cad/parts", "real/lmo/models"])
def test_labels_hold_for_real_files_on_real_frames(samples, cad, tmp_path, records, posed):
    generate(samples / cad, 14, tmp_path / "set", backgrounds=samples / "scenes", objects=3)
    assert_exact(tmp_path / "set", samples / cad, records(tmp_path / "set"), posed)


def test_pycocotools_finds_boxes_and_areas_that_match_the_masks(default_set):
    coco = COCO(default_set.splits["train"])
    assert min(coco.imgs) == min(coco.anns) == min(coco.cats) == 1
    for label in list(coco.anns.values())[:300]:
        seen, whole = coco.annToMask(label), pycocotools.mask.decode(label["segmentation_amodal"])
        assert label["bbox"] == list(cv2.boundingRect(np.ascontiguousarray(seen)))
        assert label["area"] == seen.sum() > 0
        assert (seen <= whole).all()
        assert label["visible_fraction"] == pytest.approx(seen.sum() / whole.sum(), abs=1e-5)
    assert any(label["visible_fraction"] < 0.8 for label in coco.anns.values())


def test_the_set_holds_each_mesh_in_millimetres(default_set, models):
    stored = trimesh.load_mesh(default_set.root / "models/pipe/straight_40.stl.ply")
    assert stored.bounds == pytest.approx(trimesh.load_mesh(models / "pipe/straight_40.stl").bounds, abs=1e-3)


def test_the_set_holds_each_parts_symmetries(default_set):
    stored = stored_symmetries(default_set.root)
    assert len(stored["nut/hex_m12.stl"]["symmetries_discrete"]) == 11
    assert list(stored["pipe/straight_40.stl"]) == ["symmetries_continuous"]
    assert stored["clamp/c_clamp_50.ply"] == {}


def test_classes_are_even_and_large_enough(default_set, records):
    sides = defaultdict(list)
    for image in records(default_set.root):
        for label in image["annotations"]:
            sides[label["category_id"]].append(np.sqrt(np.prod(label["bbox"][2:])))
    counts = np.array([len(values) for values in sides.values()])
    assert len(counts) == 7
    assert np.abs(counts / counts.mean() - 1).max() < 0.25
    assert min(map(np.median, sides.values())) >= 24


def test_every_tenth_sample_is_val(default_set, records):
    images = records(default_set.root)
    assert Counter(image["split"] for image in images) == {"train": 189, "val": 21}
    assert all((image["split"] == "val") == (image["id"] % 10 == 0) for image in images)


@given(arrays(bool, (2, 5, 4)))
def test_run_lengths_are_those_of_pycocotools(masks):
    seen, whole = masks[0] & masks[1], masks[1]
    silhouettes = np.stack([np.zeros_like(whole), whole]).astype(np.uint32) << 31
    box = tuple(_silhouette_bounds(silhouettes, 64)[63].tolist())
    *runs, _ = _run_lengths(np.where(seen, 63, -1).astype(np.int16), silhouettes[1], 63, box)
    for mask, counts in zip((seen, whole), runs, strict=True):
        expected = pycocotools.mask.encode(np.asfortranarray(mask))["counts"].decode()
        assert _compress(counts, mask.shape)["counts"] == expected
