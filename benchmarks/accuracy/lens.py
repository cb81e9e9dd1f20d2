"""The error of `detect`'s positions through a lens of k1 = -0.35, and with depth from a camera 15 mm aside.

    python -m benchmarks.accuracy.lens WEIGHTS DATASET [N]

The first N pictures of a generated set's `val` are saved again as such a camera would give them, with its
calibration. The truth is the position that its true mask and depth give, for each part that shows whole.
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.commands import rgbd_data
from rgbd_data.camera import Camera
from rgbd_data.dataset import Dataset
from rgbd_data.detector.pose.locate import point_on
from rgbd_data.masks import decode_mask
from rgbd_data.sample import Sample

BASELINE_MM, NEAREST_MM = 15, 50  # a detection farther than that from a part is of something else


def from_the_side(depth: np.ndarray, camera: Camera, other: Camera) -> np.ndarray:
    points = (camera.rays() * depth[..., None])[depth > 0] - (BASELINE_MM, 0, 0)
    u, v, _ = np.rint(points / points[:, 2:] @ other.K.T).astype(int).T
    inside, seen = (u >= 0) & (u < other.width) & (v >= 0) & (v < other.height), np.full(depth.shape, 65535.0)
    np.minimum.at(seen, (v[inside], u[inside]), points[inside, 2])
    return seen.astype(np.uint16)


def save(samples: list[Sample], camera: Camera, folder: Path, lens: bool, aside: bool) -> None:
    colour = replace(camera, distortion=(-0.35, 0, 0, 0)) if lens else camera
    other = replace(camera, fx=camera.fx * 384 / 615, fy=camera.fy * 384 / 615)
    source = (colour.rays() @ camera.K.T)[..., :2].astype(np.float32)
    for number, sample in enumerate(samples):
        rgb, depth = cv2.remap(sample.rgb(), source, None, cv2.INTER_LINEAR), sample.depth()
        depth = (
            from_the_side(depth, camera, other)
            if aside
            else cv2.remap(depth, source, None, cv2.INTER_NEAREST)
        )
        cv2.imwrite(str(folder / f"{number:04d}_rgb.png"), rgb[..., ::-1])
        cv2.imwrite(str(folder / f"{number:04d}_depth.png"), depth)
    link = {"rotation": np.eye(3).tolist(), "translation": [BASELINE_MM, 0, 0]}
    second = {"depth": vars(other), "depth_to_color": link} if aside else {}
    (folder / "calibration.json").write_text(json.dumps({"color": vars(colour)} | second))


def errors(sample: Sample, line: str) -> np.ndarray:
    """For each part, how far its position is from the true one and from its surface, over its distance."""
    found = [one for one in json.loads(line)["detections"] if one["position_mm"]]
    rays, depth, shares = sample.camera.rays(), sample.depth(), []
    for part in (one for one in sample.instances if one.visible_fraction == 1):
        inside = decode_mask(part.mask)
        truth, surface = point_on(depth, rays, inside), rays[inside] * depth[inside, None]
        gaps = [
            (
                np.linalg.norm(one["position_mm"] - truth),
                np.linalg.norm(one["position_mm"] - surface, axis=1).min(),
            )
            for one in found
            if one["label"] == part.label
        ]
        near = gaps and min(gaps)[0] < NEAREST_MM
        shares.append(np.array(min(gaps)) / np.linalg.norm(truth) if near else (np.nan, np.nan))
    return np.reshape(shares, (-1, 2))


def main(weights: str, dataset: str, count: str = "40") -> None:
    samples = Dataset(dataset).samples("val")[: int(count)]
    cases = {"As generated": (0, 0), "k1 = -0.35": (1, 0), "Depth 15 mm aside": (0, 1), "Both": (1, 1)}
    for name, (lens, aside) in cases.items():
        with tempfile.TemporaryDirectory() as frames, tempfile.TemporaryDirectory() as drawn:
            save(samples, samples[0].camera, Path(frames), bool(lens), bool(aside))
            lines = rgbd_data("detect", "--weights", weights, frames, "--json", "--out", drawn).splitlines()
        percent = 100 * np.concatenate([errors(*pair) for pair in zip(samples, lines, strict=True)])
        (median, _), (high, off_surface) = np.nanpercentile(percent, (50, 95), axis=0)
        count = f"{np.isfinite(percent[:, 0]).sum()} of {len(percent)}"
        print(f"| {name} | {count} | {median:.2f}% | {high:.2f}% | {off_surface:.2f}% |")


if __name__ == "__main__":
    main(*sys.argv[1:])
