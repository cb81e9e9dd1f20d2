"""What a user can choose about a detector and its training. Light enough for the command line to import."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

DEFAULT_DATA = (Path("data", "synth"), Path("data", "outdoor"))
DEFAULT_RUN = Path("runs", "detector")

PAPER = "paper"
PAPER_SIZE = 416
DEFAULT_BACKBONES = {"cpu": "mobilenetv4_conv_small.e2400_r224_in1k", "cuda": "resnet18.a1_in1k"}

RBFS = ("inverse-multiquadric", "gaussian", "triangular", "wendland", "none")
OPERATORS = ("hyper-involution", "involution", "convolution")
FUSIONS = ("encoder-decoder", "concatenation")

# Section 3.4 of the paper: epochs, and Adam's constant learning rate.
PAPER_SCHEDULES = {
    "nyu": (130, 5e-4),
    "sunrgbd": (150, 5e-4),
    "outdoor": (160, 5e-4),
    "synthetic": (120, 9e-5),
}

Input = Literal["rgbd", "rgb"]


@dataclass(frozen=True)
class Streams:
    """The two streams and their fusion. The defaults are the paper's; the rest are its ablations."""

    operator: str = OPERATORS[0]
    rbf: str = RBFS[0]
    gamma: float = 9.5
    kernel_size: int = 3
    fusion: str = FUSIONS[0]


@dataclass(frozen=True)
class ModelConfig:
    """All that is needed to build a network and to feed it as it was fed in training."""

    model: str  # `paper`, or the name of a timm backbone
    classes: tuple[str, ...]
    size: int  # pictures are scaled until their longer side has this many pixels
    depth: Literal["metric", "relative", "none"] = "metric"  # the richest kind that it has been trained on
    streams: Streams = Streams()
    focal_ratio: float = 1.0  # focal length over the longer side, for a picture whose camera is unknown


@dataclass(frozen=True)
class Training:
    """The options of `train-detector`. None leaves a choice to the data, the device or `init`."""

    model: str | None = None
    input: Input = "rgbd"
    size: int | None = None
    streams: Streams | None = None
    epochs: int | None = None
    minutes: float | None = None  # with `epochs` too, whichever ends first
    schedule: str | None = None  # a key of PAPER_SCHEDULES
    learning_rate: float | None = None
    batch: int | None = None
    crop: int | None = None
    augment: bool = True
    mirror: bool = False
    pretrained: bool = True
    init: str | None = None
    seed: int = 0
    device: str = "auto"
