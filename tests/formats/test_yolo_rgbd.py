import cv2
import numpy as np
import pytest
from PIL import Image, ImageSequence

from rgbd_data.errors import InputError
from rgbd_data.exporting import export_dataset
from rgbd_data.formats.yolo_rgbd import DepthMapping, four_channels
from rgbd_data.importing import import_dataset

DEPTH = np.tile(np.r_[0, np.geomspace(400, 2000, 63).round()], (48, 1))


def pages(path):
    with Image.open(path) as tiff:
        return np.dstack([np.array(page) for page in ImageSequence.Iterator(tiff)])


def test_the_mapping_has_known_values():
    depth = np.array([[0, 100, 300, 900, 2700, 60000]], np.uint16)
    for values in (depth, np.where(depth, depth, np.nan)):
        assert DepthMapping("metric", 300, 2700).to_bytes(values).tolist() == [[0, 255, 255, 128, 1, 1]]


def test_a_new_frame_gets_the_bytes_that_the_export_wrote(tmp_path, save_set):
    (sample,) = save_set(tmp_path / "set", [{"depth": DEPTH}]).samples("train")
    export_dataset("yolo-rgbd", tmp_path / "set", tmp_path / "out")
    frame, tiff = (
        four_channels(sample.rgb(), DEPTH, tmp_path / "out/data.yaml"),
        tmp_path / "out/images/train/000001.tiff",
    )
    assert np.array_equal(pages(tiff), frame) and np.array_equal(frame[..., :3], sample.rgb())
    assert np.array_equal(np.dstack(cv2.imreadmulti(str(tiff), flags=cv2.IMREAD_UNCHANGED)[1]), frame)
    assert frame[0, [0, 1, -1], 3].tolist() == [0, 255, 1]
    with pytest.raises(InputError, match="looks like metres"):
        four_channels(sample.rgb(), DEPTH / 1000, tmp_path / "out/data.yaml")


def test_depth_comes_back_within_half_a_step_and_none_stays_none(tmp_path, save_set, cli):
    before = save_set(tmp_path / "set", [{"depth": DEPTH}, {"depth": None}])
    result = cli("export", "yolo-rgbd", before.root, "--out", tmp_path / "out", "--depth-range", "300:3000")
    assert "--depth-range 300:3000" in result.stdout and "no depth, which is 0 there: 1" in result.stdout
    deep, flat = import_dataset("yolo-rgbd", tmp_path / "out", tmp_path / "back").dataset.samples("train")
    np.testing.assert_allclose(deep.depth(), DEPTH, rtol=np.log(10) / 254 / 2, atol=0.5)
    assert deep.depth_kind == "metric" and flat.depth_path is None
    assert abs(deep.rgb().astype(int) - before.samples("train")[0].rgb()).mean() < 6


def test_beside_relative_depth_metric_depth_is_stretched_alike(tmp_path, save_set):
    inverse = 1 + 65534 * (1 / DEPTH.clip(400) - 1 / 2000) / (1 / 400 - 1 / 2000)
    save_set(tmp_path / "set", [{"depth": DEPTH}, {"depth": inverse, "depth_kind": "relative"}])
    export_dataset("yolo-rgbd", tmp_path / "set", tmp_path / "out")
    metric, relative = (pages(path)[0, :, 3] for path in sorted((tmp_path / "out/images/train").iterdir()))
    assert metric[[0, 1, -1]].tolist() == [0, 255, 1]
    np.testing.assert_allclose(metric[1:], relative[1:].astype(int), atol=1)
    back = import_dataset("yolo-rgbd", tmp_path / "out", tmp_path / "back").dataset.samples("train")
    assert {sample.depth_kind for sample in back} == {"relative"}


def test_what_would_give_wrong_channels_is_refused(tmp_path, save_set, save_photo):
    with pytest.raises(InputError, match="has no depth"):
        export_dataset("yolo-rgbd", save_set(tmp_path / "flat", [{"depth": None}]).root, tmp_path / "out")
    with pytest.raises(InputError, match="0 < MIN < MAX"):
        export_dataset(
            "yolo-rgbd", save_set(tmp_path / "set", [{}]).root, tmp_path / "out", depth_range_mm=(9, 3)
        )
    export_dataset("yolo-rgbd", tmp_path / "set", tmp_path / "out")
    with pytest.raises(InputError, match="import it as yolo-rgbd"):
        import_dataset("yolo", tmp_path / "out", tmp_path / "back")
    save_photo(tmp_path / "out/images/train/000001.tiff")
    with pytest.raises(InputError, match="not a TIFF of four"):
        import_dataset("yolo-rgbd", tmp_path / "out", tmp_path / "back")
    (tmp_path / "out/data.yaml").write_text("names: [a]\nchannels: 4")
    with pytest.raises(InputError, match="depth_mapping"):
        import_dataset("yolo-rgbd", tmp_path / "out", tmp_path / "back")
