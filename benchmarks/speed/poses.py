"""The time to fit a part on one core, against Open3D's FPFH, RANSAC and ICP on the same detections.

    python -m benchmarks.speed.poses runs/scoreboard/run-lmo-0/best.safetensors runs/scoreboard/test-cat

Each true part gets the network's best detection that overlaps it. Both sides prepare their meshes beforehand,
and Open3D is given the true class and the network's mask. It is skipped unless `pip install open3d` was run.
First comes the whole detector's rate, on all cores. Needs Linux.
"""

import importlib.util
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import cv2
import numpy as np

from rgbd_data.boxes import overlaps
from rgbd_data.dataset import Dataset
from rgbd_data.dataset.models import PartModel, read_models
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.metrics.pose_errors import PartErrors
from rgbd_data.detector.pose.meshes import meshes_file, read_meshes
from rgbd_data.detector.pose.scene import PoseFitter
from rgbd_data.detector.pose.verdict import worth_fitting
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.sample import Instance, Sample

VOXELS = 30  # along a part's diameter, for Open3D
MANY_CLASSES = 500


class Case(NamedTuple):
    sample: Sample
    rgb: np.ndarray
    z: np.ndarray
    truth: Instance
    proposal: Proposal


Method = Callable[[Case], RigidTransform | None]


def ours(fitter: PoseFitter) -> Method:
    def fit(case: Case) -> RigidTransform | None:
        scores = np.pad(
            case.proposal.class_scores, (0, len(fitter.classes) - len(case.proposal.class_scores))
        )
        posed, _ = fitter(case.rgb, case.z, case.sample.camera, [case.proposal._replace(class_scores=scores)])
        right_mesh = posed and fitter.classes[posed[0].class_index] == case.truth.label
        return posed[0].pose.pose.cad_to_camera if right_mesh else None

    return fit


def with_open3d(models: dict[str, PartModel]) -> Method:
    import open3d

    registration, geometry, vectors = open3d.pipelines.registration, open3d.geometry, open3d.utility
    vectors.random.seed(0)
    vectors.set_verbosity_level(vectors.VerbosityLevel.Error)

    def features(cloud: Any, voxel: float) -> Any:
        return registration.compute_fpfh_feature(cloud, geometry.KDTreeSearchParamHybrid(5 * voxel, 100))

    prepared = {}
    for name, model in models.items():
        mesh = geometry.TriangleMesh(
            vectors.Vector3dVector(model.vertices), vectors.Vector3iVector(model.faces)
        )
        voxel = model.diameter_mm / VOXELS
        cloud = mesh.sample_points_uniformly(50_000, use_triangle_normal=True).voxel_down_sample(voxel)
        prepared[name] = cloud.normalize_normals(), features(cloud, voxel), voxel

    def fit(case: Case) -> RigidTransform | None:
        (target, target_features, voxel), window = prepared[case.truth.pose.model], case.proposal.window
        rows, columns = np.mgrid[window]
        own = (case.proposal.likelihood(window) > 0.5) & (case.z[window] > 0)
        points = case.sample.camera.rays_at(columns[own], rows[own]) * case.z[window][own, None]
        seen = geometry.PointCloud(vectors.Vector3dVector(points)).voxel_down_sample(voxel)
        if len(seen.points) < 4:
            return None
        seen.estimate_normals(geometry.KDTreeSearchParamHybrid(2 * voxel, 30))
        seen.orient_normals_towards_camera_location()
        checks = [
            registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            registration.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
        ]
        rough = registration.registration_ransac_based_on_feature_matching(
            seen, target, features(seen, voxel), target_features, True, 1.5 * voxel, checkers=checks
        )
        plane = registration.TransformationEstimationPointToPlane()
        matrix = registration.registration_icp(
            seen, target, voxel, rough.transformation, plane
        ).transformation
        return RigidTransform(matrix[:3, :3], matrix[:3, 3]).inverse()

    return fit


def measure(name: str, method: Method, cases: list[Case], errors: dict[str, PartErrors]) -> float:
    """Processor time, so that a library's own threads count."""
    for case in {case.proposal.class_index: case for case in cases}.values():
        method(case)
    seconds, right = [], 0
    for case in cases:
        began, pose = time.process_time(), method(case)
        seconds.append(time.process_time() - began)
        part, truth = errors[case.truth.pose.model], case.truth.pose.cad_to_camera
        right += pose is not None and part.add_mm(pose, truth) < 0.1 * part.model.diameter_mm
    print(
        f"{name}: {1000 * np.median(seconds):.1f} ms a part; {right} of {len(cases)} pass ADD(-S)", flush=True
    )
    return float(np.median(seconds))


@click.command(help=__doc__)
@click.argument("weights", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--frames", "count", default=60)
def main(weights: Path, data: Path, count: int) -> None:
    dataset, detector = Dataset(data), Detector.load(weights, "cpu")
    samples = [one for split in dataset.splits for one in dataset.samples(split) if one.depth_path][:count]
    frames, cases = [(one, one.rgb(), one.depth().astype(np.float32)) for one in samples], []
    for sample, rgb, z in frames:
        proposals = detector.propose(rgb, z, "metric", sample.camera.fx, worth_fitting(detector.threshold))
        for truth in sample.instances:
            near = (one for one in proposals if overlaps([one.box_xyxy], [truth.box_xyxy])[0, 0] > 0.5)
            cases += [Case(sample, rgb, z, truth, one) for one in list(near)[:1]]
    for _ in range(2):  # the first round prepares the meshes
        began = time.perf_counter()
        posed = [len(detector(rgb, z, sample.camera).pick_order) for sample, rgb, z in frames]
    rate = len(frames) / (time.perf_counter() - began)
    print(f"From arrays to poses: {rate:.1f} frames a second, with {np.mean(posed):.1f} poses a frame")
    models, meshes = read_models(data), read_meshes(meshes_file(weights))
    errors = {name: PartErrors(model) for name, model in models.items()}
    more = [replace(meshes[at % len(meshes)], label=f"other {at}") for at in range(MANY_CLASSES)]
    crowded = PoseFitter(meshes + more, [*detector.classes, *(mesh.label for mesh in more)])
    cv2.setNumThreads(1)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # which Open3D sizes its threads by
    own = measure("Fitting", ours(detector.fitter), cases, errors)
    measure(f"With {MANY_CLASSES} more classes", ours(crowded), cases, errors)
    if importlib.util.find_spec("open3d"):
        print(f"{measure('Open3D', with_open3d(models), cases, errors) / own:.1f} times as fast")


if __name__ == "__main__":
    main()
