import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pycocotools.mask
import pytest
from PIL import Image

from rgbd_data.dataset import Dataset
from rgbd_data.errors import InputError
from rgbd_data.importing import import_dataset


@pytest.fixture
def photos(tmp_path, save_photo, save_labelme):
    for seed in range(6):
        save_photo(tmp_path / f"in/{seed}.jpg", seed)
        save_labelme(tmp_path / f"in/{seed}.json", ("Red Car", -5, 10, 30, 99))
    return tmp_path / "in"


def test_an_import_needs_no_depth_copies_photos_and_clips_boxes(photos, tmp_path, cli):
    result = cli("import", "labelme", photos, "--out", tmp_path / "out", "--n", 4)
    assert (
        result.exit_code == 0 and "4 photos will take about" in result.stderr and "Red Car 4" in result.stdout
    )
    sample = Dataset(tmp_path / "out").samples("train")[3]
    assert sample.rgb_path.read_bytes() == (photos / "3.jpg").read_bytes() and sample.depth_path is None
    assert sample.instances[0].box_xyxy == (0, 10, 30, 48)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_all_eight_orientations_give_one_picture_box_and_depth(
    tmp_path, save_photo, save_labelme, tiny_depth_model, suffix
):
    for orientation in range(1, 9):
        save_photo(tmp_path / f"in/{orientation}{suffix}", orientation=orientation)
        save_labelme(tmp_path / f"in/{orientation}.json", ("a", 5, 10, 30, 20), imageWidth=64, imageHeight=48)
    first, *rest = import_dataset(
        "labelme", tmp_path / "in", tmp_path / "out", depth=tiny_depth_model
    ).dataset.samples("train")
    assert len(rest) == 7
    for sample in rest:
        assert (
            abs(np.asarray(Image.open(sample.rgb_path), int) - first.rgb()).mean() < 8
        )  # EXIF is not needed
        assert sample.instances[0].box_xyxy == (5, 10, 30, 20) and sample.depth_kind == "relative"
        assert np.corrcoef(sample.depth().ravel(), first.depth().ravel())[0, 1] > 0.9


def test_the_real_exif_pictures_come_out_alike(samples, tmp_path):
    for path in (samples / "formats/exif").glob("*.jpg"):
        shutil.copyfile(path, tmp_path / path.name)
        (tmp_path / f"{path.stem}.txt").write_text("0 0.5 0.25 0.2 0.1")
    first, *rest = import_dataset("yolo", tmp_path, tmp_path / "out").dataset.samples("train")
    assert len(rest) == 7
    for sample in rest:
        assert np.corrcoef(sample.rgb().ravel(), first.rgb().ravel())[0, 1] > 0.95
        assert sample.instances[0].box_xyxy == (180, 120, 270, 180)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_drawn_on_stored_pixels_turn_with_the_picture(tmp_path, save_labelme, orientation):
    stored, exif = np.zeros((48, 64), np.uint8), Image.Exif()
    stored[4:12, 8:32], exif[0x0112] = 255, orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    save_labelme(tmp_path / "a.json", ("a", 8, 4, 32, 12), version="3.5.0")
    (sample,) = import_dataset("labelme", tmp_path, tmp_path / "out").dataset.samples("train")
    assert sample.instances[0].box_xyxy == Image.fromarray(sample.rgb()[..., 0] > 128).getbbox()


def test_a_mask_and_depth_on_stored_pixels_turn_too(tmp_path, save_photo):
    save_photo(tmp_path / "in/a.jpg", orientation=6)  # stored as 48 x 64
    depth = np.zeros((64, 48), np.uint16)
    depth[4:12, 8:32] = 900
    (tmp_path / "depth").mkdir()
    cv2.imwrite(str(tmp_path / "depth/a.png"), depth)
    annotation = {"image_id": 1, "category_id": 1, "segmentation": [[8, 4, 32, 4, 32, 12, 8, 12]]}
    image = {"id": 1, "file_name": "a.jpg", "width": 48, "height": 64}
    coco = {"images": [image], "annotations": [annotation], "categories": [{"id": 1, "name": "a"}]}
    (tmp_path / "in/x.json").write_text(json.dumps(coco))
    (sample,) = import_dataset(
        "coco", tmp_path / "in", tmp_path / "out", depth_dir=tmp_path / "depth"
    ).dataset.samples("train")
    assert sample.instances[0].box_xyxy == Image.fromarray(sample.depth() > 0).getbbox() == (52, 8, 60, 32)
    assert np.array_equal(pycocotools.mask.decode(sample.instances[0].mask), sample.depth() > 0)


