"""What training needs in PyTorch: the generator's weights as parameters, and the critic."""

import itertools

import torch
from torch import Tensor, nn

from rgbd_data.synth.stgan.compositor import Compositor
from rgbd_data.synth.stgan.generator import CHANNELS, CONV_SHAPES, LAYER_SHAPES, WIDTHS, predict_warp

_SEAM_GAIN = 5


class Stage(nn.Module):
    """One stage's weights. It starts by predicting no update."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(a, b, kernel) for b, a, kernel, _ in CONV_SHAPES)
        self.hidden, self.update = (
            nn.Linear(LAYER_SHAPES[name][1], LAYER_SHAPES[name][0]) for name in ("hidden", "update")
        )
        for layer in (*self.convs, self.hidden):
            nn.init.kaiming_normal_(layer.weight)
        nn.init.zeros_(self.update.weight)
        nn.init.zeros_(self.update.bias)


class WarpGenerator(nn.Module):
    def __init__(self, stages: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(Stage() for _ in range(stages))

    def forward(self, *inputs: Tensor, stages: int | None = None) -> tuple[Tensor, Tensor]:
        """`predict_warp` with the first `stages` stages."""
        weights = [dict(stage.named_parameters()) for stage in itertools.islice(self.stages, stages)]
        return predict_warp(weights, *inputs)

    def compositor(self) -> Compositor:
        """One with a copy of the present weights."""
        return Compositor(
            [{name: w.numpy().copy() for name, w in stage.state_dict().items()} for stage in self.stages]
        )


class Critic(nn.Module):
    """Scores how real a composite looks. It has no normalisation, as the gradient penalty requires."""

    def __init__(self) -> None:
        super().__init__()
        pairs = itertools.pairwise((CHANNELS, *WIDTHS))
        blocks = (layer for a, b in pairs for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)))
        self.layers = nn.Sequential(*blocks, nn.Conv2d(WIDTHS[-1], 1, 3, padding=1))

    def forward(self, composite: Tensor) -> Tensor:
        background, opacity, paint = composite.split((6, 1, 3), 1)
        # What the part changes: nothing, if it lies level on a support.
        seam = paint - opacity * background[:, 3:]
        composite = torch.cat([background, opacity, _SEAM_GAIN * seam], 1)
        return self.layers(composite.contiguous(memory_format=torch.channels_last)).mean((1, 2, 3))
