import cv2
import numpy as np
import pycocotools.mask
import pytest
from scipy import ndimage

from rgbd_data.errors import InputError
from rgbd_data.exporting import export_dataset
from rgbd_data.formats.yolo.polygons import mask_polygon
from rgbd_data.importing import import_dataset
from rgbd_data.masks import encode_mask, mask_box
from rgbd_data.sample import Instance

Y, X = np.mgrid[:48, :64]
RADIUS = np.hypot(X - 30, Y - 22)
MASKS = {
    "one pixel": (X == 63) & (Y == 47),
    "a thin line": (X == 0) & (Y < 9),
    "the whole picture": X >= 0,
    "a diagonal": X == Y,
    "a washer": (RADIUS > 8) & (RADIUS < 15),
    "a sieve": (X % 5 < 3) | (Y % 5 < 3),
    "a bolt in a washer": ((RADIUS > 8) & (RADIUS < 15)) | (RADIUS < 4),
    "a washer under a bar": (RADIUS > 8) & (RADIUS < 15) & (abs(X - 30) > 1),
    "speckles": np.random.default_rng(0).random((48, 64)) < 0.4,
}


def instance(pixels, label="nut", **fields):
    mask = encode_mask(pixels)
    return Instance(label, mask_box(mask), mask=mask, **fields)


def exported_points(format, pixels, tmp_path, save_set):
    root = save_set(tmp_path / "set", [{"instances": [instance(pixels, "pipe")]}]).root
    export_dataset(format, root, tmp_path / "out")
    number, *values = (tmp_path / "out/labels/train/000001.txt").read_text().split(" ")
    assert number == "1"
    return np.array(values, np.float32).reshape(-1, 2) * np.float32([64, 48])


@pytest.mark.parametrize("name", MASKS)
def test_the_polygon_encloses_exactly_the_mask(name):
    (filled,) = pycocotools.mask.frPyObjects([mask_polygon(MASKS[name]).round().ravel().tolist()], 48, 64)
    assert np.array_equal(pycocotools.mask.decode(filled), MASKS[name])


@pytest.mark.parametrize(
    ("name", "bridge_px"), [("a washer", 0), ("a sieve", 0), ("one pixel", 0), ("a washer under a bar", 3)]
)
def test_filled_as_ultralytics_does_an_outline_adds_only_the_shortest_bridge(
    tmp_path, save_set, name, bridge_px
):
    points = exported_points("yolo-seg", MASKS[name], tmp_path, save_set)
    filled = cv2.fillPoly(np.zeros((48, 64), np.uint8), [points.astype(np.int32)], 1) > 0
    assert filled[MASKS[name]].all() and filled.sum() - MASKS[name].sum() == bridge_px
    assert ndimage.label(filled)[1] == 1
    (sample,) = import_dataset("yolo", tmp_path / "out", tmp_path / "back").dataset.samples("train")
    assert sample.instances[0].box_xyxy == pytest.approx(instance(MASKS[name]).box_xyxy, abs=0.03)


def test_an_oriented_box_follows_a_bar_across_its_gap_and_beyond_the_picture(tmp_path, save_set):
    along, across = (4 * X + 3 * Y) / 5, (4 * Y - 3 * X) / 5
    bar = (along < 40) & (abs(across) < 4) & (abs(along - 20) > 3)
    corners = exported_points("yolo-obb", bar, tmp_path, save_set)
    sides = np.roll(corners, -1, axis=0) - corners
    lengths = np.linalg.norm(sides, axis=1)
    assert sorted(lengths) == pytest.approx([9, 9, 41, 41], abs=0.5) and corners.min() < -1
    assert abs(sides[lengths.argmax()]) / lengths.max() == pytest.approx([0.8, 0.6], abs=0.01)


def test_an_oriented_box_that_ultralytics_would_refuse_is_written_upright(tmp_path, save_set):
    corners = exported_points("yolo-obb", abs(4 * Y - 3 * X) < 20, tmp_path, save_set)
    assert corners.tolist() == [[0, 0], [64, 0], [64, 48], [0, 48]]


@pytest.mark.parametrize("format", ["yolo-seg", "yolo-obb"])
def test_a_picture_with_an_object_that_has_no_mask_is_left_out(tmp_path, save_set, format):
    washer, bare = instance(MASKS["a washer"]), Instance("pipe", (1, 1, 9, 9))
    crowd = Instance("pipe", (1, 1, 9, 9), crowd=True)
    root = save_set(tmp_path / "set", [{"instances": found} for found in ([washer, crowd], [bare], [])]).root
    result = export_dataset(format, root, tmp_path / "a")
    assert result.photos == {"train": 2} and result.notes[0].endswith("has no mask: 1")
    assert sorted(path.stem for path in (tmp_path / "a/images/train").iterdir()) == ["000001", "000003"]
    with pytest.raises(InputError, match="export it as yolo"):
        export_dataset(format, root, tmp_path / "b", classes=["pipe"])


@pytest.mark.parametrize(("pixels", "cause"), [(X < 0, "is empty"), (X.T > 0, "another size")])
def test_an_unfit_mask_is_named(tmp_path, save_set, pixels, cause):
    root = save_set(tmp_path / "set", [{"instances": [instance(pixels)]}]).root
    with pytest.raises(InputError, match=f"image 1 .*{cause}"):
        export_dataset("yolo-seg", root, tmp_path / "out")
