import json

import numpy as np
import pytest
import trimesh

from rgbd_data.dataset.models import read_models
from rgbd_data.errors import InputError
from rgbd_data.exporting import export_dataset
from rgbd_data.geometry.symmetries import Symmetries
from rgbd_data.importing import import_dataset
from rgbd_data.regrouping import merge_datasets, split_dataset

HALF_TURN = [[-1, 0, 0, 200], [0, -1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]  # one of the block's three


@pytest.fixture
def root(tmp_path, save_set):
    return save_set(tmp_path / "set", [{"boxes": [("nut", 1, 2, 30, 40), ("pipe", 5, 5, 9, 9)]}]).root


def store(root, document):
    (root / "models/symmetries.json").write_text(json.dumps(document))


def counts(root):
    return [len(model.symmetries.discrete) for model in read_models(root).values()]


def test_symmetries_that_are_not_stored_are_found(root):
    models = read_models(root)
    assert list(models) == ["0/a.stl", "1/a.stl"] and counts(root) == [3, 3]
    assert models["0/a.stl"].diameter_mm == pytest.approx(np.linalg.norm((40, 20, 10)))
    assert any(np.allclose(one, HALF_TURN) for one in models["0/a.stl"].symmetries.discrete)


def test_stored_symmetries_survive_every_copy(root, tmp_path):
    store(root, {"0/a.stl": {"symmetries_discrete": [HALF_TURN]}, "1/a.stl": {}})
    export_dataset("bop", root, tmp_path / "bop")
    infos = json.loads((tmp_path / "bop/models/models_info.json").read_bytes())
    np.testing.assert_allclose(Symmetries.from_bop(infos["1"]).discrete, [np.diag([-1, -1, 1, 1])])
    for copy in (
        merge_datasets([root], tmp_path / "merged"),
        split_dataset(root, tmp_path / "split", {"train": 1}),
        import_dataset("coco", root, tmp_path / "from-coco"),
        import_dataset("bop", tmp_path / "bop", tmp_path / "from-bop"),
    ):
        assert counts(copy.dataset.root) == [1, 0]


def test_a_bop_set_that_states_no_symmetry_has_them_found(root, tmp_path):
    export_dataset("bop", root, tmp_path / "bop")
    (tmp_path / "bop/models/models_info.json").write_text('{"1": {}, "2": {}}')
    assert counts(import_dataset("bop", tmp_path / "bop", tmp_path / "back").dataset.root) == [3, 3]


def test_a_bad_file_is_named(root):
    for document in ([], {"0/a.stl": {"symmetries_discrete": [[1]]}}):
        store(root, document)
        with pytest.raises(InputError, match=r"symmetries\.json: "):
            read_models(root)
    store(root, {})
    trimesh.PointCloud(np.eye(3)).export(root / "models/1/a.stl.ply")
    with pytest.raises(InputError, match=r"a\.stl\.ply: cannot be read"):
        read_models(root)
