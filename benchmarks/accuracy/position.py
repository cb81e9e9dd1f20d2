"""How well an object's depth is read from its box, against the median depth under its true mask.

python -m benchmarks.accuracy.position data/synth
"""

import sys

import numpy as np
import pycocotools.mask

from rgbd_data.dataset import Dataset
from rgbd_data.depth.sensor import add_sensor_noise
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.locate import locate

PICTURES = 200


def errors(dataset: Dataset, sensor: str | None) -> np.ndarray:
    """For each half-visible object and each method, the error as a share of the object's size."""
    rng, rows = np.random.default_rng(0), []
    for sample in dataset.samples("val")[:PICTURES]:
        exact, camera, fx = sample.depth(), sample.camera, sample.camera.fx
        depth = add_sensor_noise(exact, fx, sensor, rng, np.median(exact) / 1000) if sensor else exact
        for instance in (one for one in sample.instances if one.visible_fraction >= 0.5):
            x0, y0, x1, y1 = map(int, instance.box_xyxy)
            truth = np.median(exact[pycocotools.mask.decode(instance.mask) > 0])
            readings = depth[y0:y1, x0:x1][depth[y0:y1, x0:x1] > 0]
            found = [
                locate(Proposal(np.array(instance.box_xyxy)), depth, camera)[2],
                np.median(readings) if readings.size else np.nan,
                depth[(y0 + y1) // 2, (x0 + x1) // 2] or np.nan,
            ]
            rows.append(np.abs(np.array(found) - truth) / (max(x1 - x0, y1 - y0) * truth / fx))
    return np.array(rows).T


if __name__ == "__main__":
    for sensor in (None, "kinect"):
        for method, error in zip(
            ("own pixels", "box median", "box centre"), errors(Dataset(sys.argv[1]), sensor), strict=True
        ):
            median, high = 100 * np.nanpercentile(error, (50, 90))
            print(
                f"{sensor or 'exact'} depth, {method}: median {median:.1f}%, 90th percentile {high:.1f}%, "
                f"no answer for {100 * np.isnan(error).mean():.1f}% of {len(error)} objects"
            )
