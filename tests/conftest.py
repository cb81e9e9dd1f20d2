import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from rgbd_data.cli.main import main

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
    import numpy as np
    from PIL import Image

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
    monkeypatch.setattr("rgbd_data.threads.in_order", lambda futures, ahead: (f.result() for f in futures))
    return calls


@pytest.fixture(scope="session")
def folder_bytes():
    """Every file under a folder, by its relative path."""
    return lambda root: {
        path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }
