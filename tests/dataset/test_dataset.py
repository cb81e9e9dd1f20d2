import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.writer import DatasetWriter, picture_path, write_picture
from rgbd_data.errors import InputError
from rgbd_data.images import encode_depth
from rgbd_data.sample import Instance, Pose, Sample

CLASSES = ["nut", 'Schraube "ü"\n']


def sample(root, index):
    pose = Pose("a/b.stl", 25.4, [1, 0, 0, 0, 1, 0, 0, 0, 1], [1.5, 2, 300])
    instances = [Instance(CLASSES[index % 2], (1, 2, 4.5, 6), index == 1, pose=pose, extra={"note": "x"})] * (
        index % 3
    )
    rgb, depth = picture_path(root, "rgb", index, ".jpg"), picture_path(root, "depth", index, ".png")
    split = "val" if index % 4 == 3 else "train"
    return Sample(
        rgb, 8, 8, instances, index + 1, split, depth, "metric", labelled=CLASSES[:index], extra={"by": "y"}
    )


def write(root, count):
    with DatasetWriter(root, CLASSES, {"seed": 1}) as writer:
        for index in range(writer.count, count):
            writer.add([sample(root, index)])
        return writer.finish(["train", "val"])


def files(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@given(stops=st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=4))
def test_any_run_of_stops_and_extensions_ends_with_the_same_bytes(tmp_path_factory, stops):
    a, b = tmp_path_factory.mktemp("a"), tmp_path_factory.mktemp("b")
    for count, finished in stops:
        with DatasetWriter(a, CLASSES, {"seed": 1}) as writer:
            writer.add(sample(a, index) for index in range(writer.count, count))
            if finished:
                writer.finish(["train", "val"])
        for journal in a.glob(".progress/train.*"):
            journal.write_bytes(journal.read_bytes() + b',{"cut off')
    write(a, 10), write(b, 10)
    assert files(a) == files(b)


def test_samples_come_back_as_they_were_written(tmp_path):
    dataset = write(tmp_path, 9)
    read = sorted(dataset.samples("train") + dataset.samples("val"), key=lambda s: s.id)
    assert read == [sample(tmp_path, index) for index in range(9)]
    assert dataset.classes == CLASSES


def test_an_edited_set_still_opens_but_is_not_added_to(tmp_path):
    path = write(tmp_path, 5).splits["val"]
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    before = files(tmp_path)
    with pytest.raises(InputError, match=r"val\.json: was changed"):
        write(tmp_path, 9)
    assert files(tmp_path) == before
    assert len(Dataset(tmp_path).samples("val")) == 1


def test_a_run_that_recorded_nothing_binds_no_settings_and_leaves_no_picture(tmp_path):
    with DatasetWriter(tmp_path, ["other"], {"seed": 2}):
        write_picture(picture_path(tmp_path, "rgb", 5, ".jpg"), b"cut")
    assert write(tmp_path, 3).recipe == {"seed": 1}
    assert not list(tmp_path.rglob("*.jpg"))


def test_an_unfinished_or_newer_set_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a finished dataset"):
        Dataset(tmp_path)
    (tmp_path / "dataset.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="needs a newer"):
        Dataset(tmp_path)


def test_a_folder_holds_a_thousand_pictures(tmp_path):
    assert [picture_path(tmp_path, "rgb", i, ".jpg").parent.name for i in (0, 999, 1000)] == [
        "000",
        "000",
        "001",
    ]


@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=20)))
def test_depth_pictures_are_lossless_pngs(depth):
    for picture in (depth, depth.T):
        assert np.array_equal(cv2.imdecode(np.frombuffer(encode_depth(picture), np.uint8), -1), picture)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("dataset.json", '"nut"', '["nut"]'),
        ("dataset.json", '"recipe": {', '"recipe": {"x": NaN'),
        ("annotations/train.json", '"name":"nut"', '"name":{}'),
        ("annotations/train.json", '"a.jpg"', '"a\\u0000.jpg"'),
        ("annotations/train.json", '"a.stl"', "{}"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named_with_its_file(tmp_path, file, old, new):
    part = Instance("nut", (0, 0, 1, 1), pose=Pose("a.stl", 1, [0] * 9, [0] * 3))
    with DatasetWriter(tmp_path, ["nut"], {}) as writer:
        writer.add([Sample(tmp_path / "a.jpg", 4, 4, [part], id=1)])
        writer.finish()
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{file.rpartition('/')[2]}: not in the dataset format"):
        Dataset(tmp_path).samples("train")
