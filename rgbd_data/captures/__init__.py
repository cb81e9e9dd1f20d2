"""Frames from any camera: folders of pictures, datasets, point clouds, recordings and live cameras."""

from rgbd_data.captures.frame import Frame
from rgbd_data.captures.reader import read_frames

__all__ = ["Frame", "read_frames"]
