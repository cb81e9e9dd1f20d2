import csv
import json

import numpy as np
import pytest
import yaml
from lxml import etree

from rgbd_data.errors import InputError
from rgbd_data.exporting import export_dataset
from rgbd_data.formats import EXPORTS
from rgbd_data.importing import import_dataset
from rgbd_data.masks import encode_mask
from rgbd_data.sample import Instance


@pytest.fixture
def dataset(tmp_path, save_set):
    pictures = [{"boxes": [("nut", 16, 12, 48, 24), ("pipe", 0, 0, 1, 1)]}, {"split": "val", "id": 7}]
    return save_set(tmp_path / "set", pictures).root


@pytest.fixture
def masked(dataset):
    """The same set, with each box filled as a mask."""
    path = dataset / "annotations/train.json"
    coco = json.loads(path.read_bytes())
    for record in coco["annotations"]:
        (x, y, width, height), pixels = record["bbox"], np.zeros((48, 64), bool)
        pixels[y : y + height, x : x + width] = True
        record["segmentation"] = encode_mask(pixels)
    path.write_text(json.dumps(coco))
    return dataset


def test_yolo_has_fractions_an_empty_file_for_background_and_no_absolute_path(dataset, cli):
    result, out = cli("export", "yolo", dataset), dataset.with_name("set-yolo")
    assert result.exit_code == 0 and "train 1, val 1" in result.stdout
    assert (
        (out / "labels/train/000001.txt").read_text().startswith("0 0.500000 0.375000 0.500000 0.250000\n1 ")
    )
    assert (out / "labels/val/000007.txt").read_text() == "" and (out / "images/val/000007.jpg").is_file()
    data = yaml.safe_load((out / "data.yaml").read_bytes())
    assert (data["train"], data["val"], data["names"]) == (
        "images/train",
        "images/val",
        {0: "nut", 1: "pipe"},
    )
    assert "path" not in data


def test_voc_corners_count_from_one_and_include_the_last_pixel(dataset, tmp_path):
    export_dataset("voc", dataset, tmp_path / "out")
    boxes = etree.parse(tmp_path / "out/Annotations/000001.xml").findall("object/bndbox")
    assert [[corner.text for corner in box] for box in boxes] == [["17", "13", "48", "24"], ["1"] * 4]


def test_classes_filter_and_set_the_order(dataset, tmp_path, cli):
    assert cli("export", "yolo", dataset, "--out", tmp_path / "a", "--classes", "pipe").exit_code == 0
    assert (tmp_path / "a/labels/train/000001.txt").read_text() == "0 0.007812 0.010417 0.015625 0.020833\n"
    cli("export", "voc", dataset, "--out", tmp_path / "b", "--classes", "pipe, nut")
    assert import_dataset("voc", tmp_path / "b", tmp_path / "c").dataset.classes == ["pipe", "nut"]
    (tmp_path / "b/labels.txt").unlink()
    assert import_dataset("voc", tmp_path / "b", tmp_path / "d", classes=["nut"]).boxes == {"nut": 1}
    for words in (
        ("export", "yolo", dataset),
        ("import", "voc", tmp_path / "b", "--n", 1),
        ("merge", dataset),
    ):
        result = cli(*words, "--out", tmp_path / "e", "--classes", "Nut")
        assert result.exit_code == 1 and "no class 'Nut', only: " in result.stderr
        assert not (tmp_path / "e").exists()


@pytest.mark.parametrize(("format", "kept"), [("yolo", []), ("voc", [True]), ("labelme", [True])])
def test_a_crowd_stays_one_or_is_reported_as_left_out(tmp_path, save_set, format, kept):
    dataset = save_set(tmp_path / "set", [{"instances": [Instance("nut", (1, 1, 9, 9), crowd=True)]}])
    notes = export_dataset(format, dataset.root, tmp_path / "out").notes
    (sample,) = import_dataset(format, tmp_path / "out", tmp_path / "back").dataset.samples("train")
    assert [one.crowd for one in sample.instances] == kept
    assert ("Crowds and mostly hidden objects left out: 1" in notes) == (not kept)


def test_partly_labelled_pictures_are_reported_and_classes_leaves_them_out(tmp_path, save_set):
    root = save_set(tmp_path / "set", [{"labelled": ["nut"]}, {"labelled": ["pipe"], "split": "val"}]).root
    (note,) = export_dataset("yolo", root, tmp_path / "a").notes
    assert note.startswith("Pictures not labelled for every class") and note.endswith(": 2")
    result = export_dataset("yolo", root, tmp_path / "b", classes=["nut"])
    assert result.photos == {"train": 1} and "only with a val split" in result.notes[0]


def test_credit_travels_with_the_pictures_as_text(tmp_path, save_set):
    root = save_set(tmp_path / "set", [{"extra": {"author": "=A1", "licence": "CC BY 2.0"}}]).root
    export_dataset("labelme", root, tmp_path / "out")
    with (tmp_path / "out/credits.csv").open(encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1][:3] == ["000001", "'=A1", "CC BY 2.0"]


def test_ids_that_two_splits_share_overwrite_no_file(tmp_path, save_set):
    root = save_set(tmp_path / "set", [{"id": 1}, {"id": 1, "split": "val"}]).root
    export_dataset("voc", root, tmp_path / "out")
    assert len(list((tmp_path / "out/JPEGImages").iterdir())) == 2


@pytest.mark.usefixtures("masked")
@pytest.mark.parametrize("format", EXPORTS)
def test_a_folder_that_holds_anything_is_refused_untouched(dataset, tmp_path, cli, folder_bytes, format):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.DS_Store").touch()
    assert cli("export", format, dataset, "--out", tmp_path / "out").exit_code == 0
    before = folder_bytes(tmp_path)
    for out in (tmp_path / "out", dataset, dataset / "dataset.json"):
        result = cli("export", format, dataset, "--out", out)
        assert result.exit_code == 1 and "choose a" in result.stderr
    assert folder_bytes(tmp_path) == before


@pytest.mark.usefixtures("masked")
@pytest.mark.parametrize("format", EXPORTS)
def test_a_failed_export_names_the_file_and_leaves_nothing(dataset, tmp_path, cli, format):
    (dataset / "rgb/000/000002.jpg").unlink()
    result = cli("export", format, dataset, "--out", tmp_path / "out")
    assert result.exit_code == 1 and "000002.jpg" in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("annotations/train.json", "rgb/000/000001.jpg", "../photo.jpg"),
        ("annotations/train.json", "rgb/000/000001.jpg", "ABSOLUTE"),
        ("annotations/train.json", "0/a.stl", "../../a.stl"),
        ("dataset.json", '"train":', '"../train":'),
    ],
)
def test_no_record_leads_outside_the_folders(dataset, tmp_path, file, old, new):
    new = new.replace("ABSOLUTE", json.dumps(str(tmp_path / "photo.jpg"))[1:-1])
    (dataset / file).write_text((dataset / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=r"outside the dataset|cannot name a split"):
        export_dataset("bop", dataset, tmp_path / "out")


def test_a_malformed_record_is_named(dataset, tmp_path):
    path = dataset / "annotations/train.json"
    path.write_text(path.read_text().replace('"t":[-100,0,500]', '"t":[1,2]'))
    with pytest.raises(InputError, match="image 1 has a malformed record"):
        export_dataset("bop", dataset, tmp_path / "out")


def test_a_name_that_a_format_cannot_hold_is_refused(tmp_path, save_set):
    with pytest.raises(InputError, match="cannot hold the class name"):
        export_dataset("voc", save_set(tmp_path / "set", [{}], ["a\nb"]).root, tmp_path / "out")
