import pytest
import torch

from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import evaluate

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


def test_it_learns_the_toy_set_and_detects_as_the_cpu_does(cli, toy_set, tiny, tmp_path):
    result = cli(
        "train-detector", "--data", toy_set.root, "--out", tmp_path, "--steps", 400, *tiny, "--device", DEVICE
    )
    assert result.exit_code == 0, result.output
    there, here = (Detector.load(tmp_path / "best.safetensors", device) for device in (DEVICE, "cpu"))
    assert evaluate(there, toy_set.root).mean("voc_map50") > 0.9
    sample = toy_set.samples("val")[0]
    a, b = (detector(sample.rgb(), sample.depth(), threshold=0.05) for detector in (there, here))
    assert sorted(a.score[:2]) == pytest.approx(sorted(b.score[:2]), abs=0.02)
