import json
import re

import numpy as np
import pycocotools.mask
import pytest

from rgbd_data.dataset.writer import DatasetWriter, picture_path, write_picture
from rgbd_data.images import encode_depth, encode_jpeg
from rgbd_data.sample import Instance, Sample

WIDTH, HEIGHT = 100, 60


@pytest.fixture(scope="session")
def block():
    """A square object."""

    def make(label, x=10, y=20, side=20, **fields):
        mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
        mask[y : y + side, x : x + side] = 1
        rle = pycocotools.mask.encode(mask)
        rle["counts"] = rle["counts"].decode()
        return Instance(label, (x, y, x + side, y + side), mask=rle, **fields)

    return make


@pytest.fixture(scope="session")
def write_set(tmp_path_factory):
    """A set with a picture for each list of objects, which stand before a wall. The last `val` are in val."""

    def write(pictures, val=0, distance_mm=800, name="set"):
        root, rng = tmp_path_factory.mktemp("report") / name, np.random.default_rng(0)
        classes = list(dict.fromkeys(one.label for instances in pictures for one in instances))
        with DatasetWriter(root, classes, {}) as writer:
            for index, instances in enumerate(pictures):
                rgb = (
                    rng.integers(0, 200, (HEIGHT // 10, WIDTH // 10, 3), np.uint8).repeat(10, 0).repeat(10, 1)
                )
                depth = np.full((HEIGHT, WIDTH), distance_mm + 200, np.uint16)
                for x0, y0, x1, y1 in (one.box_xyxy for one in instances):
                    rgb[y0:y1, x0:x1], depth[y0:y1, x0:x1] = 255, distance_mm
                split = "val" if index >= len(pictures) - val else "train"
                paths = picture_path(root, "rgb", index, ".jpg"), picture_path(root, "depth", index, ".png")
                write_picture(paths[0], encode_jpeg(rgb))
                write_picture(paths[1], encode_depth(depth))
                writer.add([Sample(paths[0], WIDTH, HEIGHT, instances, index + 1, split, paths[1], "metric")])
            return writer.finish().root

    return write


@pytest.fixture(scope="session")
def content():
    """The data inside a page."""
    return lambda path: json.loads(re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1])
