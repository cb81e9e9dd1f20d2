import numpy as np
import pytest
import trimesh

from rgbd_data.formats import format_module
from rgbd_data.formats.source import Source
from rgbd_data.images import encode_depth
from rgbd_data.sample import Instance, Pose, Sample
from rgbd_data.writer import DatasetWriter, picture_path, write_picture


@pytest.fixture(scope="session")
def read_source():
    """A source's samples, its declared classes, and the causes of what was skipped."""

    def read(format, path, images=None):
        source = Source(path, images)
        contents = format_module(format).read(source)
        return list(contents.samples), contents.classes, [skipped.cause for skipped in source.skipped]

    return read


@pytest.fixture(scope="session")
def save_set(save_photo):
    """Save a dataset. A picture is a dict of `Sample` fields, with `boxes` as (label, x0, y0, x1, y1).

    Each box gets a pose of its class's mesh: a 40 x 20 x `mesh_mm` block, with its middle at (100, 0, 0).
    """

    def save(root, pictures, classes=("nut", "pipe"), mesh_mm=10):
        samples = []
        for index, fields in enumerate(map(dict, pictures)):
            width, height = size = fields.pop("size", (64, 48))
            photo = save_photo(root.with_name("photo.jpg"), fields.pop("seed", index), size).read_bytes()
            depth = fields.pop("depth", np.linspace(400, 2000, width * height).reshape(height, width))
            instances = [Instance(label, tuple(box)) for label, *box in fields.pop("boxes", [])]
            for instance in instances:
                model = f"{classes.index(instance.label)}/a.stl"
                instance.pose = Pose(model, 1.0, np.eye(3).ravel().tolist(), [-100, 0, 500])
            K = [100, 0, (width - 1) / 2, 0, 100, (height - 1) / 2, 0, 0, 1]
            fields = {"id": index + 1, "instances": instances, "K": K} | fields
            sample = Sample(picture_path(root, "rgb", index, ".jpg"), *size, **fields)
            if depth is not None:
                sample.depth_path = picture_path(root, "depth", index, ".png")
                sample.depth_kind = sample.depth_kind or "metric"
            samples.append((sample, photo, depth))
        with DatasetWriter(root, list(classes), {}) as writer:
            for sample, photo, depth in samples:
                write_picture(sample.rgb_path, photo)
                if depth is not None:
                    write_picture(sample.depth_path, encode_depth(depth.astype(np.uint16)))
            block = trimesh.creation.box((40, 20, mesh_mm)).apply_translation((100, 0, 0))
            for number in range(len(classes)):
                write_picture(root / f"models/{number}/a.stl.ply", block.export(file_type="ply"))
            writer.add(sample for sample, _, _ in samples)
            return writer.finish()

    return save


@pytest.fixture(scope="session")
def all_samples():
    """A dataset's samples of all splits, in the order of their ids."""
    return lambda dataset: sorted(
        (sample for split in dataset.splits for sample in dataset.samples(split)), key=lambda one: one.id
    )
