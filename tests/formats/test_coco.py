import json

import pycocotools.mask
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from rgbd_data.importing import import_dataset
from rgbd_data.runtime import json_stream


def save_coco(path, categories, *images):
    """Each image is (id, file name, *annotations)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {
        "annotations": [{"image_id": id, **record} for id, _, *records in images for record in records],
        "images": [{"id": id, "file_name": name} for id, name, *_ in images],
        "categories": [{"id": id, "name": name} for id, name in categories.items()],
    }
    path.write_text(json.dumps(document, indent=1), encoding="utf-8-sig", newline="\r\n")


def box(category, **more):
    return {"category_id": category, "bbox": [1, 2, 10, 20], **more}


def test_the_real_file_keeps_its_ids_boxes_masks_and_licences(samples, tmp_path):
    theirs = COCO(samples / "outdoor/annotations.json")
    result = import_dataset("coco", samples / "outdoor", tmp_path)
    ours = COCO(tmp_path / "annotations/train.json")
    assert (
        ours.imgs.keys() == theirs.imgs.keys() and len(ours.anns) == len(theirs.anns) and not result.skipped
    )
    assert all("licence" in image for image in ours.imgs.values())
    for record in ours.anns.values():
        original = theirs.anns[record["source_id"]]
        assert all(record[key] == original[key] for key in ("image_id", "category_id", "iscrowd"))
        assert record["bbox"] == pytest.approx(original["bbox"], abs=0.02)
        assert record["area"] == pycocotools.mask.area(theirs.annToRLE(original))


def test_categories_match_by_name_across_splits(tmp_path, save_photo):
    for seed, split in enumerate(("train2017", "val2017")):
        save_photo(tmp_path / "in" / split / "a.jpg", seed)
    save_coco(
        tmp_path / "in/annotations/instances_train2017.json", {3: "cat", 7: "dog"}, (5, "a.jpg", box(7))
    )
    save_coco(
        tmp_path / "in/annotations/instances_val2017.json", {3: "dog", 7: "ox"}, (5, "a.jpg", box(3), box(7))
    )
    dataset = import_dataset("coco", tmp_path / "in", tmp_path / "out").dataset
    (train,), ((val,), names) = dataset.samples("train"), dataset.read("val")
    assert names == {3: "cat", 7: "dog", 8: "ox"}
    assert [one.label for one in train.instances + val.instances] == ["dog", "dog", "ox"]
    assert (train.id, val.id, val.extra["source_id"], val.extra["source_file"]) == (1, 2, 5, "val2017/a.jpg")


def test_roboflow_folders_keep_their_split_names_and_ids_start_at_one(tmp_path, save_photo, read_source):
    for split in ("train", "valid"):
        save_photo(tmp_path / split / "a.jpg")
        save_coco(tmp_path / split / "_annotations.coco.json", {0: "all", 1: "cat"}, (0, "a.jpg", box(1)))
    found, classes, _ = read_source("coco", tmp_path)
    assert [(sample.split, sample.rgb_path.parent.name) for sample in found] == [
        ("train",) * 2,
        ("valid",) * 2,
    ]
    assert classes == {"all": 1, "cat": 2}


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (box(9), "no category 9"),
        (box(1, bbox=[1, 2, float("nan"), 4]), "not a number"),
        (box(1, bbox=[1, 2, 3]), "malformed"),
        (box(1, bbox=[9, 9, -3, 3]), "negative"),
        (box(1, segmentation=[[0, 0, 1e12, 0, 5, 5]]), "far outside"),
        (box(1, segmentation={"size": [48, 64], "counts": [5]}), "do not fill"),
    ],
)
def test_a_broken_annotation_costs_only_its_photo(tmp_path, save_photo, read_source, record, cause):
    save_photo(tmp_path / "a.jpg")
    save_coco(tmp_path / "x.json", {1: "cat"}, (1, "a.jpg", record), (2, "a.jpg", box(1)))
    (sample,), _, (skipped,) = read_source("coco", tmp_path / "x.json")
    assert sample.id == 2 and cause in skipped


def test_a_cut_file_is_an_error_that_names_it(tmp_path, cli):
    (tmp_path / "x.json").write_text('{"images": [{"id": 1, "file_n')
    result = cli("import", "coco", tmp_path / "x.json", "--out", tmp_path / "out")
    assert result.exit_code == 1 and "x.json: cannot be parsed" in result.stderr


values = st.recursive(
    st.none() | st.floats(allow_nan=False) | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(), values), st.integers(1, 9), st.sampled_from([None, 1, 2]))
def test_streaming_equals_parsing_whatever_the_chunks(tmp_path_factory, document, chunk, indent):
    path = tmp_path_factory.getbasetemp() / "streamed.json"
    path.write_text(json.dumps(document, indent=indent))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", chunk)
        items = list(json_stream.list_items(path))
    assert items == [
        (key, item) for key, value in document.items() if isinstance(value, list) for item in value
    ]