def test_a_depth_folder_gives_metric_depth_and_lists_what_is_unfit(photos, tmp_path):
    (tmp_path / "depth").mkdir()
    for stem, depth in enumerate(
        [np.full((48, 64), 700, np.uint16), np.ones((48, 64), np.uint8), np.full((9, 9), 700, np.uint16)]
    ):
        cv2.imwrite(str(tmp_path / f"depth/{stem}.png"), depth)
    result = import_dataset("labelme", photos, tmp_path / "out", depth_dir=tmp_path / "depth")
    (sample,) = result.dataset.samples("train")
    assert sample.depth_kind == "metric" and (sample.depth() == 700).all()
    causes = " ".join(skipped.cause for skipped in result.skipped)
    assert "8-bit" in causes and "is 9 x 9" in causes and causes.count("no depth picture") == 3
    (again,) = import_dataset("coco", tmp_path / "out", tmp_path / "again").dataset.samples("train")
    assert again.depth_kind == "metric" and (again.depth() == 700).all()


def test_broken_files_are_listed_and_the_rest_is_built(photos, tmp_path, save_labelme, cli):
    (photos / "0.jpg").write_bytes((photos / "0.jpg").read_bytes()[:-300])
    (photos / "1.jpg").write_bytes(b"")
    (photos / "2.json").write_text("{")
    save_labelme(photos / "3.json", ("a", 1, 1, "x", 5))
    save_labelme(photos / "4.json", ("a", 1, 1, 5, 5), ("off", 100, 1, 120, 5))
    result = cli("import", "labelme", photos, "--out", tmp_path / "out")
    assert result.exit_code == 0 and len(Dataset(tmp_path / "out").samples("train")) == 2
    with (tmp_path / "out/skipped.csv").open(encoding="utf-8-sig") as file:
        causes = {Path(row["file"]).stem: row["cause"] for row in csv.DictReader(file)}
    wanted = {
        "0": "truncated",
        "1": "not a known picture",
        "2": "cannot be parsed",
        "3": "'x'",
        "4": "'off' box",
    }
    assert causes.keys() == wanted.keys() and all(wanted[stem] in causes[stem] for stem in wanted)


def test_a_stopped_import_resumes_with_no_written_depth_computed_again(
    photos, tmp_path, tiny_depth_model, depth_calls, folder_bytes
):
    (photos / "1.jpg").write_bytes(b"broken")
    depth_calls.stop_after = 3
    with pytest.raises(KeyboardInterrupt):
        import_dataset("labelme", photos, photos / "out", depth=tiny_depth_model, device="cpu")
    assert not (photos / "out/dataset.json").exists()
    for _ in range(2):  # the set lies inside its source, and is not read as part of it
        import_dataset("labelme", photos, photos / "out", depth=tiny_depth_model, device="cpu")
    assert len(depth_calls) == len(set(depth_calls)) == 5
    resumed = folder_bytes(shutil.move(photos / "out", tmp_path / "resumed"))
    import_dataset("labelme", photos, tmp_path / "whole", depth=tiny_depth_model, device="cpu")
    assert resumed == folder_bytes(tmp_path / "whole")


def test_changed_labels_are_not_mixed_into_an_earlier_set(photos, tmp_path, save_labelme):
    import_dataset("labelme", photos, tmp_path / "out")
    save_labelme(photos / "0.json", ("Red Car", 1, 1, 9, 9))
    with pytest.raises(InputError, match="other settings or inputs"):
        import_dataset("labelme", photos, tmp_path / "out")


def test_paths_in_annotations_write_nothing_outside_and_reach_no_far_file(
    tmp_path, save_photo, save_labelme, folder_bytes
):
    private = save_photo(tmp_path / "private.jpg")
    save_photo(tmp_path / "set/pictures/near.jpg")
    for stem, name in enumerate(["../../private.jpg", str(private), "..\\pictures\\near.jpg"]):
        save_labelme(tmp_path / f"set/marks/{stem}.json", ("../../x", 1, 1, 9, 9), imagePath=name)
    before = folder_bytes(tmp_path)
    result = import_dataset("labelme", tmp_path / "set/marks", tmp_path / "a/out")
    assert [sample.extra["source_file"] for sample in result.dataset.samples("train")] == ["near.jpg"]
    assert {
        path: data for path, data in folder_bytes(tmp_path).items() if path.parts[:2] != ("a", "out")
    } == before


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["voc"], 1, "no usable photo with Pascal VOC"),
        (["labelme", "--depth", "dpt"], 1, "not a depth model"),
        (["labelme", "--images", "nowhere"], 1, "nowhere: no such"),
        (["labelme", "--depth", "x", "--depth-dir", "y"], 2, "not both"),
    ],
)
def test_a_bad_request_writes_nothing(photos, tmp_path, cli, words, status, message):
    result = cli("import", words[0], photos, *words[1:], "--out", tmp_path / "out")
    assert result.exit_code == status and message in result.stderr and not (tmp_path / "out").exists()
