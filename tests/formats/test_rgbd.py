import json

import cv2
import numpy as np
import pytest

from rgbd_data.importing import import_dataset

DEPTH_MM = np.tile(np.r_[0, 700:763], (48, 1)).astype(np.uint16)
OPEN3D = {"width": 64, "height": 48, "intrinsic_matrix": [60, 0, 0, 0, 61, 0, 31, 23, 1]}
K = [60, 0, 31, 0, 61, 23, 0, 0, 1]


def save_depth(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    else:
        path.write_bytes(
            values.tobytes() if path.suffix == ".raw" else cv2.imencode(path.suffix.lower(), values)[1]
        )


def imported(tmp_path, **options):
    result = import_dataset("rgbd", tmp_path / "in", tmp_path / "out", **options)
    return result.dataset.samples("train"), [skipped.cause for skipped in result.skipped]


@pytest.mark.parametrize(
    ("name", "values", "scale"),
    [
        ("Depth/Bild ä.PNG", DEPTH_MM, None),
        ("depth/Bild ä.png", np.where(DEPTH_MM, DEPTH_MM, 65535), None),
        ("depth/Bild ä.png", DEPTH_MM * 4, 0.25),
        ("depth/Bild ä.raw", DEPTH_MM, None),
        ("depth/Bild ä.npy", np.where(DEPTH_MM, DEPTH_MM / 1000, np.nan), 1000),
        ("depth/Bild ä.tiff", DEPTH_MM / np.float32(1000), 1000),
    ],
)
def test_depth_in_each_form_becomes_millimetres(tmp_path, save_photo, name, values, scale):
    save_photo(tmp_path / "in/color/Bild ä.JPG")
    save_depth(tmp_path / "in" / name, values)
    (sample,), skipped = imported(tmp_path, depth_scale=scale)
    assert np.array_equal(sample.depth(), DEPTH_MM) and not skipped
    assert (sample.depth_kind, sample.labelled, sample.K) == ("metric", [], None)


def test_open3d_states_the_camera_and_the_units_in_a_metre(tmp_path, save_photo):
    save_photo(tmp_path / "in/color/00000.jpg")
    save_depth(tmp_path / "in/depth/00000.png", DEPTH_MM * 4)
    text = json.dumps(OPEN3D | {"depth_scale": 4000}, indent=1)
    (tmp_path / "in/Intrinsic.JSON").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (sample,), _ = imported(tmp_path)
    assert sample.K == K and np.array_equal(sample.depth(), DEPTH_MM)


def test_tum_pairs_by_time_in_fifths_of_a_millimetre(tmp_path, save_photo):
    for time in ("102.175304", "102.211214", "102.443211"):
        save_photo(tmp_path / f"in/rgb/1305031{time}.png")
    for step, time in enumerate(("102.160407", "102.194330", "102.226738")):
        save_depth(tmp_path / f"in/depth/1305031{time}.png", np.full((48, 64), 5000 + 5 * step, np.uint16))
    (tmp_path / "in/depth.txt").touch()
    found, (no_depth, no_colour) = imported(tmp_path)
    assert [sample.depth()[0, 0] for sample in found] == [1000, 1002]
    assert "no depth picture" in no_depth and "no colour picture" in no_colour


def test_realsense_snapshots_use_the_raw_depth_if_it_is_aligned(tmp_path, save_photo):
    for name, depth_fx in (("a", 60), ("b", 38)):
        save_depth(tmp_path / f"in/{name}_Depth.raw", DEPTH_MM)
        for stream, fx in (("Color", 60), ("Depth", depth_fx)):
            save_photo(tmp_path / f"in/{name}_{stream}.png")
            (tmp_path / f"in/{name}_{stream}.raw").touch()
            text = f"Frame Info: \nType,{stream}\n\nIntrinsic:,\nFx,{fx}\nFy,61\nPPx,31\nPPy,23\n"
            (tmp_path / f"in/{name}_{stream}_metadata.csv").write_text(text)
    (sample,), (cause,) = imported(tmp_path)
    assert np.array_equal(sample.depth(), DEPTH_MM) and sample.K == K and "align depth" in cause


@pytest.mark.parametrize(
    ("name", "values", "words", "message"),
    [
        ("1.png", DEPTH_MM, ["--depth-scale", 0.001], "millimetres in one unit"),
        ("1.png", DEPTH_MM, ["--depth-scale", 1000], "millimetres in one unit"),
        ("1.npy", np.array([{}]), [], "array of numbers"),
        ("1.png", DEPTH_MM.astype(np.uint8), [], "8-bit"),
        ("1.png", DEPTH_MM[:9], [], "align depth to colour"),
        ("1.raw", DEPTH_MM[:9], [], "align depth to colour"),
        ("2.png", DEPTH_MM, [], "no depth picture"),
        ("1.png", DEPTH_MM, ["--camera", "wide.json"], "camera is for 640 x 48"),
    ],
)
def test_unfit_depth_is_refused_with_its_cure(
    tmp_path, save_photo, cli, monkeypatch, name, values, words, message
):
    monkeypatch.chdir(tmp_path)
    save_photo(tmp_path / "in/rgb/1.jpg")
    save_depth(tmp_path / "in/depth" / name, values)
    (tmp_path / "wide.json").write_text(json.dumps(OPEN3D | {"width": 640}))
    result = cli("import", "rgbd", "in", *words)
    assert result.exit_code == 1 and message in result.stderr and not (tmp_path / "data").exists()


def test_real_frames_keep_their_depth(samples, tmp_path):
    result = import_dataset("rgbd", samples / "scenes", tmp_path / "out", n=5)
    for sample in result.dataset.samples("train"):
        source = (samples / "scenes" / sample.extra["source_file"].replace("rgb/", "depth/")).with_suffix(
            ".png"
        )
        assert np.array_equal(sample.depth(), cv2.imread(str(source), cv2.IMREAD_UNCHANGED) % 65535)
    assert result.photos == {"train": 5}
