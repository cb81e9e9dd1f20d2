import pytest

from rgbd_data.errors import InputError


@pytest.fixture
def ultralytics(tmp_path, save_photo):
    for split, line in (("train", "0 0.5 0.5 0.5 0.25"), ("val", "1 0.25 0.25 0.75 0.25 0.5 0.5")):
        save_photo(tmp_path / "images" / split / "a.1.JPG")
        (tmp_path / "labels" / split).mkdir(parents=True)
        (tmp_path / "labels" / split / "a.1.txt").write_bytes(f"\ufeff{line}\r\n\r\n".encode())
    (tmp_path / "data.yaml").write_text("train: images/train\nnames: {0: zebra, 1: 水牛}", encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize(
    ("path", "images"), [("", None), ("data.yaml", None), ("labels", None), ("labels", "images")]
)
def test_boxes_outlines_names_and_splits(ultralytics, read_source, path, images):
    found, classes, skipped = read_source("yolo", ultralytics / path, images and ultralytics / images)
    assert classes == {"zebra": 1, "水牛": 2} and not skipped
    assert [
        (s.split, s.rgb_path.parent.name, s.instances[0].label, s.instances[0].box_xyxy) for s in found
    ] == [
        ("train", "train", "zebra", (16, 18, 48, 30)),
        ("val", "val", "水牛", (16, 12, 48, 24)),
    ]


def test_a_photo_with_no_file_is_background_even_if_another_split_has_its_name(
    ultralytics, save_photo, read_source
):
    save_photo(ultralytics / "images/train/b.jpg")
    save_photo(ultralytics / "images/val/b.jpg")
    (ultralytics / "labels/val/b.txt").write_text("0 .5 .5 .1 .1")
    found, _, _ = read_source("yolo", ultralytics)
    assert {s.split: len(s.instances) for s in found if s.rgb_path.stem == "b"} == {"train": 0, "val": 1}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 32 24 10 10", "fractions"),
        ("5 .5 .5 .1 .1", "no class 5"),
        ("0 0,5 0,5 0,1 0,1", "not numbers"),
        ("0 .5", "2 values"),
    ],
)
def test_a_broken_line_is_named_and_its_photo_is_not_background(ultralytics, read_source, line, cause):
    (ultralytics / "labels/val/a.1.txt").write_text(f"\n{line}")
    found, _, (skipped,) = read_source("yolo", ultralytics)
    assert len(found) == 1 and skipped.startswith("line 2") and cause in skipped


def test_darknet_layout_with_lists(tmp_path, save_photo, read_source):
    for stem in ("a", "train"):
        save_photo(tmp_path / f"obj/{stem}.png")
        (tmp_path / f"obj/{stem}.txt").write_text("1 .5 .5 .1 .1 0.9")
    (tmp_path / "obj.names").write_text("cat\ndog\n")
    (tmp_path / "test.txt").write_text("data/obj/a.png\n")
    found, _, skipped = read_source("yolo", tmp_path)
    assert [(s.split, s.instances[0].label) for s in found] == [
        ("test", "dog"),
        ("train", "dog"),
    ] and not skipped


def test_with_no_list_of_names_the_numbers_are_the_labels(tmp_path, save_photo, read_source):
    for number, animal in enumerate(("buffalo", "zebra")):
        save_photo(tmp_path / animal / "001.jpg")
        (tmp_path / animal / "001.txt").write_text(f"{number} .5 .5 .1 .1")
    found, _, _ = read_source("yolo", tmp_path)
    assert [[one.label for one in sample.instances] for sample in found] == [["0"], ["1"]]


def test_names_stay_text_and_an_empty_one_is_refused(ultralytics, read_source):
    (ultralytics / "data.yaml").write_text("names: [no, 007]")
    assert read_source("yolo", ultralytics)[1] == {"no": 1, "007": 2}
    (ultralytics / "data.yaml").write_text("names:\n  0: a\n  1:\n")
    with pytest.raises(InputError, match="has no name"):
        read_source("yolo", ultralytics)
