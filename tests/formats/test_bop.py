import json
import shutil

import cv2
import numpy as np
import pycocotools.mask
import pytest
import trimesh

from rgbd_data.errors import InputError
from rgbd_data.exporting import export_dataset
from rgbd_data.importing import import_dataset
from rgbd_data.sample import Instance, Pose
from rgbd_data.synth.cad import load_parts

EYE = np.eye(3).ravel().tolist()


def rle(x0, y0, x1, y1):
    pixels = np.zeros((48, 64), np.uint8, order="F")
    pixels[y0:y1, x0:x1] = 1
    return {"size": [48, 64], "counts": pycocotools.mask.encode(pixels)["counts"].decode()}


@pytest.fixture
def cut_block(tmp_path, save_set):
    """A face of 40 x 20 pixels, half beyond the left edge, with half of the rest hidden, and 20 holes."""
    pose = Pose("0/a.stl", 1.0, EYE, [-132, 0, 105])
    seen, whole = (0, 14, 10, 34), (0, 14, 20, 34)
    block = Instance("nut", seen, False, rle(*seen), whole, rle(*whole), 0.5, pose)
    depth = np.full((48, 64), 100)
    depth[:, 3] = 0
    return save_set(tmp_path / "set", [{"instances": [block], "depth": depth, "id": 4}])


def test_an_export_follows_the_conventions(cut_block, tmp_path):
    export_dataset("bop", cut_block.root, tmp_path / "out")
    scene = tmp_path / "out/train/000000"
    (truth,), (info,) = (json.loads((scene / f"scene_{n}.json").read_bytes())["4"] for n in ("gt", "gt_info"))
    assert truth == {"cam_R_m2c": EYE, "cam_t_m2c": [-32, 0, 105], "obj_id": 1}
    assert info == {
        "bbox_obj": [-20, 14, 40, 19],  # the block's side adds a column
        "bbox_visib": [0, 14, 9, 19],
        "px_count_all": 800,
        "px_count_valid": 380,
        "px_count_visib": 200,
        "visib_fract": 0.25,
    }
    for folder, count in (("mask", 400), ("mask_visib", 200)):
        assert (
            cv2.imread(str(scene / folder / "000004_000000.png"), cv2.IMREAD_UNCHANGED) == 255
        ).sum() == count
    assert trimesh.load_mesh(tmp_path / "out/models/obj_000001.ply").bounds.tolist() == [
        [-20, -10, -5],
        [20, 10, 5],
    ]
    measures = json.loads((tmp_path / "out/models/models_info.json").read_bytes())["1"]
    assert (measures["diameter"], measures["min_x"], measures["size_z"]) == (
        pytest.approx(2100**0.5),
        -20,
        10,
    )


def test_each_sensor_of_a_scene_is_read_even_with_float_depth(cut_block, tmp_path):
    scene = export_dataset("bop", cut_block.root, tmp_path / "out").folder / "train/000000"
    for path in list(scene.iterdir()):
        (shutil.copytree if path.is_dir() else shutil.copy)(path, path.with_stem(f"{path.stem}_cam1"))
        path.rename(path.with_stem(f"{path.stem}_xyz".replace("rgb", "gray")))
    (old,), depth = cut_block.samples("train"), scene / "depth_xyz/000004.png"
    cv2.imwrite(str(depth.with_suffix(".tif")), old.depth() * np.float32(2))
    depth.unlink()
    first, second = import_dataset("bop", tmp_path / "out", tmp_path / "back").dataset.samples("train")
    assert np.array_equal(first.depth(), old.depth()) and np.array_equal(second.depth(), 2 * old.depth())
    assert first.instances == second.instances and first.instances[0].mask == old.instances[0].mask


def test_masks_depth_and_posed_meshes_come_back(cut_block, tmp_path):
    export_dataset("bop", cut_block.root, tmp_path / "out")
    back = import_dataset("bop", tmp_path / "out", tmp_path / "back").dataset
    (old,), (new,) = cut_block.samples("train"), back.samples("train")
    assert (new.id, new.K) == (old.id, old.K) and np.array_equal(new.depth(), old.depth())
    posed = []
    for dataset, instance in ((cut_block, old.instances[0]), (back, new.instances[0])):
        mesh = trimesh.load_mesh(dataset.root / "models" / f"{instance.pose.model}.ply")
        posed.append(mesh.bounds + instance.pose.t)
        instance.pose = None
    assert new.instances == old.instances and np.allclose(*posed)


def test_a_set_without_poses_is_refused(tmp_path, save_set):
    dataset = save_set(tmp_path / "set", [{"instances": [Instance("nut", (1, 1, 5, 5))]}])
    with pytest.raises(InputError, match="has no poses"):
        export_dataset("bop", dataset.root, tmp_path / "out")


