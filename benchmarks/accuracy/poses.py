"""How many true poses a detector finds from its own boxes, and what fitting does to its boxes.

    python -m benchmarks.accuracy.poses runs/scoreboard/run-lmo-0/best.safetensors runs/scoreboard/test-cat

Only frames with depth count. A pose is right if no vertex is off by a tenth of the diameter, up to symmetry.
"""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from rgbd_data.dataset import Dataset
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.evaluate import detect_samples
from rgbd_data.detector.inference.detections import HIGH_FIT
from rgbd_data.detector.metrics.average_precision import Scores, score_detections
from rgbd_data.detector.metrics.pose_matches import PoseMatch
from rgbd_data.detector.metrics.scoring import score_all, with_dataset_names


def row(name: str, matches: Sequence[PoseMatch], alone: Scores, fitted: Scores, label: str | None) -> str:
    posed = [one.add_mm for one in matches if np.isfinite(one.add_mm)]
    by_add = sum(one.add_mm < 0.1 * one.diameter_mm for one in matches)
    median = f"{np.median(posed):.2f} mm" if posed else ""
    aps = (f"{100 * scores.metrics(label)['map']:.1f}" for scores in (alone, fitted))
    cells = name, len(matches), len(posed), by_add, sum(one.is_right for one in matches), median, *aps
    return "| " + " | ".join(map(str, cells)) + " |"


def report(weights: Path, data: Path, least_visible: float) -> None:
    dataset = Dataset(data)
    samples = [one for split in dataset.splits for one in dataset.samples(split) if one.depth_path]
    network = list(detect_samples(Detector.load(weights, meshes=()), samples, "rgbd"))
    found = with_dataset_names(samples, list(detect_samples(Detector.load(weights), samples, "rgbd")))
    alone, fitted = score_detections(samples, network, dataset.classes), score_all(dataset, samples, found)
    print("| Class | Parts | Posed | Pass ADD(-S) | Right | Median ADD(-S) | Box AP | With poses |")
    print("|---" * 8 + "|")
    if not fitted.poses:
        print("No pose was fitted")
        return
    matches = [one for one in fitted.poses.matches if one.instance.visible_fraction >= least_visible]
    for label in fitted.per_class:
        print(row(label, [one for one in matches if one.instance.label == label], alone, fitted, label))
    print(row("All", matches, alone, fitted, None))
    answers = [(one.detection.fitted, one.is_right) for one in fitted.poses.matches if one.detection]
    answers += [(stray.fitted, False) for stray in fitted.poses.strays]
    high = [right for pose, right in answers if pose and pose.fit >= HIGH_FIT]
    print(f"Of {len(high)} poses with a fit of {HIGH_FIT} or more, {sum(high)} are right")
    print(f"BOP average recall: {100 * fitted.mean('bop_ar'):.1f}")


@click.command(help=__doc__)
@click.argument("weights", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--least-visible", default=0.1, help="The share of a part that must show for it to count.")
def main(weights: Path, data: Path, least_visible: float) -> None:
    report(weights, data, least_visible)


if __name__ == "__main__":
    main()
