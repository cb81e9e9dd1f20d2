import json
import shutil

import pytest

from rgbd_data.audit.check import check_dataset


def test_a_sound_set_passes_and_is_left_unchanged(cli, sound_set, folder_bytes):
    before = folder_bytes(sound_set)
    result = cli("check", sound_set)
    assert result.exit_code == 0
    assert "20 pictures, 0 errors" in result.stdout
    assert folder_bytes(sound_set) == before


def test_an_error_names_its_file_and_cure_and_fails_the_command(cli, copy):
    (copy.root / copy.rgb(3)).unlink()
    text, as_json = cli("check", copy.root), cli("check", copy.root, "--json")
    assert (text.exit_code, as_json.exit_code) == (1, 1)
    report = json.loads(as_json.stdout)
    first = report["findings"][0]
    assert (report["samples"], report["errors"]) == (20, 1)
    assert (first["severity"], first["kind"], first["file"]) == ("error", "missing-file", copy.rgb(3))
    assert f"{copy.rgb(3)}: {first['message']}\n  Cure: {first['cure']}" in text.stdout


def test_warnings_do_not_fail_the_command(cli, copy):
    copy.edit("annotations/val.json", lambda coco: coco["annotations"].clear())
    result = cli("check", copy.root)
    assert result.exit_code == 0
    assert "warning: class-absent-from-split (7)" in result.stdout


def test_text_lists_ten_of_a_kind_and_json_all(cli, copy):
    shutil.rmtree(copy.root / "depth")
    assert "and 10 more" in cli("check", copy.root).stdout
    assert json.loads(cli("check", copy.root, "--json").stdout)["errors"] == 20


def test_a_folder_that_is_no_dataset_is_refused(cli, tmp_path):
    result = cli("check", tmp_path)
    assert result.exit_code == 1
    assert "dataset.json" in result.stderr


def test_names_cannot_steer_the_terminal(copy):
    copy.edit("annotations/val.json", lambda coco: coco["images"][0].update(file_name="гайка\x1b[2J\n.jpg"))
    assert "  гайка\\x1b[2J\\n.jpg: there is no such file" in check_dataset(copy.root).text()


def test_files_as_people_save_them_give_the_same_findings(copy):
    (copy.root / copy.depth(4)).unlink()
    clean = copy.findings()
    (copy.root / copy.rgb(10)).rename(copy.root / "rgb/деталь 1.JPG")
    copy.edit("annotations/val.json", lambda coco: coco["images"][0].update(file_name="rgb/деталь 1.JPG"))
    for path in copy.root.rglob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
        path.write_text(f"\n{text}\n\n", encoding="utf-8-sig", newline="\r\n")
    for litter in ("rgb/000/.DS_Store", "annotations/._train.json"):
        (copy.root / litter).write_bytes(b"\0")
    copy.root = copy.root.rename(copy.root.with_name("мой набор"))
    assert copy.findings() == clean


@pytest.mark.parametrize(
    "options",
    [
        {"placement": "surface", "sensor": "kinect"},
        {"placement": "random", "sensor": "realsense", "objects": (1, 2)},
    ],
    ids=str,
)
@pytest.mark.slow
def test_generated_sets_have_no_error(synthesise, options):
    assert check_dataset(synthesise(42, **options)).errors == []


@pytest.mark.parametrize(
    ("format", "source", "pictures"),
    [("bop", "real/lm", 58), ("bop", "real/lmo", 97), ("rgbd", "scenes", 101)],
)
def test_real_frames_have_no_error(cli, samples, tmp_path, format, source, pictures):
    assert cli("import", format, samples / source, "--out", tmp_path / "set").exit_code == 0
    audit = check_dataset(tmp_path / "set")
    assert (len(audit.samples), audit.errors) == (pictures, [])
