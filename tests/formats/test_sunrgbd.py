import json

import numpy as np
import pytest
import scipy.io
from PIL import Image

from rgbd_data.dataset import Dataset
from rgbd_data.formats.sunrgbd import CLASSES

KEYS = ["kv1/b3dodata/img_1", "kv2/align_kv2/one", "xtion/sun3ddata/place/scan/frame"]


def structs(fields, rows):
    return np.array([tuple(row) for row in rows], [(field, object) for field in fields])


@pytest.fixture
def release(tmp_path):
    for key in KEYS:
        folder = tmp_path / "SUNRGBD" / key
        for name in ("image", "depth_bfx"):
            (folder / name).mkdir(parents=True)
        Image.new("RGB", (80, 60)).save(folder / "image" / "a.jpg")
        Image.fromarray(np.full((60, 80), (9000 << 3 | 9000 >> 13) & 0xFFFF, np.uint16)).save(
            folder / "depth_bfx" / "a_abs.png"
        )
        (folder / "intrinsics.txt").write_bytes(b"50 0 41\r\n0 52 31\r\n0 0 1\r\n")
    lists = tmp_path / "SUNRGBDtoolbox" / "traintestSUNRGBD"
    lists.mkdir(parents=True)
    paths = np.array([f"/n/fs/sun3d/data/SUNRGBD/{key}/" for key in KEYS], object)
    scipy.io.savemat(lists / "allsplit.mat", {"alltrain": paths[:2], "alltest": paths[2:]})
    return tmp_path


def imported(cli, source, out):
    assert cli("import", "sunrgbd", source, "--out", out).exit_code == 0
    return Dataset(out).samples("train"), Dataset(out).samples("test")


def boxes(sample):
    return [(instance.label, instance.box_xyxy) for instance in sample.instances]


def test_the_revised_boxes_depth_and_intrinsics_are_read(cli, release):
    rows = [
        [("bed", [1, 1, 19, 59]), ("sofa_chair", [5, 5, 5, 5]), ("night_stand", [71.5, 11, 20, 9])],
        [],
        [("tv", [2, 3, 4, 5])],
    ]
    frames = [
        (f"SUNRGBD/{key}", structs(["classname", "gtBb2D"], row) if row else np.zeros(0))
        for key, row in zip(KEYS, rows, strict=True)
    ]
    scipy.io.savemat(
        release / "SUNRGBDMeta2DBB_v2.mat",
        {"SUNRGBDMeta2DBB": structs(["sequenceName", "groundtruth2DBB"], frames)},
    )
    (first, empty), (last,) = imported(cli, release / "SUNRGBD", release / "out")
    assert boxes(first) == [("bed", (0, 0, 20, 60)), ("night_stand", (70.5, 10, 80, 20))]
    assert (boxes(empty), empty.labelled, boxes(last)) == ([], None, [("tv", (1, 2, 6, 8))])
    assert (first.depth() == 9000).all() and first.K == [50, 0, 40, 0, 52, 30, 0, 0, 1]


def test_without_them_polygons_are_read_and_a_frame_with_none_labels_nothing(cli, release):
    polygons = [
        {"x": [11, 30, 20], "y": [6, 6, 40], "object": 1},
        None,
        {"x": 3, "y": 4, "object": 1},
        {"x": [1], "y": [1], "object": 7},
    ]
    document = {"frames": [{"polygon": polygons}], "objects": [None, {"name": "Garbage bin :occluded"}]}
    for key, text in ((KEYS[0], json.dumps(document)), (KEYS[1], "{")):
        (release / "SUNRGBD" / key / "annotation2D3D").mkdir()
        (release / "SUNRGBD" / key / "annotation2D3D" / "index.json").write_text(text)
    (first,), (last,) = imported(cli, release, release / "out")
    assert boxes(first) == [("garbage_bin", (10, 5, 30, 40))] and last.labelled == []
    assert "cannot be parsed" in (release / "out" / "skipped.csv").read_text(encoding="utf-8-sig")


def test_a_cut_or_missing_split_file_is_named(cli, release):
    lists = release / "SUNRGBDtoolbox" / "traintestSUNRGBD" / "allsplit.mat"
    lists.write_bytes(lists.read_bytes()[:200])
    assert "allsplit.mat: is cut short" in cli("import", "sunrgbd", release, "--out", release / "out").stderr
    lists.unlink()
    assert "has no allsplit.mat" in cli("import", "sunrgbd", release, "--out", release / "out").stderr


def test_real_frames_get_their_official_split_and_rebuild_the_published_point_cloud(cli, samples, tmp_path):
    indoor = samples / "indoor"
    train, test = imported(cli, indoor, tmp_path / "out")
    assert (len(train), len(test)) == (1, 2)
    (names,) = (
        value
        for name, value in scipy.io.loadmat(
            indoor / "SUNRGBDtoolbox/Metadata/dection19list.mat", simplify_cells=True
        ).items()
        if name[0] != "_"
    )
    assert list(names) == list(CLASSES)
    tilt = np.loadtxt(indoor / "sunrgbd_trainval/calib/000001.txt")[0].reshape(3, 3).T
    x, z, up = (scipy.io.loadmat(indoor / "sunrgbd_trainval/depth/000001.mat")["instance"][:, :3] @ tilt).T
    fx, _, cx, _, fy, cy, *_ = test[1].K
    ours = test[1].depth()[np.rint(cy - up * fy / z).astype(int), np.rint(cx + x * fx / z).astype(int)]
    assert np.median(np.abs(ours - 1000 * z)) < 10  # filling the holes also smooths the rest
