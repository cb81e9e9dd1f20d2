import base64
import json
import shutil

import numpy as np
import pytest

from rgbd_data.importing import import_dataset


def test_every_real_file_with_a_picture_gives_its_expected_boxes(samples, tmp_path):
    expected = json.loads((samples / "formats/expected.json").read_bytes())
    with_picture = {name: file for name, file in expected.items() if file["image"] or file["embedded_image"]}
    assert len(with_picture) == 30
    for number, (name, file) in enumerate(with_picture.items()):
        images = samples / "formats/labelme-mit" if name.endswith(".xml") else None
        result = import_dataset("labelme", samples / "formats" / name, tmp_path / str(number), images=images)
        (sample,) = result.dataset.samples("train")
        assert sample.rgb().shape[:2] == (sample.height, sample.width) == (file["height"], file["width"]), (
            name
        )
        assert [one.label for one in sample.instances] == [box[0] for box in file["boxes"]], name
        for one, (_, *box) in zip(sample.instances, file["boxes"], strict=True):
            assert one.box_xyxy == pytest.approx(np.clip(box, 0, [sample.width, sample.height] * 2), abs=1), (
                name
            )


def test_real_folders_import_whole_and_list_the_files_with_no_picture(samples, read_source):
    for folder, count, lacking in (("labelme", 21, 2), ("labelme-mit", 9, 1)):
        found, _, skipped = read_source("labelme", samples / "formats" / folder)
        assert len(found) == count and sum("no photo is found" in cause for cause in skipped) == lacking


def test_shapes_become_boxes(tmp_path, save_photo, save_labelme, read_source):
    save_photo(tmp_path / "a.jpg")
    shapes = [
        {"label": "r", "shape_type": "rectangle", "points": [[30, 20], [10, 5]]},
        {"label": "o", "shape_type": "oriented_rectangle", "points": [[5, 0], [10, 5], [5, 10], [0, 5]]},
        {"label": "c", "shape_type": "circle", "points": [[20, 20], [23, 24]]},
        {"label": "g", "group_id": 0, "points": [[1, 1], [4, 1], [4, 4]]},
        {"label": "g", "group_id": 0, "points": [[40, 30], [44, 30], [44, 34]]},
        {"label": "l", "shape_type": "line", "points": [[1, 1], [9, 9]]},
    ]
    save_labelme(tmp_path / "a.json", shapes=shapes)
    (sample,), _, _ = read_source("labelme", tmp_path)
    boxes = {one.label: one.box_xyxy for one in sample.instances}
    assert boxes == {"r": (10, 5, 30, 20), "o": (0, 0, 10, 10), "c": (15, 15, 25, 25), "g": (1, 1, 44, 34)}


def test_an_embedded_picture_wins_and_is_copied_unchanged(tmp_path, save_photo, save_labelme):
    data = save_photo(tmp_path / "elsewhere.png", 1, (30, 20)).read_bytes()
    save_photo(tmp_path / "in/a.jpg")
    save_labelme(tmp_path / "in/a.json", imageData=base64.b64encode(data).decode())
    (sample,) = import_dataset("labelme", tmp_path / "in", tmp_path / "out").dataset.samples("train")
    assert sample.rgb_path.read_bytes() == data and sample.rgb_path.suffix == ".png"


def test_files_as_people_save_them(tmp_path, save_photo, save_labelme, read_source):
    save_photo(tmp_path / "my photos/Straße 一.JPG")
    path = save_labelme(tmp_path / "jsons/x.JSON", ("窗户", 1, 2, 3, 4), imagePath="C:\\old\\straße 一.jpg")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes() + b"\r\n")
    shutil.copytree(tmp_path / "jsons", tmp_path / "__MACOSX")
    (tmp_path / "jsons/._x.json").write_bytes(b"\0\5")
    for top in (tmp_path, tmp_path / "jsons"):
        (sample,), _, skipped = read_source("labelme", top)
        assert (sample.rgb_path.name, sample.instances[0].label, skipped) == ("Straße 一.JPG", "窗户", [])


def test_a_missing_photo_is_not_replaced_by_anothers_namesake(
    tmp_path, save_photo, save_labelme, read_source
):
    save_photo(tmp_path / "monday/1.jpg")
    save_labelme(tmp_path / "monday/1.json")
    save_labelme(tmp_path / "tuesday/1.json")
    found, _, (cause,) = read_source("labelme", tmp_path)
    assert len(found) == 1 and "no photo is found for 1.jpg" in cause


def test_xml_falls_back_to_its_stem_and_reads_no_entities(tmp_path, save_photo, read_source):
    save_photo(tmp_path / "a.jpg")
    (tmp_path / "secret").write_text("secret")
    outline = "<polygon><pt><x>\n1\n</x><y>2</y></pt><pt><x>9</x><y>8</y></pt></polygon>"
    (tmp_path / "a.xml").write_text(
        f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
        f"<annotation><filename>wrong.jpg</filename><object><name>\ncar &e;</name>{outline}</object>"
        f"<object><name>bus</name><deleted>1</deleted>{outline}</object></annotation>"
    )
    (sample,), _, _ = read_source("labelme", tmp_path)
    assert [(one.label, one.box_xyxy) for one in sample.instances] == [("car", (1, 2, 9, 8))]
