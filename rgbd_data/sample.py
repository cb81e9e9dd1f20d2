"""The labelled picture that passes between all parts of the toolkit.

Boxes are (x0, y0, x1, y1) in pixel-edge coordinates: a point projected to u lies at u + 0.5, and a
one-pixel object is 1 wide. Masks are compressed COCO RLE.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.images import read_depth, read_rgb

Box = tuple[float, float, float, float]
Rle = dict[str, Any]
DepthKind = Literal["metric", "relative"]
CREDIT_KEYS = ("author", "licence", "source_url", "model_labelled")  # of `Sample.extra`
ORIGIN_KEYS = ("generated", "exact_depth", "true_scale", "exhaustive")  # fields of `Sample`
MATERIALS = ("plastic", "rubber", "metal", "painted", "wood")


@dataclass(slots=True)
class Pose:
    """A vertex v of the CAD file `model` lies at `R @ (v * to_mm) + t` in the camera frame, in mm."""

    model: str
    to_mm: float
    R: list[float]  # row-major
    t: list[float]

    @property
    def cad_to_camera(self) -> RigidTransform:
        return RigidTransform(np.array(self.R, float).reshape(3, 3), np.array(self.t, float).reshape(3))


@dataclass(slots=True)
class Instance:
    """One object. `box_xyxy` and `mask` hold its visible pixels, the amodal pair its whole silhouette."""

    label: str
    box_xyxy: Box
    crowd: bool = False  # neither trains nor scores
    mask: Rle | None = None
    amodal_box_xyxy: Box | None = None
    amodal_mask: Rle | None = None
    visible_fraction: float | None = None
    pose: Pose | None = None
    extra: dict[str, Any] = field(default_factory=dict)  # further keys of its COCO record
    material: str | None = None  # one of MATERIALS, where known


@dataclass(slots=True)
class Sample:
    """A picture's files and labels. The size is that of the upright picture."""

    rgb_path: Path
    width: int
    height: int
    instances: list[Instance] = field(default_factory=list)
    id: int = 0
    split: str = "train"
    depth_path: Path | None = None
    depth_kind: DepthKind | None = None
    camera: Camera | None = None
    labelled: list[str] | None = None  # the classes that are fully labelled here; None means all
    extra: dict[str, Any] = field(default_factory=dict)  # further keys of its COCO record
    generated: bool = False
    exact_depth: bool = False  # metric depth from a z-buffer, with no sensor's noise on the parts
    true_scale: bool = True  # False if the generator chose the distances, and no camera did
    exhaustive: bool = False  # it shows no object of any class, in any dataset, but those that it labels

    def labelled_classes(self, own: Iterable[str], others: Iterable[str] = ()) -> set[str]:
        """The classes of which every object here has a box, among its dataset's `own` and `others`."""
        if self.labelled is not None:
            return set(self.labelled)
        return {*own, *others} if self.exhaustive else set(own)

    @property
    def K(self) -> list[float] | None:
        """The camera matrix as a dataset stores it: nine numbers, row-major."""
        return self.camera.K.ravel().tolist() if self.camera else None

    def check_size(self, path: Path | None, picture: np.ndarray) -> None:
        """Refuse a picture, read from `path`, that is not of this sample's size."""
        if picture.shape[:2] != (self.height, self.width):
            raise InputError(
                f"{path}: is {picture.shape[1]} x {picture.shape[0]}, but its sample is "
                f"{self.width} x {self.height}; colour, depth and annotations must have one size"
            )

    def rgb(self) -> np.ndarray:
        """(H, W, 3) uint8."""
        return read_rgb(self.rgb_path)

    def depth(self) -> np.ndarray | None:
        """(H, W) uint16: millimetres with 0 for no reading if `metric`, inverse depth if `relative`."""
        return None if self.depth_path is None else read_depth(self.depth_path)
