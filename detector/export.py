"""A detector as one ONNX file: a camera's frames in, final boxes and masks out."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rgbd_data.camera import Camera
from rgbd_data.detector.detect import Detector
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import replacing

INPUTS, OUTPUTS = ["rgb", "depth_mm"], ["box_xyxy", "score", "class_index", "mask"]


class _ForOneCamera(nn.Module):
    def __init__(
        self, detector: Detector, focal_px: Tensor, metric: Tensor, size: int, threshold: float
    ) -> None:
        super().__init__()
        self.predictor, self.uses_depth = detector.predictor, detector.config.depth != "none"
        self.size, self.constants = size, (float(focal_px), float(metric), threshold)

    def forward(self, rgb: Tensor, depth_mm: Tensor) -> tuple[Tensor, ...]:
        depth_mm = torch.where((depth_mm > 0) & (depth_mm < 65535 * self.uses_depth), depth_mm, 0)
        focal_px, metric, threshold = map(torch.tensor, self.constants)
        found = self.predictor(rgb.float(), depth_mm, focal_px, metric, self.size, threshold)
        return found[:3] if found.mask is None else (*found[:3], found.mask)


def export_onnx(
    weights: str | Path,
    out: str | Path,
    frame: Camera | tuple[int, int] = (640, 480),
    threshold: float | None = None,
) -> None:
    """Write the model for frames of one camera, or of one width and height."""
    if not all(importlib.util.find_spec(name) for name in ("onnx", "onnxscript")):
        raise InputError('export onnx needs the onnx extra: pip install ".[onnx]" in the rgbd-data checkout')
    if Path(out).exists() and Path(out).samefile(weights):
        raise InputError(f"{out}: is the checkpoint itself; choose another --out")
    detector = Detector.load(weights, "cpu", meshes=())
    (width, height), focal = (
        ((frame.width, frame.height), frame.fx) if isinstance(frame, Camera) else (frame, None)
    )
    if not width:
        raise InputError("the camera states no picture size; give --size too")
    rgb, depth_mm, *constants = detector.tensors(
        np.zeros((height, width, 3), np.uint8), None, "metric", focal
    )
    threshold = detector.threshold if threshold is None else threshold
    size = detector.size_for(max(width, height), focal)
    module = _ForOneCamera(detector, constants[0], constants[1], size, threshold).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module,
            (rgb, depth_mm),
            input_names=INPUTS,
            output_names=OUTPUTS[: 3 + detector.config.masks],
            verbose=False,
        )
    assert program
    program.model.metadata_props.update(classes=json.dumps(detector.classes), threshold=str(threshold))
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this computer's paths in them
    with replacing(Path(out)) as file:
        file.write(program.model_proto.SerializeToString())
