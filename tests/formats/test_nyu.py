import shutil

import h5py
import numpy as np
import pytest
import scipy.io

from rgbd_data.dataset import Dataset
from rgbd_data.formats.nyu import _LABELS
from rgbd_data.images import read_depth, read_rgb

BED, CHAIR, WALL = 157, 5, 21


def write_release(folder, rgbs, depths_mm, labels, instances):
    """Arrays of upright frames, stored with their axes reversed as MATLAB does."""
    with h5py.File(folder / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        arrays = {
            "images": rgbs,
            "depths": np.float32(depths_mm) / 1000,
            "labels": labels,
            "instances": instances,
        }
        for name, frames in arrays.items():
            file[name] = np.stack([frame.T for frame in frames])


@pytest.fixture
def release(tmp_path):
    labels, instances = np.full((2, 480, 640), WALL, np.uint16), np.ones((2, 480, 640), np.uint8)
    labels[0, 100:150, 200:300], labels[0, 300:310, 50:70], labels[0, 460:, 590:] = BED, CHAIR, CHAIR
    instances[0, 460:] = 2
    rgbs = np.zeros((2, 480, 640, 3), np.uint8)
    rgbs[0, 100:150, 200:300] = 255, 10, 20
    write_release(tmp_path, rgbs, np.where(labels == BED, 1234, 3000), labels, instances)
    scipy.io.savemat(tmp_path / "splits.mat", {"trainNdxs": [[2]], "testNdxs": [[1]]})
    return tmp_path


def test_instances_of_the_19_classes_become_boxes_in_the_cropped_frame(cli, release):
    assert cli("import", "nyu", release, "--out", release / "out").exit_code == 0
    dataset = Dataset(release / "out")
    (sample,), (empty,) = dataset.samples("test"), dataset.samples("train")
    assert len(dataset.classes) == 19 and (sample.id, empty.id, empty.instances) == (1, 2, [])
    boxes = [(instance.label, instance.box_xyxy) for instance in sample.instances]
    assert boxes == [
        ("bed", (160, 55, 260, 105)),
        ("chair", (10, 255, 30, 265)),
        ("chair", (550, 415, 560, 425)),
    ]
    assert (sample.rgb()[55:105, 160:260] == (255, 10, 20)).all() and sample.rgb()[..., 0].sum() == 255 * 5000
    assert (sample.depth()[55:105, 160:260] == 1234).all() and sample.depth_kind == "metric"


def test_a_missing_split_file_and_a_cut_download_are_named(cli, release):
    labelled = release / "nyu_depth_v2_labeled.mat"
    labelled.write_bytes(labelled.read_bytes()[:5000])
    assert "labeled.mat: is cut short" in cli("import", "nyu", labelled, "--out", release / "out").stderr
    (release / "splits.mat").unlink()
    assert "has no splits.mat" in cli("import", "nyu", release, "--out", release / "out").stderr


def test_label_numbers_are_those_of_the_real_class_list(samples):
    names = (samples / "indoor/nyu/class_names_894.txt").read_text().splitlines()
    assert {n: names[n - 1].replace(" ", "_").replace("television", "tv") for n in _LABELS} == _LABELS


def test_real_frames_get_the_official_split_and_the_tasks_own_crop(cli, samples, tmp_path):
    nyu = samples / "indoor" / "nyu"
    rgbs, depths = (
        [read(path) for path in sorted((nyu / "frames" / name).iterdir())]
        for name, read in (("rgb", read_rgb), ("depth", read_depth))
    )
    write_release(tmp_path, rgbs, depths, *np.zeros((2, 3, 480, 640), np.uint8))
    shutil.copyfile(nyu / "splits.mat", tmp_path / "splits.mat")
    cli("import", "nyu", tmp_path, "--out", tmp_path / "out")
    dataset = Dataset(tmp_path / "out")
    assert [[sample.id for sample in dataset.samples(split)] for split in ("test", "train")] == [[1, 2], [3]]
    np.testing.assert_array_equal(
        dataset.samples("test")[0].rgb(), read_rgb(nyu / "gupta/images/img_5001.png")
    )
