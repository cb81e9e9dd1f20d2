"""Whether the paper's model can learn: it trains on a dataset's first 16 pictures, and is scored on those.

python -m benchmarks.checks.paper_fit data/synth [SIZE] [EPOCHS]
"""

import logging
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from rgbd_data.dataset import Dataset
from rgbd_data.dataset.writer import DatasetWriter
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import evaluate
from rgbd_data.detector.settings import PAPER, Training
from rgbd_data.detector.train import train_detector


def copy_first(dataset: Dataset, root: Path, count: int) -> None:
    """A set whose `train` and `val` are the same pictures."""
    with DatasetWriter(root, dataset.classes, {}) as writer:
        for sample in dataset.samples("train")[:count]:
            sample.rgb_path = Path(
                shutil.copy(sample.rgb_path, root / f"{sample.id}{sample.rgb_path.suffix}")
            )
            if sample.depth_path:
                sample.depth_path = Path(shutil.copy(sample.depth_path, root / f"{sample.id}-depth.png"))
            writer.add([sample, replace(sample, split="val")])
        writer.finish()


def main(data: str, size: str = "192", epochs: str = "100") -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rgbd_data").setLevel(logging.INFO)
    options = Training(PAPER, size=int(size), epochs=int(epochs), schedule="nyu", batch=16, augment=False)
    with tempfile.TemporaryDirectory() as folder:
        copy_first(Dataset(data), Path(folder, "set"), 16)
        run = train_detector([Path(folder, "set")], Path(folder, "run"), options)
        print(evaluate(Detector.load(run.weights), Path(folder, "set"), "train").table())
        print(f"{run.steps} steps in {run.minutes:.1f} minutes")


if __name__ == "__main__":
    main(*sys.argv[1:])
