"""Drawing: boxes, outlines and axes on colour, depth in false colour, contact sheets and figures."""

import colorsys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from rgbd_data.images import encode_jpeg
from rgbd_data.masks import decode_mask, mask_box
from rgbd_data.runtime.files import replacing
from rgbd_data.sample import Box, DepthKind, Rle, Sample

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_boxes(rgb: np.ndarray, boxes: Iterable[tuple[Box, str, int]]) -> np.ndarray:
    """A copy of `rgb` with each (box, caption, class index) drawn in its class's colour."""
    picture = Image.fromarray(rgb)
    pen = ImageDraw.Draw(picture)
    for (x0, y0, x1, y1), caption, class_index in boxes:
        colour = _class_colour(class_index)
        pen.rectangle((x0 - 1, y0 - 1, x1, y1), outline=colour)
        corner = (x0, max(y0 - 13, -2))
        pen.rectangle(pen.textbbox(corner, caption), fill=colour)
        pen.text(corner, caption, fill="black")
    return np.array(picture)


def draw_outlines(rgb: np.ndarray, masks: Iterable[tuple[Rle, int]]) -> np.ndarray:
    """`rgb`, on which each (mask, class index) is now outlined."""
    for mask, class_index in masks:
        x0, y0, x1, y1 = map(int, mask_box(mask))
        inside = np.ascontiguousarray(decode_mask(mask)[y0:y1, x0:x1], np.uint8)
        contours, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x0, y0))
        cv2.drawContours(rgb, contours, -1, _class_colour(class_index), 1, cv2.LINE_AA)
    return rgb


def draw_axes(rgb: np.ndarray, axes: Iterable[np.ndarray]) -> np.ndarray:
    """`rgb`, now with x in red, y in green and z in blue. An item is an origin and three ends."""
    for pixels in axes:
        origin, *ends = np.rint(pixels.clip(-1e6, 1e6)).astype(int).tolist()
        for end, colour in zip(ends, ((255, 40, 40), (30, 220, 30), (50, 90, 255)), strict=True):
            cv2.line(rgb, origin, end, colour, 2, cv2.LINE_AA)
    return rgb


def _class_colour(class_index: int) -> tuple[int, ...]:
    return tuple(round(255 * c) for c in colorsys.hsv_to_rgb(class_index * 0.618 % 1, 0.7, 1))


def colour_depth(depth: np.ndarray, kind: DepthKind | None) -> np.ndarray:
    """Depth as RGB: red is near, blue is far, black is no reading."""
    valid = depth > 0
    inverse_depth = (
        depth.astype(np.float32) if kind == "relative" else 1 / np.maximum(depth, 1, dtype=np.float32)
    )
    low, high = np.percentile(inverse_depth[valid], (1, 99.9)) if valid.any() else (0, 1)
    level = np.clip((inverse_depth - low) / max(high - low, 1e-12), 0, 1) * 230 + 15
    return cv2.applyColorMap(level.astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1] * valid[..., None]


def write_contact_sheet(
    samples: Sequence[Sample], classes: Sequence[str], path: Path, columns: int = 3, tile: int = 320
) -> None:
    """A JPEG of `columns` pairs a row: each sample's colour with its boxes, and its depth."""
    tile_height = min(tile, max(round(tile * sample.height / sample.width) for sample in samples) or 1)
    rows = -(-len(samples) // columns)
    sheet = Image.new("RGB", (2 * tile * min(columns, len(samples)), tile_height * rows))
    for place, sample in enumerate(samples):
        left, top = place % columns * 2 * tile, place // columns * tile_height
        small = ImageOps.contain(Image.fromarray(sample.rgb()), (tile, tile_height))
        scale = small.width / sample.width
        boxes = []
        for instance in sample.instances:
            x0, y0, x1, y1 = (value * scale for value in instance.box_xyxy)
            caption = instance.label + " (crowd)" * instance.crowd
            boxes.append(((x0, y0, x1, y1), caption, classes.index(instance.label)))
        sheet.paste(Image.fromarray(draw_boxes(np.array(small), boxes)), (left, top))
        if (depth := sample.depth()) is not None:
            coloured = Image.fromarray(colour_depth(depth, sample.depth_kind))
            sheet.paste(coloured.resize(small.size), (left + tile, top))
    with replacing(path) as file:
        file.write(encode_jpeg(np.array(sheet)))


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower() or "png", dpi=110)
