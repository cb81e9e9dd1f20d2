import json
import shutil
import subprocess

import pytest

from rgbd_data.boxes import overlaps
from rgbd_data.errors import InputError
from rgbd_data.formats import coco, labelme
from rgbd_data.formats.source import Source
from rgbd_data.outdoor import DETECTOR, annotation, photo_detector
from rgbd_data.runtime.pretrained import model_folder
from rgbd_data.sample import Instance


def test_drafts_are_marked_and_no_file_is_overwritten(
    tmp_path, save_photo, monkeypatch, cli, tiny_depth_model
):
    found = [Instance("animal", (1, 2, 30, 40), extra={"source_label": "cow"})]
    monkeypatch.setattr(photo_detector, "PhotoDetector", lambda *settings: lambda rgb: found)
    for name in ("new.jpg", "new.png", "done.jpg", "mit.jpg"):
        save_photo(tmp_path / name, orientation=6)
    for name in ("done.JSON", "mit.xml", "broken.jpg"):
        (tmp_path / name).write_text("mine")
    result = cli("outdoor", "prelabel", tmp_path, "--model", tiny_depth_model)
    assert "Drafted 1 model-labelled" in result.stdout and "Left alone 2" in result.stdout
    assert "broken.jpg: cannot be read" in result.stdout and "new.json is already there" in result.stdout
    assert (tmp_path / "done.JSON").read_text() == "mine" and not (tmp_path / "mit.json").exists()
    (sample,) = labelme.read(Source(tmp_path / "new.json")).samples
    assert (sample.rgb_path.name, sample.width, sample.instances[0].box_xyxy) == (
        "new.jpg",
        64,
        (1, 2, 30, 40),
    )
    assert sample.extra["model_labelled"]
    (tmp_path / "new.json").write_text(
        json.dumps(json.loads((tmp_path / "new.json").read_text()) | {"flags": {"model-labelled": False}})
    )
    assert not next(iter(labelme.read(Source(tmp_path / "new.json")).samples)).extra


@pytest.mark.slow
def test_detr_finds_the_giraffes(samples, tmp_path):
    try:
        model_folder(DETECTOR)
    except InputError as error:
        pytest.skip(str(error))
    truth = next(sample for sample in coco.read(Source(samples / "outdoor")).samples if sample.id == 25)
    shutil.copyfile(truth.rgb_path, tmp_path / "a.jpg")
    assert annotation.prelabel(tmp_path).boxes == {"animal": 2}
    (draft,) = labelme.read(Source(tmp_path)).samples
    iou = overlaps(*([one.box_xyxy for one in sample.instances] for sample in (truth, draft)))
    assert (iou.max(axis=1) > 0.7).all()


def test_annotate_starts_labelme_with_the_classes_or_says_how_to_get_it(tmp_path, monkeypatch, cli):
    commands = []
    monkeypatch.setattr(annotation, "find_spec", lambda name: None)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert "pip install labelme" in cli("outdoor", "annotate", tmp_path).stderr
    monkeypatch.setattr(shutil, "which", lambda name: f"/bin/{name}")
    monkeypatch.setattr(
        subprocess,
        "run",
        lambda words, check: commands.append(words) or subprocess.CompletedProcess(words, 0),
    )
    assert cli("outdoor", "annotate", tmp_path).exit_code == 0
    assert commands == [["/bin/labelme", str(tmp_path), "--labels", "human,animal,vehicle"]]
