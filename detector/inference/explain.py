"""The paper's Figures 11 and 12 for one frame: the kernels' heat maps, and the features around the fusion."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from rgbd_data.detector.inference.predictor import Predictor, scaled_size
from rgbd_data.detector.model.streams import Involution
from rgbd_data.report.drawing import save_figure


def stream_maps(predictor: Predictor, tensors: list[Tensor], size: int) -> dict[str, np.ndarray]:
    """Titled maps of one frame, given as `Detector.tensors` makes it. Not safe beside other threads."""
    rgb, depth, focal_px, metric = tensors
    streams, maps = predictor.network.streams, {}

    def record(name: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        if isinstance(module, Involution):  # a kernel is shown as the sum of its values
            maps[f"{name}: kernel sum"] = module.kernels(*inputs).sum(1)
            if len(inputs) > 1:
                maps["depth weights W: mean"] = inputs[1].mean(1)
        maps[f"{name}: features"] = output.square().mean(1).sqrt()

    stages = {"colour stream": streams.colour, "depth stream": streams.depth, "fusion": streams.fusion}
    hooks = [module.register_forward_hook(partial(record, name)) for name, module in stages.items()]
    try:
        with torch.inference_mode():
            inputs = predictor.inputs(rgb, depth, focal_px, metric, size)
            predictor.network(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    shares = np.divide(scaled_size(depth.shape[0], depth.shape[1], size), inputs.depth.shape[1:])
    unpadded = {}
    for title, (values,) in maps.items():
        rows, columns = np.ceil(shares * values.shape).astype(int)
        unpadded[title] = values[:rows, :columns].cpu().numpy()
    return unpadded


def draw_maps(rgb: np.ndarray, maps: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure((16, 7), layout="constrained")
    panels = list(figure.subplots(2, 4).flat)
    for axes in panels:
        axes.set_axis_off()
    panels[0].imshow(rgb)
    for axes, (title, values) in zip(panels[1:], maps.items(), strict=False):
        low, high = np.percentile(values, (0.5, 99.5))
        figure.colorbar(axes.imshow(values, vmin=low, vmax=high), ax=axes, shrink=0.7)
        axes.set_title(title)
    save_figure(figure, path)
