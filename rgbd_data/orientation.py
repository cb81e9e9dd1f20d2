"""A photo's EXIF orientation, and turning boxes and maps of its pixels upright."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from rgbd_data.errors import InputError
from rgbd_data.images import open_picture
from rgbd_data.sample import Box, Instance


@dataclass(frozen=True)
class PhotoHeader:
    """A photo's size as stored, and the EXIF orientation that turns it upright."""

    stored_size: tuple[int, int]
    orientation: int

    @classmethod
    def of(cls, picture: Image.Image) -> PhotoHeader:
        # Pillow turns a TIFF by itself.
        tag = 1 if picture.format == "TIFF" else picture.getexif().get(ExifTags.Base.Orientation)
        return cls(picture.size, tag if isinstance(tag, int) and 1 <= tag <= 8 else 1)

    @classmethod
    def read(cls, path: Path, data: bytes | None = None) -> PhotoHeader:
        with open_picture(path, data) as picture:
            return cls.of(picture)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height of the upright picture."""
        return self.stored_size[::-1] if self.orientation > 4 else self.stored_size

    def upright_box(self, box: Box) -> Box:
        """A box on the stored pixels, in the upright picture."""
        x0, y0, x1, y1 = (box[1], box[0], box[3], box[2]) if self.orientation > 4 else box
        width, height = self.size
        if self.orientation in (2, 3, 6, 7):
            x0, x1 = width - x1, width - x0
        if self.orientation in (3, 4, 7, 8):
            y0, y1 = height - y1, height - y0
        return x0, y0, x1, y1

    def upright_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """A map of the stored pixels, such as depth or a mask, in the upright picture."""
        pixels = pixels.T if self.orientation > 4 else pixels
        across = -1 if self.orientation in (2, 3, 6, 7) else 1
        down = -1 if self.orientation in (3, 4, 7, 8) else 1
        return pixels[::down, ::across]

    def drawn_on_stored(self, width: Any, height: Any) -> bool:
        """Whether labels that state this picture size were drawn without regard to the EXIF orientation."""
        stated = round(float(width or 0)), round(float(height or 0))
        if 0 in stated or stated == self.size:
            return False
        if stated != self.stored_size:
            sizes = "{} x {} picture, but the photo is {} x {}".format(*stated, *self.size)
            raise InputError(f"its labels are for a {sizes}")
        return True

    def turn(self, instances: Iterable[Instance]) -> None:
        """Move boxes that were drawn on the stored pixels to the upright picture."""
        for instance in instances:
            instance.box_xyxy = self.upright_box(instance.box_xyxy)
