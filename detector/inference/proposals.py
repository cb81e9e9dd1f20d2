"""What the network proposes, before any check against the geometry."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from rgbd_data.masks import encode_window
from rgbd_data.sample import Rle

Window = tuple[slice, slice]


class Proposal(NamedTuple):
    box_xyxy: np.ndarray  # inside the frame
    score: float = 1.0
    class_index: int = 0
    class_scores: np.ndarray = np.ones(1)
    mask: np.ndarray | None = None  # float32 from 0 to 1: a grid over the box

    @property
    def window(self) -> Window:
        """The pixels that the box touches."""
        x0, y0, x1, y1 = np.round(self.box_xyxy, 2).tolist()
        return np.s_[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]

    def encoded_mask(self, shape: tuple[int, ...]) -> Rle | None:
        """Its mask in a frame of this height and width."""
        if self.mask is None:
            return None
        return encode_window(self.likelihood(self.window) > 0.5, self.window, shape)

    def likelihood(self, window: Window) -> np.ndarray:
        """How likely each pixel of a window is to show the object."""
        v, u = np.mgrid[window].astype(np.float32)
        return self.likelihood_at(u, v) if u.size else u

    def likelihood_at(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """The same at float32 places in the frame. With no mask, it is 1 all over the box."""
        x0, y0, x1, y1 = self.box_xyxy.tolist()
        across, down = (u + (0.5 - x0)) * (1 / (x1 - x0)), (v + (0.5 - y0)) * (1 / (y1 - y0))
        inside = ((np.minimum(across, down) >= 0) & (np.maximum(across, down) <= 1)).astype(np.float32)
        if self.mask is None:
            return inside
        places = across * len(self.mask) - 0.5, down * len(self.mask) - 0.5
        return inside * cv2.remap(self.mask, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
