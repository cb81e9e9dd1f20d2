"""Labels as CVAT, Roboflow, Ultralytics and people save them, and our own sets through other formats."""

import json
import unicodedata

import pytest
import yaml

from rgbd_data.audit.check import check_dataset
from rgbd_data.detector.evaluate import evaluate_results
from rgbd_data.errors import InputError
from rgbd_data.exporting import export_dataset
from rgbd_data.formats import photos
from rgbd_data.importing import import_dataset
from rgbd_data.masks import mask_box
from rgbd_data.regrouping import merge_datasets, split_dataset


@pytest.fixture
def from_coco(tmp_path, save_photo):
    def run(categories, *annotations):
        save_photo(tmp_path / "in/a.jpg")
        records = [
            {"id": n, "image_id": 1, "bbox": [20, 20, 20, 4]} | one for n, one in enumerate(annotations)
        ]
        coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": records, "categories": categories}
        (tmp_path / "in/train.json").write_text(json.dumps(coco))
        return import_dataset("coco", tmp_path / "in", tmp_path / "out").dataset

    return run


def test_a_turned_cvat_box_gives_its_bounds(from_coco):
    turned = [{"category_id": 1, "attributes": {"rotation": degrees}} for degrees in (0.0, 90.0, 330.0)]
    (sample,) = from_coco([{"id": 1, "name": "rod"}], *turned).samples("train")
    expected = [(20, 20, 40, 24), (28, 12, 32, 32), (20.34, 15.27, 39.66, 28.73)]
    assert [one.box_xyxy for one in sample.instances] == [pytest.approx(box, abs=0.01) for box in expected]


@pytest.mark.parametrize("project", ["parts", "nut"])
def test_roboflows_project_is_no_class(from_coco, project):
    categories = [
        {"id": 0, "name": project, "supercategory": "none"},
        {"id": 1, "name": "nut", "supercategory": project},
    ]
    dataset = from_coco(categories, {"category_id": 1})
    assert dataset.classes == ["nut"] and not check_dataset(dataset.root).errors


def test_spellings_of_one_name_are_one_class(tmp_path, save_photo, save_labelme, caplog):
    names = ["écrou", "Écrou", " écrou ", unicodedata.normalize("NFD", "écrou"), "a", "A"]
    save_labelme(
        save_photo(tmp_path / "in/a.jpg").with_suffix(".json"), *((name, 1, 1, 9, 9) for name in names)
    )
    assert import_dataset("labelme", tmp_path / "in", tmp_path / "out").boxes == {"écrou": 4, "a": 1, "A": 1}
    assert "'Écrou' is taken to be 'écrou'" in caplog.text


def test_sets_that_spell_a_class_differently_are_not_merged_in_silence(tmp_path, save_set, caplog):
    sets = [save_set(tmp_path / f"{n}", [{}], (name,)).root for n, name in enumerate(("nut", "Nut"))]
    merge_datasets(sets, tmp_path / "out")
    assert "'nut' and 'Nut'" in caplog.text


@pytest.mark.parametrize(
    "lists", [("train.txt", "val.txt"), ("autosplit_train.txt", "autosplit_val.txt"), ("a.txt", "b.txt")]
)
def test_yolo_lists_tell_namesakes_apart(tmp_path, save_photo, lists):
    for day, name in zip(("day1", "day2"), lists, strict=True):
        save_photo(tmp_path / f"in/images/{day}/1.jpg")
        (tmp_path / f"in/labels/{day}").mkdir(parents=True)
        (tmp_path / f"in/labels/{day}/1.txt").write_text("0 0.5 0.5 0.2 0.2")
        (tmp_path / "in" / name).write_text(f"C:\\old\\images\\{day}\\1.jpg\n")
    (tmp_path / "in/data.yaml").write_text("names: [nut]\n" + "train: a.txt\nval: b.txt" * ("a.txt" in lists))
    result = import_dataset("yolo", tmp_path / "in", tmp_path / "out")
    assert result.photos == {"train": 1, "val": 1} and not result.skipped
    assert result.dataset.samples("val")[0].extra["source_file"] == "images/day2/1.jpg"


@pytest.mark.parametrize(
    "layout", [("{}/images", "{}/labels"), ("{}/shots", "{}/txt"), ("frames/{}", "yolo/{}")]
)
def test_folders_that_reuse_frame_names_are_not_all_compared(tmp_path, save_photo, monkeypatch, layout):
    for take in range(30):
        pictures, labels = (tmp_path / "in" / folder.format(f"take{take}") for folder in layout)
        save_photo(pictures / "1.jpg", take)
        labels.mkdir(parents=True)
        (labels / "1.txt").write_text(f"{take} 0.5 0.5 0.2 0.2")
    compared, plain = [], photos.PhotoFinder._is_anothers
    monkeypatch.setattr(
        photos.PhotoFinder, "_is_anothers", lambda *given: compared.append(1) or plain(*given)
    )
    samples = import_dataset("yolo", tmp_path / "in", tmp_path / "out").dataset.samples("train")
    assert len(compared) == len(samples) == 30
    assert all(f"take{one.instances[0].label}/" in one.extra["source_file"] for one in samples)


