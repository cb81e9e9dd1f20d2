import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rgbd_data.exporting import export_dataset
from rgbd_data.importing import import_dataset

# A dataset stores a thousandth of a pixel. VOC and BOP hold whole pixels.
ROUNDING_PX = {"bop": 0.502, "labelme": 0.002, "voc": 0.502, "yolo": 0.002, "yolo-rgbd": 0.002}
NAMES = ["nut", "M6 bolt", "no", "007", "水牛", "a: b #c", "<b>&amp;", "../x", 'Größe, "8"', "=1+1"]
SPLITS = ["train", "val", "test", "train_pbr", "monday"]


@st.composite
def labelled_sets(draw):
    classes = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    pictures = []
    for _ in range(draw(st.integers(1, 4))):
        size = draw(st.tuples(st.integers(8, 90), st.integers(8, 90)))
        boxes = []
        for _ in range(draw(st.integers(0, 4))):
            starts = [draw(st.floats(0, side - 2)) for side in size]
            ends = [draw(st.floats(start + 1.01, side)) for start, side in zip(starts, size, strict=True)]
            boxes.append((draw(st.sampled_from(classes)), *starts, *ends))
        pictures.append({"size": size, "boxes": boxes, "split": draw(st.sampled_from(SPLITS))})
    return classes, pictures


def by_file_number(dataset, all_samples):
    return sorted(all_samples(dataset), key=lambda sample: Path(sample.extra["source_file"]).stem)


@pytest.mark.parametrize("format", ROUNDING_PX)
@settings(max_examples=20)
@given(labelled_sets())
def test_no_box_moves_by_more_than_the_rounding(tmp_path_factory, save_set, all_samples, format, drawn):
    (classes, pictures), folder = drawn, tmp_path_factory.mktemp("trip")
    before = save_set(folder / "before", pictures, classes)
    export_dataset(format, before.root, folder / "export")
    result = import_dataset(format, folder / "export", folder / "after")
    assert not result.skipped
    shown = {box[0] for picture in pictures for box in picture["boxes"]}
    assert result.dataset.classes == [name for name in classes if format != "bop" or name in shown]
    for old, new in zip(all_samples(before), by_file_number(result.dataset, all_samples), strict=True):
        assert (new.split, new.width, new.height) == (old.split, old.width, old.height)
        assert format == "yolo-rgbd" or new.rgb_path.read_bytes() == old.rgb_path.read_bytes()
        for was, now in zip(old.instances, new.instances, strict=True):
            assert now.label == was.label
            assert now.box_xyxy == pytest.approx(was.box_xyxy, abs=ROUNDING_PX[format])


@pytest.mark.parametrize("format", ROUNDING_PX)
def test_files_as_people_save_them_give_the_same_set(tmp_path, save_set, all_samples, format):
    pictures = [
        {"boxes": [("水牛", 1, 2, 30, 40), ("M6 nut", 9, 9, 20, 20)]},
        {"boxes": [("M6 nut", 5, 5, 9, 9)], "split": "val"},
    ]
    clean = export_dataset(
        format, save_set(tmp_path / "set", pictures, ("水牛", "M6 nut")).root, tmp_path / "a"
    )
    saved = shutil.copytree(clean.folder, tmp_path / "мои данные 1")
    for path in [path for path in saved.rglob("*") if path.is_file()]:
        if path.suffix in (".json", ".txt", ".xml", ".yaml"):
            path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
        path.rename(path.with_suffix(path.suffix.upper()))
        for litter in (f"._{path.name}", ".DS_Store", "Thumbs.db", f"__MACOSX/{path.name}"):
            (path.parent / litter).parent.mkdir(exist_ok=True)
            (path.parent / litter).write_bytes(b"\0\5\x16\7")

    def contents(source):
        result = import_dataset(format, source, tmp_path / f"{source.name}-set")
        found = all_samples(result.dataset)
        depths = [np.asarray(sample.depth()).tolist() for sample in found]
        labels = [(s.split, s.K, [(one.label, one.box_xyxy) for one in s.instances]) for s in found]
        return result.dataset.classes, result.skipped, result.boxes, labels, depths

    assert contents(saved) == contents(clean.folder)
