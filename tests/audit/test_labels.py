import math

import pytest

TRAIN, VAL = "annotations/train.json", "annotations/val.json"


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("box-off-picture", {"bbox": [200, 10, 20, 20]}),
        ("box-off-picture", {"bbox": [10, 150, 20, 20]}),
        ("box-off-picture", {"bbox": [-5, 10, 20, 20]}),
        ("box-off-picture", {"bbox": [900, 900, 20, 20]}),
        ("empty-box", {"bbox": [10, 10, 0, 20]}),
        ("empty-box", {"bbox": [10, 10, 20, -4]}),
        ("bad-record", {"bbox": [10, 10, math.nan, 20]}),
        ("bad-record", {"bbox": ["1", "2", "3", "4"]}),
        ("bad-record", {"R": [1, 0, 0]}),
        ("bad-record", {"visible_fraction": 80}),
        ("bad-record", {"segmentation": [[1, 1, 5, 1, 5, 5]]}),
        ("size-mismatch", {"segmentation": {"size": [10, 10], "counts": "T3"}}),
    ],
    ids=str,
)
def test_a_bad_annotation_names_its_file_and_picture(copy, kind, change):
    copy.edit(TRAIN, lambda coco: coco["annotations"][0].update(change))
    (error,) = (one for one in copy.findings() if one["severity"] == "error")
    assert (error["kind"], error["file"]) == (kind, TRAIN)
    assert copy.rgb(1) in error["message"]


def test_a_box_may_fill_the_picture(copy):
    copy.edit(TRAIN, lambda coco: coco["annotations"][0].update(bbox=[-0.5, 0, 209, 160]))
    assert copy.found() == []


@pytest.mark.parametrize(
    "change", [{"width": "208"}, {"height": 0}, {"depth_kind": "metres"}, {"K": [1, 2]}], ids=str
)
def test_a_bad_image_record_is_an_error(copy, change):
    copy.edit(TRAIN, lambda coco: coco["images"][0].update(change))
    assert copy.found() == [("bad-record", TRAIN)]


def test_images_may_not_share_an_id(copy):
    copy.edit(VAL, lambda coco: coco["images"].append(coco["images"][0]))
    assert copy.found() == [("bad-record", VAL)] * 2


def test_a_lost_or_cut_split_does_not_stop_the_other_checks(copy):
    (copy.root / copy.rgb(10)).unlink()
    path = copy.root / TRAIN
    path.write_bytes(path.read_bytes()[:-100])
    assert copy.found() == [("missing-file", copy.rgb(10)), ("unreadable-file", TRAIN)]
    path.unlink()
    assert copy.found() == [("missing-file", TRAIN), ("missing-file", copy.rgb(10))]


def test_a_class_that_the_manifest_lacks_is_an_error(copy):
    copy.edit("dataset.json", lambda manifest: manifest["classes"].remove("nut"))
    errors = [one for one in copy.findings() if one["severity"] == "error"]
    assert errors
    assert all(one["kind"] == "bad-record" and "'nut'" in one["message"] for one in errors)


def test_a_class_with_only_crowd_regions_is_empty(copy):
    copy.edit_splits(
        lambda coco: [one.update(iscrowd=1) for one in coco["annotations"] if one["category_id"] == 4]
    )
    (error,) = (one for one in copy.findings() if one["severity"] == "error")
    assert (error["kind"], error["file"]) == ("empty-class", "dataset.json")
    assert "'nut'" in error["message"]


def test_imbalance_is_a_warning(copy):
    assert ("imbalance", "dataset.json") not in copy.found("warning")
    copy.edit(TRAIN, lambda coco: coco["annotations"].extend([coco["annotations"][0]] * 400))
    assert copy.found("warning").count(("imbalance", "dataset.json")) == 6
    assert copy.found() == []


def test_an_empty_split_is_a_warning_and_an_empty_set_an_error(copy):
    copy.edit(VAL, lambda coco: coco.update(images=[], annotations=[]))
    assert (copy.found(), copy.found("warning")) == ([], [("no-pictures", VAL)])
    copy.edit(TRAIN, lambda coco: coco.update(images=[], annotations=[]))
    assert copy.found() == [("no-pictures", "dataset.json")]


def test_unlabelled_frames_are_a_warning(copy):
    copy.edit_splits(lambda coco: coco.update(annotations=[], categories=[]))
    copy.edit("dataset.json", lambda manifest: manifest.update(classes=[]))
    assert (copy.found(), copy.found("warning")) == ([], [("no-boxes", "dataset.json")])
