import json
import shutil
from pathlib import Path

import cv2
import pytest

from rgbd_data.audit.check import check_dataset
from rgbd_data.synth import generate

MODELS = Path(__file__).parents[2] / "models"


class Copy:
    """A dataset that a test may damage. Pictures are counted from 1, and every tenth is in `val`."""

    def __init__(self, root):
        self.root = root

    def rgb(self, number):
        return f"rgb/000/{number:06d}.jpg"

    def depth(self, number):
        return f"depth/000/{number:06d}.png"

    def repaint(self, file, change, source=None):
        picture = cv2.imread(str(self.root / (source or file)), cv2.IMREAD_UNCHANGED)
        assert cv2.imwrite(str(self.root / file), change(picture))

    def repaint_every_depth(self, change):
        for path in self.root.glob("depth/*/*.png"):
            self.repaint(path, change)

    def edit(self, file, change):
        document = json.loads((self.root / file).read_text())
        change(document)
        (self.root / file).write_text(json.dumps(document))

    def edit_splits(self, change):
        for split in ("train", "val"):
            self.edit(f"annotations/{split}.json", change)

    def forget_poses(self):
        self.edit_splits(lambda coco: [annotation.pop("R") for annotation in coco["annotations"]])

    def findings(self):
        audit = check_dataset(self.root)
        return [audit.record(finding) for finding in audit.findings]

    def found(self, severity="error"):
        """The kind and file of each finding."""
        return [(one["kind"], one["file"]) for one in self.findings() if one["severity"] == severity]


@pytest.fixture(scope="session")
def synthesise(tmp_path_factory):
    def make(n, cad=MODELS, **options):
        out = tmp_path_factory.mktemp("audit") / "set"
        generate(cad, n, out, **{"size": (208, 160), "device": "cpu", "workers": 1} | options)
        return out

    return make


@pytest.fixture(scope="session")
def sound_set(synthesise):
    return synthesise(20, placement="surface", distance=(600, 900))


@pytest.fixture
def copy(sound_set, tmp_path):
    return Copy(shutil.copytree(sound_set, tmp_path / "set"))
