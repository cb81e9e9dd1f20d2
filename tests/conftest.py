import json
import os
from pathlib import Path

import numpy as np
import pytest
import trimesh
from click.testing import CliRunner
from hypothesis import settings
from PIL import Image

from rgbd_data.camera import Camera
from rgbd_data.cli.main import main
from rgbd_data.dataset.writer import DatasetWriter, picture_path, write_picture
from rgbd_data.images import encode_depth
from rgbd_data.sample import Instance, Pose, Sample
from rgbd_data.synth.cad import load_parts

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RGBD_DATA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def samples():
    """The folder of real sample files, which are not part of the project."""
    if "RGBD_DATA_SAMPLES" not in os.environ:
        pytest.skip("RGBD_DATA_SAMPLES does not name a folder of real sample files")
    return Path(os.environ["RGBD_DATA_SAMPLES"])


@pytest.fixture(scope="session")
def cli():
    """Run `rgbd-data` in this process. A traceback fails the test."""
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture(scope="session")
def save_depth_model(tmp_path_factory):
    """Save a depth network with seeded random weights, and its processor, in a new folder."""

    def save(config, processor):
        import torch
        from transformers import AutoModelForDepthEstimation

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            network = AutoModelForDepthEstimation.from_config(config)
            for layer in network.modules():
                if isinstance(layer, torch.nn.Conv2d):  # the stock scale shrinks the output to nothing
                    torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
                    if layer.out_channels == 1:  # or the last ReLU might zero it all
                        layer.weight.data.abs_()
        folder = tmp_path_factory.mktemp("depth-model")
        network.save_pretrained(folder)
        processor.save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def tiny_depth_model(save_depth_model):
    """A folder with the DPT-hybrid architecture, shrunk. Its depth varies within and between pictures."""
    from transformers import BitConfig, DPTConfig, DPTImageProcessor

    backbone = BitConfig(
        embedding_size=16,
        hidden_sizes=[32, 32, 64],
        depths=[1, 1, 2],
        num_groups=4,
        layer_type="bottleneck",
        global_padding="same",
        embedding_dynamic_padding=True,
        out_features=["stage1", "stage2", "stage3"],
    )
    config = DPTConfig(
        is_hybrid=True,
        backbone_config=backbone,
        backbone_featmap_shape=[1, 64, 6, 6],
        image_size=96,
        hidden_size=32,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=64,
        backbone_out_indices=[0, 1, 2, 3],
        reassemble_factors=[1, 1, 1, 0.5],
        neck_hidden_sizes=[32, 32, 32, 32],
        fusion_hidden_size=32,
    )
    return save_depth_model(config, DPTImageProcessor(size={"height": 96, "width": 96}, resample=2))


@pytest.fixture(scope="session")
def save_photo():
    """Save a smooth random picture, stored so that its EXIF `orientation` turns it upright."""
    undo = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # Image.Transpose for each orientation

    def save(path, seed=0, size=(64, 48), orientation=1):
        coarse = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
        picture = Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)
        exif = Image.Exif()
        if orientation != 1:
            picture, exif[0x0112] = picture.transpose(undo[orientation]), orientation
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, exif=exif, quality=95)
        return path

    return save


@pytest.fixture(scope="session")
def save_labelme():
    """Save a labelme file of rectangles, given as (label, x0, y0, x1, y1), for the JPEG of the same stem."""

    def save(path, *boxes, **fields):
        shapes = [
            {"label": label, "points": [box[:2], box[2:]], "shape_type": "rectangle"} for label, *box in boxes
        ]
        document = {"version": "5.2.0", "shapes": shapes, "imagePath": f"{path.stem}.jpg", **fields}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
        return path

    return save


@pytest.fixture
def depth_calls(monkeypatch):
    """Lists each photo whose depth is estimated. Setting `stop_after` interrupts the run after so many.

    The stage takes one photo at a time, so that none is under way when it stops.
    """
    from rgbd_data.depth import DepthEstimator

    class Calls(list):
        stop_after = None

    calls, estimate = Calls(), DepthEstimator.__call__

    def counted(self, rgbs):
        photos = [rgb.tobytes() for rgb in rgbs if rgb.any()]  # a black picture warms the model up
        if photos and calls.stop_after is not None and len(calls) >= calls.stop_after:
            calls.stop_after = None
            raise KeyboardInterrupt
        calls.extend(photos)
        return estimate(self, rgbs)

    monkeypatch.setattr(DepthEstimator, "__call__", counted)
    monkeypatch.setattr(
        "rgbd_data.runtime.threads.in_order", lambda futures, ahead: (f.result() for f in futures)
    )
    return calls


@pytest.fixture(scope="session")
def folder_bytes():
    """Every file under a folder, by its relative path."""
    return lambda root: {
        path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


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
            camera = Camera(100, 100, (width - 1) / 2, (height - 1) / 2, *size)
            fields = {"id": index + 1, "instances": instances, "camera": camera} | fields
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


@pytest.fixture
def block():
    """40 x 20 x 10, far from the origin."""
    return trimesh.creation.box((40, 20, 10)).apply_translation((500, -300, 70))


@pytest.fixture
def load(tmp_path):
    """Save a mesh, a scene or text under `name`, and load it as a part."""

    def save_and_load(content, name="part.ply", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            content.export(path)
        (part,) = load_parts(path, **options)
        return part

    return save_and_load


@pytest.fixture
def quarters():
    """A picture: red and green above, blue and yellow below."""
    colours = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
    return Image.fromarray(colours.repeat(24, 0).repeat(30, 1))


@pytest.fixture(scope="session")
def colour_at():
    """What a part shows nearest to a point, given in mm in the file's frame."""

    def look(part, point, level=0):
        mesh = part.levels[level]
        triangles = mesh.vertices[mesh.faces] + part.centre_mm
        nearest = trimesh.triangles.closest_point(triangles, np.tile(point, (len(triangles), 1)))
        face = np.linalg.norm(nearest - point, axis=1).argmin()
        weights = trimesh.triangles.points_to_barycentric(triangles[[face]], nearest[[face]])[0]
        colour = weights @ mesh.colours[mesh.faces[face]]
        if part.texture is not None:
            column, row = (weights @ mesh.uv[mesh.faces[face]] % 1 * part.texture.shape[1::-1]).astype(int)
            colour = colour * part.texture[row, column] / 255
        return tuple(np.rint(colour).astype(int).tolist())

    return look


@pytest.fixture(scope="session")
def models():
    return Path(__file__).parents[1] / "models"


@pytest.fixture(scope="session")
def released_weights():
    """A small detector of red pucks and green blocks."""
    return Path(__file__).parent / "released/0.1.0/detector.safetensors"
