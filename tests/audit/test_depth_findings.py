import cv2
import numpy as np
import pytest
import trimesh

from rgbd_data.audit.check import check_dataset
from rgbd_data.images import quantise_relative


def preview(depth):
    return cv2.normalize(depth, None, 1, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def scaled(factor):
    return lambda depth: np.clip(np.rint(depth * float(factor)), 0, 65535).astype(np.uint16)


def holes(share):
    return lambda depth: depth * (np.random.default_rng(0).random(depth.shape) > share)


def every(copy, kind):
    return {(kind, copy.depth(number)) for number in range(1, 21)}


FAULTS = {
    "grey preview": ("depth-8-bit", preview),
    "colour preview": ("depth-8-bit", lambda depth: cv2.applyColorMap(preview(depth), cv2.COLORMAP_JET)),
    "bytes in 16 bits": ("depth-8-bit", lambda depth: preview(depth).astype(np.uint16)),
    "bytes times 257": ("depth-8-bit", lambda depth: preview(depth).astype(np.uint16) * 257),
    "constant": ("depth-constant", lambda depth: np.full_like(depth, 750)),
    "all holes": ("depth-holes", np.zeros_like),
    "mostly holes": ("depth-holes", holes(0.8)),
    "metres": ("depth-unit", scaled(0.001)),
}


@pytest.mark.parametrize("poses", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_bad_depth_file_is_the_only_error(copy, fault, poses):
    kind, change = FAULTS[fault]
    if not poses:
        copy.forget_poses()
    copy.repaint(copy.depth(6), change)
    assert copy.found() == [(kind, copy.depth(6))]


@pytest.mark.parametrize("factor", [0.1, 0.25, 4, 5, 10])
def test_poses_show_a_wrong_unit_in_one_file(copy, factor):
    copy.repaint(copy.depth(6), scaled(factor))
    (error,) = (one for one in copy.findings() if one["severity"] == "error")
    assert (error["kind"], error["file"]) == ("depth-unit", copy.depth(6))
    assert float(error["message"].split(" is ")[1].split()[0]) == pytest.approx(factor, rel=0.1)


@pytest.mark.parametrize(
    ("factor", "severity"), [(0.04, "error"), (0.1, "warning"), (10, "warning"), (30, "error")]
)
def test_without_poses_an_unlikely_range_warns_and_an_absurd_one_fails(copy, factor, severity):
    copy.forget_poses()
    copy.repaint_every_depth(scaled(factor))
    assert len(every(copy, "depth-unit") & set(copy.found(severity))) >= 15
    assert bool(copy.found()) == (severity == "error")


def test_without_poses_a_file_far_from_the_others_warns(copy):
    copy.forget_poses()
    copy.repaint(copy.depth(6), scaled(0.1))
    assert ("depth-unit", copy.depth(6)) in copy.found("warning")


@pytest.mark.parametrize(("size_mm", "distance"), [(6, (30, 40)), (5000, (30_000, 40_000))])
def test_poses_vouch_for_any_distance_wherever_the_origin_is(synthesise, tmp_path, size_mm, distance):
    block = trimesh.creation.box(np.array([1, 0.6, 0.4]) * size_mm)
    block.apply_translation((0, 0, 20 * size_mm)).export(tmp_path / "block.stl")
    assert check_dataset(synthesise(10, tmp_path, placement="surface", distance=distance)).findings == []


def test_half_holes_warn_in_one_file_and_fail_in_all(copy):
    copy.repaint(copy.depth(6), holes(0.6))
    assert copy.found() == []
    assert ("depth-holes", copy.depth(6)) in copy.found("warning")
    copy.repaint_every_depth(holes(0.6))
    assert set(copy.found()) == every(copy, "depth-holes")


def test_a_simulated_sensor_may_lose_most_of_a_picture(copy):
    copy.edit_splits(lambda coco: [image.update(exact_depth=False) for image in coco["images"]])
    copy.repaint(copy.depth(6), holes(0.8))
    copy.repaint(copy.depth(7), np.zeros_like)
    assert copy.found() == [("depth-holes", copy.depth(7))]
    assert ("depth-holes", copy.depth(6)) in copy.found("warning")


def test_holes_around_the_objects_are_only_a_warning(copy):
    sample = check_dataset(copy.root).samples[0]
    kept = np.zeros((160, 208), bool)
    for x0, y0, x1, y1 in (instance.box_xyxy for instance in sample.instances):
        kept[y0:y1, x0:x1] = True
    copy.repaint(copy.depth(1), lambda depth: depth * kept)
    assert copy.found() == []
    assert ("depth-holes", copy.depth(1)) in copy.found("warning")


def test_relative_depth_has_no_unit_but_may_be_constant_or_8_bit(copy):
    copy.edit_splits(lambda coco: [image.update(depth_kind="relative") for image in coco["images"]])
    copy.repaint_every_depth(lambda depth: quantise_relative(1 / depth))
    copy.repaint(copy.depth(2), np.ones_like)
    copy.repaint(copy.depth(3), lambda depth: depth // 300 + 1)
    assert copy.found() == [("depth-8-bit", copy.depth(3)), ("depth-constant", copy.depth(2))]


def test_a_picture_without_depth_among_others_is_a_warning(copy):
    copy.edit("annotations/train.json", lambda coco: coco["images"][0].pop("depth_file"))
    assert ("missing-depth", copy.rgb(1)) in copy.found("warning")
    copy.edit_splits(lambda coco: [image.pop("depth_file", None) for image in coco["images"]])
    assert "missing-depth" not in dict(copy.found("warning"))


def test_a_few_shifted_depth_files_are_found_with_their_shift(copy):
    shifted = {copy.depth(number) for number in range(1, 9)}
    for file in shifted:
        copy.repaint(file, lambda depth: np.roll(depth, (-6, 12), (0, 1)))
    errors = [one for one in copy.findings() if one["severity"] == "error"]
    assert {one["file"] for one in errors} <= shifted
    assert sum("12 px right and 6 px up" in one["message"] for one in errors) >= 5


@pytest.mark.parametrize(
    "change",
    [
        lambda depth: np.roll(depth, 6, 1),
        lambda depth: np.roll(depth, 50, 1),
        lambda depth: depth[:, ::-1],
        lambda depth: cv2.resize(depth[20:-20, 26:-26], (208, 160), interpolation=cv2.INTER_NEAREST),
    ],
    ids=["slight shift", "large shift", "mirrored", "other field of view"],
)
def test_an_unregistered_camera_is_an_error(copy, change):
    copy.forget_poses()
    copy.repaint_every_depth(change)
    errors = set(copy.found())
    assert errors <= every(copy, "misaligned")
    assert len(errors) > 10


def test_a_registered_camera_may_be_a_little_off(copy):
    copy.repaint_every_depth(lambda depth: np.roll(depth, 2, 1))
    assert copy.found() == []