@pytest.fixture
def foreign(tmp_path, save_photo):
    """Three frames in tenths of a mm: with objects, with no depth, and with no picture."""
    root, scene = tmp_path / "things", tmp_path / "things/test_kinect/000002"
    (root / "models").mkdir(parents=True)
    (root / "models/models_info.json").write_text("{}")
    for id in (3, 5, 9):
        trimesh.creation.box((40, 20, 10)).export(root / f"models/obj_{id:06d}.ply")
    for frame in (0, 1):
        save_photo(scene / f"rgb/{frame:06d}.png", frame)
    (scene / "depth").mkdir()
    cv2.imwrite(str(scene / "depth/000000.png"), np.full((48, 64), 7004, np.uint16))
    boxes = [(3, [2, 3, 9, 19], 0.9), (5, [1, 1, 0, 0], 0.05), (5, [-1] * 4, 0)]
    truths = [{"obj_id": id, "cam_R_m2c": EYE, "cam_t_m2c": [0, 0, 700]} for id, _, _ in boxes]
    infos = [{"bbox_obj": [-5, 3, 16, 19], "bbox_visib": box, "visib_fract": seen} for _, box, seen in boxes]
    camera = {"cam_K": [100, 0, 32, 0, 100, 24, 0, 0, 1], "depth_scale": 0.1}
    for name, values in {"camera": [camera] * 3, "gt": [truths, [], []], "gt_info": [infos, [], []]}.items():
        (scene / f"scene_{name}.json").write_text(json.dumps(dict(enumerate(values))))
    return root


@pytest.mark.parametrize("inner", ["", "test_kinect", "test_kinect/000002"])
def test_an_import_has_the_classes_of_synth_and_keeps_frames_without_depth(foreign, tmp_path, inner):
    result = import_dataset("bop", foreign / inner, tmp_path / "out")
    (deep, flat), names = result.dataset.read("test_kinect")
    assert names == {3: "obj_000003", 5: "obj_000005", 9: "obj_000009"}
    assert result.dataset.classes == [part.label for part in load_parts(foreign / "models")]
    assert deep.labelled == flat.labelled == ["obj_000003", "obj_000005"]
    assert (deep.depth() == 700).all() and flat.depth_path is None
    assert [(one.box_xyxy, one.crowd) for one in deep.instances] == [
        ((2, 3, 12, 23), False),
        ((1, 1, 2, 2), True),
    ]
    assert deep.instances[0].amodal_box_xyxy == (0, 3, 12, 23)
    assert [skipped.cause for skipped in result.skipped] == ["has no picture in rgb/"]


def test_withheld_labels_are_not_taken_for_empty_frames(foreign, tmp_path):
    (foreign / "test_kinect/000002/scene_gt_info.json").unlink()
    with pytest.raises(InputError, match="calc_gt_info"):
        import_dataset("bop", foreign, tmp_path / "out")
    (foreign / "test_kinect/000002/scene_gt.json").unlink()
    found = import_dataset("bop", foreign, tmp_path / "out").dataset.samples("test_kinect")
    assert [sample.labelled for sample in found] == [[], []]


def test_linemod_labels_only_each_scenes_own_object(samples, tmp_path):
    found = import_dataset("bop", samples / "real/lm", tmp_path / "out").dataset.samples("test")
    assert [sample.labelled for sample in found] == [["obj_000006"]] * 48 + [["obj_000008"]] * 10
    with pytest.raises(InputError, match="several BOP sets"):
        import_dataset("bop", samples / "real", tmp_path / "both")


def test_linemod_occluded_comes_back_with_its_own_figures(samples, tmp_path):
    found = import_dataset("bop", samples / "real/lmo", tmp_path / "set").dataset.samples("test")
    assert len(found) == 97 and [sample.id for sample in found if sample.depth_path] == [3]
    assert sum(not one.crowd for sample in found for one in sample.instances) == 756 - 17
    export_dataset("bop", tmp_path / "set", tmp_path / "out")

    def both(theirs, ours):
        return (
            json.loads(path.read_bytes()) for path in (samples / "real/lmo" / theirs, tmp_path / "out" / ours)
        )

    theirs, ours = both("test/000002/scene_gt_info.json", "test/000000/scene_gt_info.json")
    for frame, infos in theirs.items():
        for old, new in zip([info for info in infos if info["bbox_visib"][2] >= 0], ours[frame], strict=True):
            assert new["bbox_visib"] == old["bbox_visib"]
            assert new["bbox_obj"] == pytest.approx(old["bbox_obj"], abs=1)  # drawn anew beyond the picture
    theirs, ours = both("models/models_info.json", "models/models_info.json")
    for id, measures in ours.items():
        assert measures.keys() == theirs[id].keys()
        for key, value in measures.items():
            np.testing.assert_allclose(value, theirs[id][key], atol=0.01)
