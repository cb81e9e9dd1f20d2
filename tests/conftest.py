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
