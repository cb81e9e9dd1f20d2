"""All that a calibration says of an RGB-D camera."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rgbd_data.camera.model import Camera, Size
from rgbd_data.errors import InputError
from rgbd_data.geometry.rigid import RigidTransform


@dataclass(frozen=True)
class Calibration:
    colour: tuple[Camera, ...]  # one for each resolution that it describes
    depth: tuple[Camera, ...] = ()  # the same, where depth has a camera of its own
    depth_to_colour: RigidTransform | None = field(default=None, compare=False)
    mm_per_unit: float | None = None  # of the depth pictures
    rectified: Camera | None = None  # of colour pictures that ROS has undistorted
    whole_sensor: bool = False  # each colour stream is a scaled, centred crop of `colour`
    by_frame: Mapping[int, Calibration] = field(default_factory=dict)  # BOP has one for each picture

    def of_frame(self, stem: str, size: Size) -> Calibration:
        """The calibration of one picture, by its file's name."""
        if not (stem.isdecimal() and (own := self.by_frame.get(int(stem)))):
            return self
        return replace(own, colour=(replace(own.colour[0], width=size[0], height=size[1]),))

    def colour_camera(self, size: Size, rectified: bool = False) -> Camera:
        if rectified:
            return (self.rectified or self.colour_camera(size).undistorted()).for_picture(*size)
        if self.whole_sensor:
            return self.colour[0].fitted(*size)
        if len(self.colour) == 1:
            return self.colour[0].for_picture(*size)
        if camera := next((one for one in self.colour if one.size == size), None):
            return camera
        raise InputError("the calibration has no colour stream of {} x {}".format(*size))

    def depth_camera(self, size: Size) -> Camera | None:
        """None if depth of this size cannot have come straight from the depth camera."""
        for camera in sorted(self.depth, key=lambda one: one.size != size):
            try:
                return camera.for_picture(*size)
            except InputError:
                continue
        return None
