"""Masks, boxes and poses, read from a rendered frame."""

import numba
import numpy as np
import pycocotools.mask

from rgbd_data.sample import Instance, Pose, Rle
from rgbd_data.synth.composing import Composition
from rgbd_data.synth.scene import Frame


def read_labels(frame: Frame, composition: Composition) -> list[Instance]:
    """An instance for each labelled part that shows."""
    instances, parts = [], composition.parts
    bounds = _silhouette_bounds(frame.silhouettes, len(parts))
    for body, part in enumerate(parts):
        box = tuple(bounds[body].tolist())
        if box[0] >= box[2]:
            continue
        seen, whole, visible_box = _run_lengths(frame.owner, frame.silhouettes[body // 32], body, box)
        if len(seen) == 1:
            continue
        rotation = composition.movable["rotation"][body].round(
            12
        )  # a CAD origin may lie kilometres from the part
        t = composition.movable["position"][body] - rotation @ part.centre_mm
        instance = Instance(
            label=part.label,
            box_xyxy=visible_box,
            mask=_compress(seen, frame.owner.shape),
            amodal_box_xyxy=box,
            amodal_mask=_compress(whole, frame.owner.shape),
            visible_fraction=round(int(seen[1::2].sum()) / int(whole[1::2].sum()), 6),
            pose=Pose(part.model, part.to_mm, rotation.ravel().tolist(), t.round(5).tolist()),
        )
        instances.append(instance)
    return instances


def _compress(counts: np.ndarray, size: tuple[int, ...]) -> Rle:
    rle = pycocotools.mask.frPyObjects({"size": list(size), "counts": counts.tolist()}, *size)
    return {"size": list(size), "counts": rle["counts"].decode()}


@numba.njit(cache=True, nogil=True)
def _silhouette_bounds(silhouettes: np.ndarray, count: int) -> np.ndarray:
    words, height, width = silhouettes.shape
    in_row, in_column = np.zeros((words, height), np.uint32), np.zeros((words, width), np.uint32)
    for word in range(words):
        columns = in_column[word]
        for y in range(height):
            row, bits = silhouettes[word, y], np.uint32(0)
            for x in range(width):
                bits |= row[x]
                columns[x] |= row[x]
            in_row[word, y] = bits
    bounds = np.zeros((count, 4), np.int64)
    for body in range(count):
        for axis, lines in enumerate((in_column[body // 32], in_row[body // 32])):
            for at in range(len(lines)):
                if lines[at] >> (body % 32) & 1:
                    if bounds[body, axis + 2] == 0:
                        bounds[body, axis] = at
                    bounds[body, axis + 2] = at + 1
    return bounds


@numba.njit(cache=True, nogil=True)
def _run_lengths(
    owner: np.ndarray, silhouette: np.ndarray, body: int, box: tuple[int, int, int, int]
) -> tuple[np.ndarray, np.ndarray, tuple[int, int, int, int]]:
    """COCO's column-major run lengths of the visible and the whole silhouette, and the visible box."""
    height, width = owner.shape
    x0, y0, x1, y1 = box
    flips = np.empty((2, (x1 - x0) * (y1 - y0 + 1) + 2), np.int64)
    flips[:, 0] = 0
    counts = [1, 1]
    left, top, right, bottom = width, height, 0, 0
    for x in range(x0, x1):
        was = 0
        for y in range(y0, y1 + 1):
            now = int(owner[y, x] == body) | (silhouette[y, x] >> (body % 32) & 1) << 1 if y < y1 else 0
            if now == was:
                continue
            for mask in range(2):
                if (now ^ was) >> mask & 1:
                    if counts[mask] > 1 and flips[mask, counts[mask] - 1] == x * height + y:
                        counts[mask] -= (
                            1  # the run goes on from the foot of one column to the head of the next
                        )
                    else:
                        flips[mask, counts[mask]] = x * height + y
                        counts[mask] += 1
            if (now ^ was) & 1:
                left, top, right, bottom = min(left, x), min(top, y), x + 1, max(bottom, y)
            was = now
    for mask in range(2):
        if flips[mask, counts[mask] - 1] < width * height:
            flips[mask, counts[mask]] = width * height
            counts[mask] += 1
    seen, whole = flips[0, : counts[0]], flips[1, : counts[1]]
    return seen[1:] - seen[:-1], whole[1:] - whole[:-1], (left, top, right, bottom)
