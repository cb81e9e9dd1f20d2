import pytest
import trimesh

from rgbd_data import regrouping
from rgbd_data.dataset import Dataset
from rgbd_data.errors import InputError
from rgbd_data.regrouping import merge_datasets, split_dataset

NUT, PIPE = ("nut", 1, 2, 30, 40), ("pipe", 5, 5, 9, 9)


def test_a_merge_matches_names_and_keeps_what_each_set_labelled(tmp_path, save_set, all_samples, cli):
    first = save_set(tmp_path / "a", [{"boxes": [NUT, PIPE]}])
    second = save_set(tmp_path / "b", [{"boxes": [PIPE], "seed": 5, "split": "val"}], ["pipe"], mesh_mm=33)
    assert cli("merge", first.root, second.root, "--out", tmp_path / "out").exit_code == 0
    merged = Dataset(tmp_path / "out")
    ours, theirs = all_samples(merged)
    assert merged.classes == ["nut", "pipe"] and (ours.labelled, theirs.labelled) == (None, ["pipe"])
    assert ours.instances == first.samples("train")[0].instances and (theirs.id, theirs.split) == (2, "val")
    (old,) = second.samples("val")
    assert (theirs.rgb() == old.rgb()).all() and (theirs.depth() == old.depth()).all()
    meshes = [tmp_path / f"out/models/{sample.instances[0].pose.model}.ply" for sample in (ours, theirs)]
    assert [trimesh.load_mesh(mesh).extents[2] for mesh in meshes] == [10, 33]  # both were 0/a.stl


def test_merging_one_set_with_classes_filters_it(tmp_path, save_set):
    root = save_set(tmp_path / "a", [{"boxes": [NUT, PIPE]}, {"boxes": [NUT]}, {"labelled": ["nut"]}]).root
    result = merge_datasets([root], tmp_path / "out", classes=["pipe"])
    assert (result.photos, result.boxes) == ({"train": 2}, {"pipe": 1})


def test_a_split_has_its_shares_and_spreads_a_rare_class(tmp_path, save_set, all_samples):
    root = save_set(tmp_path / "a", [{"boxes": [PIPE if n < 4 else NUT]} for n in range(20)]).root
    choices = []
    for seed in (0, 1, 2, 0):
        out = tmp_path / str(len(choices))
        result = split_dataset(root, out, {"train": 75, "val": 25}, seed=seed)
        val = result.dataset.samples("val")
        assert result.photos == {"train": 15, "val": 5}
        assert [sample.instances[0].label for sample in val].count("pipe") == 1
        assert [s.instances for s in all_samples(result.dataset)] == [
            s.instances for s in all_samples(Dataset(root))
        ]
        choices.append(tuple(sample.id for sample in val))
    assert choices[0] == choices[3] and len(set(choices)) == 3


def test_copies_of_a_picture_stay_in_one_split(tmp_path, save_set):
    root = save_set(tmp_path / "a", [{"seed": n % 4} for n in range(12)]).root
    dataset = split_dataset(root, tmp_path / "out", {"train": 1, "val": 1}).dataset
    train, val = ({sample.rgb_path.read_bytes() for sample in dataset.samples(s)} for s in ("train", "val"))
    assert len(train) == len(val) == 2 and not train & val


def test_one_split_is_cut_in_order_and_the_others_stay(tmp_path, save_set, all_samples, cli):
    root = save_set(tmp_path / "a", [{"split": "test"}, {}, {}, {}, {}]).root
    assert cli("split", root, "--only", "train", "--in-order").exit_code == 0
    splits = [sample.split for sample in all_samples(Dataset(tmp_path / "a-split"))]
    assert splits == ["test", "train", "train", "train", "val"]


def test_a_stopped_split_resumes(tmp_path, save_set, folder_bytes, monkeypatch):
    root = save_set(tmp_path / "a", [{"boxes": [NUT]}] * 6).root
    split_dataset(root, tmp_path / "whole")
    monkeypatch.setattr(regrouping, "_SAMPLES_PER_STEP", 2)
    add = regrouping.DatasetWriter.add

    def add_once(writer, samples):
        add(writer, samples)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(regrouping.DatasetWriter, "add", add_once)
        split_dataset(root, tmp_path / "out")
    result = split_dataset(root, tmp_path / "out")
    assert result.boxes["nut"] == 6 and folder_bytes(tmp_path / "out") == folder_bytes(tmp_path / "whole")


def test_a_set_is_never_written_over_its_source(tmp_path, save_set, folder_bytes):
    root = save_set(tmp_path / "a", [{}, {}]).root
    before = folder_bytes(root)
    for call in (lambda: split_dataset(root, root), lambda: merge_datasets([root], root)):
        with pytest.raises(InputError, match="choose another --out"):
            call()
    assert folder_bytes(root) == before


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--shares", "80,20"], 2, "train=0.8"),
        (["--shares", "train=1,val=-1"], 1, "positive"),
        (["--shares", "../x=1"], 1, "cannot name a split"),
        (["--shares", "a=1,b=1,c=1"], 1, "cannot fill 3 splits"),
        (["--only", "val"], 1, "has no split 'val'"),
    ],
)
def test_a_bad_split_writes_nothing(tmp_path, save_set, cli, words, status, message):
    result = cli("split", save_set(tmp_path / "a", [{}, {}]).root, *words)
    assert result.exit_code == status and message in result.stderr and not (tmp_path / "a-split").exists()
