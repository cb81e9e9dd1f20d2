"""YOLO: a text file a photo, with a line `class cx cy w h` a box, in fractions of the upright picture."""

from rgbd_data.formats.yolo.reader import read
from rgbd_data.formats.yolo.writer import write

__all__ = ["read", "write"]
