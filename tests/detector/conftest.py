import cv2
import numpy as np
import pycocotools.mask
import pytest

from rgbd_data.camera import Camera
from rgbd_data.dataset.writer import DatasetWriter, picture_path, write_picture
from rgbd_data.images import encode_depth, encode_jpeg, quantise_relative
from rgbd_data.sample import Instance, Sample

COLOURS = {"red": (220, 40, 40), "green": (40, 200, 60), "blue": (50, 60, 230)}
TABLE_MM, TOP_MM = 800, 760


def toy_scene(rng, classes, width, height):
    """Coloured discs that stand on a grey table, one in each half of the picture."""
    rgb = rng.integers(90, 130, (height, width, 1), np.uint8).repeat(3, 2)
    depth = np.full((height, width), TABLE_MM, np.uint16)
    instances = []
    for half in range(2):
        label, radius = classes[rng.integers(len(classes))], int(rng.integers(9, 16))
        x = int(rng.integers(radius, width // 2 - radius)) + half * width // 2
        y = int(rng.integers(radius, height - radius))
        mask = cv2.circle(np.zeros((height, width), np.uint8), (x, y), radius, 1, cv2.FILLED)
        rgb[mask > 0], depth[mask > 0] = COLOURS[label], TOP_MM
        rle = pycocotools.mask.encode(np.asfortranarray(mask))
        rle["counts"] = rle["counts"].decode()
        instances.append(Instance(label, (x - radius, y - radius, x + radius + 1, y + radius + 1), mask=rle))
    return rgb, depth, instances


@pytest.fixture(scope="session")
def make_set(tmp_path_factory):
    """Write a toy dataset with this many pictures in each split."""

    def make(splits, classes=("red", "green"), kind="metric", root=None, size=(96, 64)):
        root, rng = root or tmp_path_factory.mktemp("set"), np.random.default_rng(len(classes))
        camera = Camera.from_field_of_view(30, *size) if kind == "metric" else None
        recipe = {"settings": {"sensor": "none"}} if kind == "metric" else {}
        with DatasetWriter(root, classes, recipe) as writer:
            for index, split in enumerate(name for name, count in splits.items() for _ in range(count)):
                rgb, depth, instances = toy_scene(rng, classes, *size)
                sample = Sample(
                    picture_path(root, "rgb", index, ".jpg"),
                    *size,
                    instances,
                    index + 1,
                    split,
                    camera=camera,
                )
                write_picture(sample.rgb_path, encode_jpeg(rgb))
                if kind:
                    sample.depth_path, sample.depth_kind = picture_path(root, "depth", index, ".png"), kind
                    stored = depth if kind == "metric" else quantise_relative(1 / depth)
                    write_picture(sample.depth_path, encode_depth(stored))
                writer.add([sample])
            return writer.finish(list(splits))

    return make


@pytest.fixture(scope="session")
def toy_set(make_set):
    return make_set({"train": 96, "val": 16})


@pytest.fixture(scope="session")
def tiny():
    """Options for a small model that needs no download."""
    return "--model", "test_resnet", "--no-pretrained", "--batch", 8, "--device", "cpu"


@pytest.fixture(scope="session")
def weights(cli, toy_set, tiny, tmp_path_factory):
    """A checkpoint that has learnt the toy set."""
    out = tmp_path_factory.mktemp("run")
    result = cli("train-detector", "--data", toy_set.root, "--out", out, "--epochs", 20, *tiny)
    assert result.exit_code == 0, result.output
    return out / "best.safetensors"
