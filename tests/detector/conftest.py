import functools
import json
from dataclasses import asdict, replace

import pycocotools.mask
import pytest
import trimesh

from rgbd_data.camera import Camera
from rgbd_data.dataset.writer import DatasetWriter, picture_path, write_picture
from rgbd_data.images import encode_depth, encode_jpeg, quantise_relative
from rgbd_data.synth import generate

COLOURS = {"red": (220, 40, 40), "green": (40, 200, 60), "blue": (50, 60, 230)}
TABLE_MM, TOP_MM = 800, 760


@pytest.fixture(scope="session")
def generate_pucks(tmp_path_factory):
    """Run `synth` on coloured pucks, two to a picture, seen from above. Tests must leave the set as it is."""

    @functools.cache
    def run(classes, size=(96, 64), n=30):
        folder = tmp_path_factory.mktemp("pucks")
        (folder / "cad").mkdir()
        for name in classes:
            puck = trimesh.creation.cylinder(55, 40, sections=24)
            puck.visual.vertex_colors = (*COLOURS[name], 255)
            puck.export(folder / "cad" / f"{name}.ply")
        (folder / "cad/parts.toml").write_text('["*"]\nup = "z"')
        (folder / "camera.json").write_text(json.dumps(asdict(Camera.from_field_of_view(30, *size))))
        view = {"camera": folder / "camera.json", "distance": "750:850", "elevation": "80:90"}
        scene = {"objects": 2, "placement": "surface", "x": "0.15:0.85", "y": "0.2:0.8"}
        return generate(folder / "cad", n, folder / "set", workers=1, device="cpu", **view, **scene).dataset

    return run


@pytest.fixture(scope="session")
def toy_set(generate_pucks):
    return generate_pucks(("green", "red"), n=160)


def copied(samples, classes, splits, root, change):
    """A new set of what `change` makes of each sample and its two pictures."""
    with DatasetWriter(root, classes, {}) as writer:
        names = [name for name, count in splits.items() for _ in range(count)]
        for index, (old, split) in enumerate(zip(samples[: len(names)], names, strict=True)):
            sample, rgb, depth = change(old, old.rgb(), old.depth())
            sample = replace(
                sample, id=index + 1, split=split, rgb_path=picture_path(root, "rgb", index, ".jpg")
            )
            write_picture(sample.rgb_path, encode_jpeg(rgb))
            sample.depth_path = None if depth is None else picture_path(root, "depth", index, ".png")
            if sample.depth_path:
                write_picture(sample.depth_path, encode_depth(depth))
            writer.add([sample])
        return writer.finish(list(splits))


@pytest.fixture(scope="session")
def make_set(generate_pucks, tmp_path_factory):
    """Generated pictures, so many in each split. With another `kind` of depth, they stand in for photos."""

    def make(splits, classes=("green", "red"), kind="metric", root=None, size=(96, 64)):
        def change(sample, rgb, depth):
            if kind == "metric":
                return sample, rgb, depth
            photo = replace(
                sample, depth_kind=kind, camera=None, generated=False, exact_depth=False, exhaustive=False
            )
            return photo, rgb, kind and quantise_relative(1 / depth)

        samples = generate_pucks(tuple(sorted(classes)), size).samples("train")
        return copied(samples, classes, splits, root or tmp_path_factory.mktemp("set"), change)

    return make


@pytest.fixture(scope="session")
def flat_set(toy_set, tmp_path_factory):
    """The toy set repainted from its masks, so that a crop's pixels show where its boxes must be."""

    def repaint(sample, rgb, depth):
        rgb[:], depth[:] = 110, TABLE_MM
        for instance in sample.instances:
            inside = pycocotools.mask.decode(instance.mask) > 0
            rgb[inside], depth[inside] = COLOURS[instance.label], TOP_MM
        return sample, rgb, depth

    splits, root = {"train": 96, "val": 2}, tmp_path_factory.mktemp("flat")
    return copied(toy_set.samples("train"), ("red", "green"), splits, root, repaint)


@pytest.fixture(scope="session")
def tiny():
    """Options for a small model that needs no download."""
    return "--model", "test_resnet", "--no-pretrained", "--batch", 8, "--device", "cpu"


@pytest.fixture(scope="session")
def weights(cli, toy_set, tiny, tmp_path_factory):
    """A checkpoint that has learnt the toy set."""
    out = tmp_path_factory.mktemp("run")
    result = cli("train-detector", "--data", toy_set.root, "--out", out, "--steps", 400, *tiny)
    assert result.exit_code == 0, result.output
    return out / "best.safetensors"
