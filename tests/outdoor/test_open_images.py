import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from rgbd_data.errors import InputError
from rgbd_data.outdoor.build import build_outdoor

LEFT, NEARLY_LEFT, RIGHT = (0.1, 0.4, 0.2, 0.8), (0.1, 0.41, 0.25, 0.8), (0.6, 0.9, 0.2, 0.8)
TREE = ("Tree", 0, 1, 0, 1)


def build(folder, **options):
    built = build_outdoor(folder.parent / "out", open_images=folder, depth=None, **options)
    dataset = built.written.dataset
    return {s.extra["source_id"]: s for split in dataset.splits for s in dataset.samples(split)}, built


def labels(sample):
    return [(one.label, one.extra["source_label"], one.crowd) for one in sample.instances]


def test_labels_map_through_the_hierarchy_and_doubles_merge(open_images):
    photos = {
        "double": [("Person", *LEFT), ("Woman", *NEARLY_LEFT), ("Person", *RIGHT, "group"), TREE],
        "pair": [("Person", *LEFT), ("Person", *NEARLY_LEFT), ("Man", *LEFT), TREE],
        "taxi": [("Car", *LEFT), ("Taxi", *NEARLY_LEFT), ("Wheel", *RIGHT), ("Person", *RIGHT, "depiction")],
        "zebra": [("Mammal", *LEFT), ("Zebra", *NEARLY_LEFT)],
        "mammal": [("Mammal", *LEFT), ("Person", *NEARLY_LEFT), ("Mammal", *RIGHT), TREE],
    }
    found, built = build(open_images(photos))
    assert labels(found["double"]) == [("human", "Woman", False), ("human", "Person", True)]
    assert len(found["pair"].instances) == 2
    assert labels(found["taxi"]) == [("vehicle", "Car", False)]
    assert found["taxi"].instances[0].box_xyxy == (10, 10, 40, 40)
    assert labels(found["zebra"]) == [("animal", "Zebra", False)]
    assert labels(found["mammal"]) == [("human", "Person", False), ("animal", "Mammal", True)]
    assert found["mammal"].labelled == ["human"] and built.unmapped == {"Tree": 3, "Wheel": 1}


def test_only_photos_with_evidence_of_outdoors_are_taken(open_images):
    photos = {
        "park": [("Dog", *LEFT), TREE],
        "anywhere": [("Dog", *LEFT)],
        "room": [("Dog", *LEFT), TREE, ("Couch", *RIGHT)],
        "cabin": [("Car", 0, 1, 0, 1, "inside"), ("Person", *LEFT), TREE],
        "painted": [("Person", *LEFT), (*TREE, "depiction")],
        "toy": [("Teddy bear", *LEFT), TREE],
    }
    folder = open_images(photos)
    assert build(folder)[0].keys() == {"park"}
    shutil.rmtree(folder.parent / "out")
    assert build(folder, any_scene=True)[0].keys() == photos.keys() - {"toy"}


def test_fiftyone_layout_with_credits_rotation_and_checks(open_images):
    folder = open_images({"a": [("Car", 0.1, 0.4, 0.2, 0.6)], "b": [("Car", *LEFT)]})
    (folder / "validation").rename(folder / "data")
    (folder / "validation-annotations-bbox.csv").rename(folder / "detections.csv")
    (folder / "class-descriptions-boxable.csv").rename(folder / "classes.csv")
    (folder / "bbox_labels_600_hierarchy.json").rename(folder / "hierarchy.json")
    (folder / "image_ids.csv").write_text(
        'ImageID,License,Author,Title,Rotation\na,CC BY,=Ana Ñ,"x,\ny",90.0\nb,,,,', "utf-8"
    )
    (folder / "classifications.csv").write_text(
        "ImageID,Source,LabelName,Confidence\na,verification,/m/01g317,0\na,verification,/m/Dog,0\nb,verification,/m/01g317,1"
    )
    found, _ = build(folder)
    assert (found["a"].labelled, found["b"].labelled) == (["human", "vehicle"], ["vehicle"])
    assert abs(found["a"].rgb().astype(int) - np.rot90(Image.open(folder / "data/a.jpg"))).mean() < 5
    assert found["a"].instances[0].box_xyxy == (10, 60, 30, 90)
    with (folder.parent / "out/ATTRIBUTION.csv").open(encoding="utf-8-sig") as file:
        row = next(row for row in csv.DictReader(file) if row["source_id"] == "a")
    assert (row["author"], row["licence"], row["source"]) == ("'=Ana Ñ", "CC BY", "Open Images")


def test_a_list_that_a_spreadsheet_sorted_and_quoted_reads_the_same(open_images):
    folder = open_images(
        {"a": [("Car", *LEFT), ("Zebra", *RIGHT)], "b": [("Taxi", *LEFT)], "c": [("Car", "x", 1, 0, 1)]}
    )
    path = folder / "validation-annotations-bbox.csv"
    header, *rows = csv.reader(path.read_text().splitlines())
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, [], *sorted(rows, key=lambda row: row[2])])
    found, built = build(folder)
    assert {id: len(sample.instances) for id, sample in found.items()} == {"a": 2, "b": 1}
    assert [skipped.file for skipped in built.written.skipped] == ["Open Images photo c"]


def test_a_missing_list_is_named_with_its_address(open_images):
    folder = open_images({"a": [("Car", *LEFT)]})
    (folder / "bbox_labels_600_hierarchy.json").unlink()
    with pytest.raises(InputError, match=r"https://.*bbox_labels_600_hierarchy"):
        build(folder)