def test_a_label_that_fits_many_photos_alike_is_given_to_none(tmp_path, save_photo):
    for take in range(9):
        save_photo(tmp_path / f"in/take{take}/1.jpg")
    (tmp_path / "in/1.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.raises(InputError, match="its photo could be"):
        import_dataset("yolo", tmp_path / "in", tmp_path / "out")


def test_a_photo_with_two_label_files_is_imported_once(tmp_path, save_photo):
    save_photo(tmp_path / "in/shots/1.jpg")
    for folder in ("final", "older"):
        (tmp_path / "in" / folder).mkdir()
        (tmp_path / "in" / folder / "1.txt").write_text("0 0.5 0.5 0.2 0.2")
    result = import_dataset("yolo", tmp_path / "in", tmp_path / "out")
    assert result.photos == {"train": 1} and "already has the labels in" in result.skipped[0].cause


@pytest.mark.parametrize("name", ["classes.txt", "data.yaml"])
def test_an_empty_list_of_yolo_names_is_refused(tmp_path, name):
    (tmp_path / name).write_text("\n")
    with pytest.raises(InputError, match=f"{name}: is empty"):
        import_dataset("yolo", tmp_path, tmp_path / "out")


@pytest.mark.parametrize("name", [None, " "])
def test_a_category_with_no_name_is_refused(from_coco, name):
    with pytest.raises(InputError, match=r"train\.json: category 1 has no name"):
        from_coco([{"id": 1, "name": name}], {"category_id": 1})


def test_unseen_characters_make_no_class(from_coco):
    categories = [{"id": id, "name": name} for id, name in enumerate(["nut\0", "\ufeffnut", "nut\u200b"], 1)]
    assert from_coco(categories, {"category_id": 3}).classes == ["nut"]


def test_outlines_and_circles_may_hold_numbers_as_text(from_coco, tmp_path):
    square = list(map(str, [20, 20, 40, 20, 40, 24, 20, 24]))
    dataset = from_coco([{"id": 1, "name": "nut"}], {"category_id": "1", "segmentation": [square]})
    assert mask_box(dataset.samples("train")[0].instances[0].mask) == (20, 20, 40, 24)
    circle = {"label": "nut", "shape_type": "circle", "points": [["20", "20"], ["23", "24"]]}
    (tmp_path / "in/a.json").write_text(json.dumps({"shapes": [circle]}))
    (sample,) = import_dataset("labelme", tmp_path / "in/a.json", tmp_path / "b").dataset.samples("train")
    assert sample.instances[0].box_xyxy == (15, 15, 25, 25)


def test_our_own_set_keeps_its_poses_masks_and_meshes_through_coco(released_weights, tmp_path, all_samples):
    original = merge_datasets([released_weights.with_name("generated")], tmp_path / "set").dataset
    back = import_dataset("coco", original.root, tmp_path / "back").dataset
    for old, new in zip(all_samples(original), all_samples(back), strict=True):
        assert all(one.extra.pop("source_id") for one in new.instances) and new.instances == old.instances
    assert export_dataset("bop", back.root, tmp_path / "bop").photos == {"train": 9, "val": 1}


def test_a_test_split_stays_unless_the_shares_name_it(tmp_path, save_set):
    dataset = save_set(tmp_path / "set", [{"split": "test" if n < 5 else "train"} for n in range(15)])
    kept = split_dataset(dataset.root, tmp_path / "kept").dataset
    assert [one.id for one in kept.samples("test")] == [1, 2, 3, 4, 5] and len(kept.samples("val")) == 1
    assert split_dataset(dataset.root, tmp_path / "anew", {"train": 4, "test": 1}).photos == {
        "train": 12,
        "test": 3,
    }


def test_a_yolo_export_with_no_val_holds_one_out_of_train(tmp_path, save_set):
    dataset = save_set(tmp_path / "set", [{"split": "test" if n < 2 else "train"} for n in range(14)])
    folder = export_dataset("yolo", dataset.root, tmp_path / "yolo").folder
    data = yaml.safe_load((folder / "data.yaml").read_text())
    train, val = (set((folder / data[role]).read_text().split()) for role in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (10, 2, 12) and data["test"] == "images/test"
    assert all((folder / line).is_file() and "/train/" in line for line in train | val)


@pytest.mark.parametrize(("generated", "kept"), [(False, 2), (True, 1)])
@pytest.mark.parametrize("format", ["yolo", "voc", "labelme"])
def test_what_training_ignores_is_no_plain_label_of_an_export(tmp_path, save_set, format, generated, kept):
    dataset = save_set(tmp_path / "set", [{"boxes": [("nut", 1, 1, 9, 9)] * 3, "generated": generated}])
    coco = json.loads(dataset.splits["train"].read_text())
    for record, share in zip(coco["annotations"], (0.05, 0.2, 0.9), strict=True):
        record["visible_fraction"] = share
    dataset.splits["train"].write_text(json.dumps(coco))
    folder = export_dataset(format, dataset.root, tmp_path / "export").folder
    (sample,) = import_dataset(format, folder, tmp_path / "back").dataset.samples("train")
    assert sum(not one.crowd for one in sample.instances) == kept


@pytest.mark.parametrize("ids", [(7, 90), (1, 2), (2, 3)])
def test_results_may_number_the_classes_as_a_yolo_export_does(from_coco, tmp_path, ids):
    boxes = [{"category_id": 7}, {"category_id": 90, "bbox": [1, 1, 9, 9]}]
    dataset = from_coco([{"id": id, "name": f"c{id}"} for id in (1, 7, 90)], *boxes)
    results = [
        {"image_id": 1, "score": 0.9, "bbox": [20, 20, 20, 4]} | box | {"category_id": id}
        for box, id in zip(boxes, ids, strict=True)
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert evaluate_results(tmp_path / "results.json", dataset.root).as_dict()["map"] == pytest.approx(1)


def test_a_frame_that_nobody_has_labelled_does_not_come_back_as_background(tmp_path, save_set, save_labelme):
    dataset = save_set(tmp_path / "set", [{"labelled": []}] * 3)
    folder = export_dataset("labelme", dataset.root, tmp_path / "drawn").folder
    save_labelme(folder / "train/000002.json", ("nut", 1, 1, 9, 9))
    assert import_dataset("labelme", folder, tmp_path / "back").photos == {"train": 1}
