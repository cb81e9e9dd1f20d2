"""What a user can choose about a detector and its training. Light enough for the command line to import."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rgbd_data.visibility import GENERATED_MIN_VISIBLE, MIN_VISIBLE

DEFAULT_DATA = (Path("data", "synth"), Path("data", "outdoor"))
DEFAULT_RUN = Path("runs", "detector")

PAPER = "paper"
PAPER_SIZE = 416
MIN_SCORE = 0.005  # candidates from here up are scored by `evaluate`, and vote on boxes at any threshold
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
Detail = Literal["boxes", "masks", "positions"]  # each holds the ones before
FocalScaling = Literal["always", "wider", "never"]
Span = tuple[float, float]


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
    focal_ratio: float = 1.0  # focal length over the longer side, in training
    # Which frames are scaled to that focal length. Narrower views are only if training had true distances.
    focal_scaling: FocalScaling = "never"
    masks: bool = False  # whether it outlines objects too


@dataclass(frozen=True)
class Augmentation:
    """How training varies its crops. A `_rate` is a probability, and a pair is a range to draw from.

    Nothing here turns a hue, or rescales depth by more than a few percent, so parts that differ only in
    colour or in size stay distinct.
    """

    # Geometry
    log_zoom: float = 0.3
    true_scale_log_zoom: float = 0.15  # for pictures that were generated at the camera's own distances
    object_centred_rate: float = 0.75
    min_visible: float = MIN_VISIBLE

    # Colour
    log_exposure: Span = (-0.5, 0.35)
    log_white_balance: float = 0.08
    log_gamma: float = 0.35
    saturation: Span = (0.7, 1.6)
    blur_rate: float = 0.35
    sharpen_rate: float = 0.3
    noise_rate: float = 0.3

    # Depth
    no_depth_rate: float = 0.2
    exact_depth_rate: float = 0.2  # otherwise exact depth gets a sensor's noise
    metal_rate: float = 0.2  # for a part whose material is not recorded
    relative_depth_rate: float = 0.16
    depth_dropout_rate: float = 0.2
    log_depth_scale: float = 0.04

    # Generated pictures, in the default model
    generated_no_depth_rate: float = 0.5  # a network that nearly always has depth learns little from colour
    generated_min_visible: float = GENERATED_MIN_VISIBLE
    roll_sigma: float = 0.3  # of the camera, in radians
    shadow_rate: float = 0.7

    # Copy-paste, on those pictures. Counts are for one crop.
    copy_paste_rate: float = 0.9
    texture_background_rate: float = 0.25
    recolour_background_rate: float = 0.4
    decals: tuple[int, int] = (0, 5)  # flat patches on the background
    decal_size: Span = (0.2, 1.2)  # of the crop's side
    pasted_parts: tuple[int, int] = (1, 4)
    paste_scale: Span = (0.7, 1.1)
    paste_roll_sigma: float = 0.35
    paste_log_gain: Span = (-0.45, 0.25)
    paste_log_saturation: Span = (-0.2, 0.5)
    paste_log_contrast: Span = (-0.25, 0.45)
    paste_colour_cast: float = 0.06
    occluders: tuple[int, int] = (0, 3)  # distractors that may hide parts
    distractors: tuple[int, int] = (1, 5)  # and those that lie behind them
    distractor_size: Span = (1, 2.2)  # of a part's; a distractor fills about half of its patch's side
    part_detail_rate: float = 0.35  # a distractor takes a part's colour and fine detail
    plain_distractor_rate: float = 0.8  # else it is plainly shaded; else it is textured, as decals are
    drawn_texture_rate: float = 0.4  # else a texture is cut from a background
    plain_part_colour_rate: float = 0.75
    textured_part_colour_rate: float = 0.3

    # The backbone's features, in the default model
    dsu_rate: float = 0.7
    channel_dropout_rate: float = 0.15


@dataclass(frozen=True)
class Training:
    """The options of `train-detector`. None leaves a choice to the data, the device or `init`."""

    model: str | None = None
    input: Input = "rgbd"
    size: int | None = None
    streams: Streams | None = None
    epochs: int | None = None
    minutes: float | None = None  # of several limits, whichever is reached first ends the run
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
    steps: int | None = None
    augmentation: Augmentation = Augmentation()  # used if `augment`
