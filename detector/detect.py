"""Running a trained detector on arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rgbd_data.camera import Camera
from rgbd_data.captures.depth_files import NEAREST_SCENE_MM
from rgbd_data.detector.inference.detections import Detection, Detections
from rgbd_data.detector.inference.folding import fold_batch_norm
from rgbd_data.detector.inference.predictor import Predictor
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.model.batch import STRIDE
from rgbd_data.detector.model.checkpoint import Checkpoint
from rgbd_data.detector.pairs import check_pair, depth_as_z
from rgbd_data.detector.pose.locate import NOWHERE, locate
from rgbd_data.detector.pose.meshes import PartMesh, meshes_file, read_meshes
from rgbd_data.detector.pose.scene import PoseFitter
from rgbd_data.detector.pose.verdict import LEAST_SCORE, worth_fitting
from rgbd_data.detector.settings import Detail
from rgbd_data.errors import InputError
from rgbd_data.runtime.devices import keep_freed_memory, torch_device
from rgbd_data.sample import DepthKind

_SAME_VIEW, _WIDEST_VIEW = 0.03, 4


class Detector:
    """`Detector.load("best.safetensors")(rgb, depth, camera)`. Several threads may call one detector at once.

    `size_for` says how a frame is scaled. `size` takes the place of the size of training. Poses are fitted to
    the classes that `meshes` has.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        device: str = "auto",
        size: int | None = None,
        meshes: Sequence[PartMesh] = (),
    ) -> None:
        self.config, self.classes = checkpoint.config, checkpoint.config.classes
        self.threshold = checkpoint.threshold
        self.device = torch.device(torch_device(device))
        self.size = size or self.config.size
        self.predictor = Predictor(fold_batch_norm(checkpoint.network)).to(self.device)
        self.fitter = PoseFitter(meshes, self.classes) if meshes else None
        keep_freed_memory()

    @classmethod
    def load(
        cls,
        weights: str | Path,
        device: str = "auto",
        size: int | None = None,
        meshes: Sequence[PartMesh] | None = None,
    ) -> Detector:
        """`meshes` are by default those beside the checkpoint, if any. With `()`, no poses are fitted."""
        checkpoint, beside = Checkpoint.load(Path(weights)), meshes_file(Path(weights))
        if meshes is None:
            meshes = read_meshes(beside) if beside.exists() else ()
        return cls(checkpoint, device, size, meshes)

    def __call__(
        self,
        rgb: np.ndarray,
        depth: np.ndarray | None = None,
        camera: Camera | None = None,
        *,
        depth_kind: DepthKind = "metric",
        depth_scale: float = 1.0,
        threshold: float | None = None,
        true_scale: bool = True,
    ) -> Detections:
        """Find objects in `rgb`, (H, W, 3) uint8 in RGB order.

        `depth` is (H, W), registered to `rgb`. If `metric`, it times `depth_scale` is z in millimetres, and 0
        or NaN is no reading; with a `camera` too, each object gets a position, and a pose if its mesh fits.
        If `relative`, it is inverse depth of any scale. `true_scale` is that of `Sample`.
        """
        z = checked_depth(rgb, depth, depth_kind, depth_scale)
        camera = camera and camera.for_picture(rgb.shape[1], rgb.shape[0])
        threshold = self.threshold if threshold is None else threshold
        return self.find(rgb, z, depth_kind, camera, threshold, true_scale, "positions")

    def find(
        self,
        rgb: np.ndarray,
        z: np.ndarray | None,
        kind: DepthKind | None,
        camera: Camera | None,
        threshold: float,
        true_scale: bool,
        detail: Detail,
    ) -> Detections:
        """From depth as `checked_depth` gives it. A lesser `detail` saves time on many weak detections."""
        metric = (z, camera) if z is not None and camera and kind == "metric" else None
        floor = (
            min(threshold, max(worth_fitting(threshold), LEAST_SCORE))
            if self.fitter and metric
            else threshold
        )
        proposals = self.propose(rgb, z, kind, camera.fx if camera else None, floor, true_scale)
        reports: list[Detection] = []
        if self.fitter and metric:
            reports, proposals = self.fitter(rgb, *metric, proposals)
        metric = metric if detail == "positions" else None
        for one in (one for one in proposals if one.score >= threshold):
            mask = None if detail == "boxes" else one.encoded_mask(rgb.shape[:2])
            position = locate(one, *metric) if metric else NOWHERE
            reports.append(Detection(tuple(one.box_xyxy), one.score, one.class_index, mask, position, None))
        kept = (one for one in reports if one.score >= threshold)
        return Detections.of(kept, self.classes, camera if metric else None)

    def propose(
        self,
        rgb: np.ndarray,
        z: np.ndarray | None,
        kind: DepthKind | None,
        focal_px: float | None,
        threshold: float,
        true_scale: bool = True,
    ) -> list[Proposal]:
        """The network's own answer, best first, from depth as `checked_depth` gives it."""
        size = self.size_for(max(rgb.shape[:2]), focal_px if true_scale else None)
        with torch.inference_mode():
            found = self.predictor(*self.tensors(rgb, z, kind, focal_px), size, torch.tensor(threshold))
        boxes, scores, labels, class_scores = (column.cpu().numpy() for column in found[:4])
        masks = [None] * len(boxes) if found.mask is None else found.mask.cpu().numpy()
        return list(map(Proposal, boxes, scores.tolist(), labels.tolist(), class_scores, masks, strict=True))

    def size_for(self, longer_side: int, focal_px: float | None) -> int:
        """The pixels to scale a frame's longer side to, so that parts look as large as in training."""
        if not focal_px or self.config.focal_scaling == "never":
            return self.size
        wider = self.config.focal_ratio * longer_side / focal_px  # than the training camera's view
        if abs(wider - 1) < _SAME_VIEW or (wider < 1 and self.config.focal_scaling == "wider"):
            return self.size
        return max(round(self.size * min(wider, _WIDEST_VIEW)), STRIDE)

    def tensors(
        self, rgb: np.ndarray, z: np.ndarray | None, kind: DepthKind | None, focal_px: float | None
    ) -> list[Tensor]:
        """The arguments of `Predictor.inputs`. The network gets only depth of a kind that it knows."""
        if z is None or self.config.depth == "none":
            z = np.zeros(rgb.shape[:2], np.float32)
        focal_px = focal_px or self.config.focal_ratio * max(z.shape)
        metric = kind == self.config.depth == "metric"
        arrays = [np.require(rgb, requirements=["C", "W"]), z, np.float32(focal_px), np.float32(metric)]
        return [torch.as_tensor(array, device=self.device) for array in arrays]


def checked_depth(
    rgb: np.ndarray, depth: np.ndarray | None, kind: DepthKind | None, scale: float = 1.0
) -> np.ndarray | None:
    """Check a pair, and give its depth as float32 z with 0 for no reading: in millimetres, if `metric`."""
    check_pair(rgb, depth)
    if depth is None:
        return None
    if kind not in ("metric", "relative") or not 0 < scale < np.inf:
        raise InputError(f"depth must be metric or relative, at a positive scale, not {kind} at {scale}")
    z = depth_as_z(depth, kind, scale)
    if kind == "metric" and 0 < z.max() < NEAREST_SCENE_MM:
        raise InputError(
            f"the farthest depth is {z.max():.3g} mm; give the millimetres in one unit as the depth scale "
            "(1000 for metres), or say that the depth is relative"
        )
    return z
