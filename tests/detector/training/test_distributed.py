import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.model.checkpoint import read_tensors
from rgbd_data.detector.settings import Training
from rgbd_data.detector.training.plan import make_plan
from rgbd_data.errors import InputError

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--no-python"]
LOOPBACK = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]


@pytest.mark.slow
def test_two_processes_killed_and_resumed_learn_the_very_same_weights_as_one(cli, make_set, tiny, tmp_path):
    words = [
        "train-detector",
        "--data",
        make_set({"train": 16, "val": 2}).root,
        "--epochs",
        15,
        *tiny,
        "--out",
    ]
    command = [*TORCHRUN, *LOOPBACK, Path(sys.executable).with_name("rgbd-data"), *words, tmp_path / "two"]
    command = list(map(str, command))
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and not (tmp_path / "two/curves.png").exists():
            psutil.wait_procs([first], timeout=0.01)
        for process in (*first.children(recursive=True), first):
            process.kill()
    done = subprocess.run(command, capture_output=True, text=True)
    assert "resuming at step" in done.stderr and done.stdout.count("Wrote") == 1, done.stderr

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "rgbd_data.detector.training.trainer.torch_cores", lambda: 2
        )  # one thread a shard, as there
        cli(*words, tmp_path / "one")
    one, two = (read_tensors(tmp_path / name / "best.safetensors")[0] for name in ("one", "two"))
    torch.testing.assert_close(two, one, atol=0, rtol=0)
    assert json.loads((tmp_path / "two/result.json").read_text())["steps"] == 30


def test_the_usual_batch_grows_with_the_team(toy_set):
    data = TrainingData([toy_set.root])
    plans = [make_plan(Training(device="cpu"), data, None, processes) for processes in (1, 2, 4)]
    assert [(plan.batch, plan.shards) for plan in plans] == [(16, 2), (16, 2), (32, 4)]
    with pytest.raises(InputError, match="each of the 4 processes"):
        make_plan(Training(device="cpu", batch=6), data, None, 4)
