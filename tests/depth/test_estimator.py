import shutil
import socket

import cv2
import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from rgbd_data.depth import DepthEstimator, network
from rgbd_data.depth.estimator import MODELS, locate_model
from rgbd_data.errors import InputError
from rgbd_data.images import read_rgb
from rgbd_data.runtime.pretrained import model_digest


@pytest.fixture(scope="module")
def pictures():
    rng = np.random.default_rng(0)
    sizes = [(120, 90), (70, 110), (120, 90)]
    return [cv2.resize(rng.integers(0, 256, (5, 6, 3), np.uint8), size) for size in sizes]


@pytest.fixture(scope="module")
def depth_anything(save_depth_model):
    def save(**settings):
        backbone = transformers.Dinov2Config(
            hidden_size=32,
            num_hidden_layers=4,
            num_attention_heads=2,
            image_size=70,
            out_indices=[1, 2, 3, 4],
            reshape_hidden_states=False,
        )
        config = transformers.DepthAnythingConfig(
            backbone_config=backbone,
            reassemble_hidden_size=32,
            neck_hidden_sizes=[16, 16, 32, 32],
            fusion_hidden_size=32,
            **settings,
        )
        size = {"height": 70, "width": 70}
        processor = transformers.DPTImageProcessor(size=size, keep_aspect_ratio=True, ensure_multiple_of=14)
        return save_depth_model(config, processor)

    return save


def errors_from_pipeline(folder, pictures, to_inverse=lambda depth: depth):
    """Each pixel's distance from the result of transformers' pipeline, as a share of the depth range."""
    pipeline = transformers.pipeline("depth-estimation", str(folder), device="cpu")
    errors = []
    for rgb, depth in zip(pictures, DepthEstimator(folder)(pictures), strict=True):
        expected = to_inverse(pipeline(Image.fromarray(rgb))["predicted_depth"].numpy())
        assert depth.shape == rgb.shape[:2] and depth.dtype == np.uint16
        errors.append(abs((depth - 1) / 65534 - (expected - expected.min()) / np.ptp(expected)).ravel())
    return np.concatenate(errors)


@pytest.fixture(params=["dpt-hybrid", "depth-anything"])
def architecture(request, tiny_depth_model, depth_anything):
    return tiny_depth_model if request.param == "dpt-hybrid" else depth_anything()


def test_in_float32_it_equals_the_pipeline(architecture, pictures, monkeypatch):
    monkeypatch.setattr(network, "reduced_precision", lambda device: None)
    assert errors_from_pipeline(architecture, pictures).max() < 1e-4


def test_in_bfloat16_it_stays_within_a_hundredth_of_the_range(architecture, pictures, monkeypatch):
    monkeypatch.setattr(network, "reduced_precision", lambda device: torch.bfloat16)
    errors = errors_from_pipeline(architecture, pictures)
    assert errors.mean() < 0.005 and np.percentile(errors, 95) < 0.01


def test_a_network_is_narrowed_only_if_its_sensitive_layers_are_found(architecture, monkeypatch):
    monkeypatch.setattr(network, "reduced_precision", lambda device: torch.bfloat16)
    known, changed = (
        transformers.AutoModelForDepthEstimation.from_pretrained(architecture) for _ in range(2)
    )
    changed.head.another_output = torch.nn.Conv2d(8, 1, 1)
    assert network.FastNetwork(known, "cpu").dtype == torch.bfloat16
    assert network.FastNetwork(changed, "cpu").dtype is None
    assert {weight.dtype for weight in changed.parameters()} == {torch.float32}


def test_the_decoder_enlarges_its_features_in_16_bits_and_outside_autocast(
    architecture, pictures, monkeypatch
):
    monkeypatch.setattr(network, "reduced_precision", lambda device: torch.bfloat16)
    interpolate, calls = torch.nn.functional.interpolate, []

    def watched(features, *arguments, **options):
        calls.append((features.dtype, torch.is_autocast_enabled("cpu")))
        return interpolate(features, *arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "interpolate", watched)
    DepthEstimator(architecture)(pictures[:1])
    assert calls.count((torch.bfloat16, False)) >= 5  # four fusion layers and the head


def test_a_metric_checkpoint_is_stored_as_inverse_depth(depth_anything, pictures):
    folder = depth_anything(depth_estimation_type="metric", max_depth=20)
    assert errors_from_pipeline(folder, pictures, lambda metres: 1 / metres).mean() < 0.01


@pytest.mark.parametrize("name", MODELS)
def test_published_weights_agree_with_the_pipeline(name, samples):
    if not isinstance(huggingface_hub.try_to_load_from_cache(MODELS[name], "config.json"), str):
        pytest.skip(f"the weights are not downloaded: hf download {MODELS[name]}")
    photos = [np.array(Image.open(path)) for path in sorted((samples / "outdoor/images").iterdir())[:2]]
    assert errors_from_pipeline(locate_model(name), photos).mean() < 0.01


def test_depth_varies_within_and_between_pictures_and_repeats(tiny_depth_model, pictures):
    depths = DepthEstimator(tiny_depth_model)(pictures)
    for depth, again in zip(depths, DepthEstimator(str(tiny_depth_model))(pictures), strict=True):
        assert (depth.min(), depth.max()) == (1, 65535) and len(np.unique(depth)) > 2000
        assert np.array_equal(depth, again)
    assert abs(depths[0].astype(int) - depths[2]).mean() > 2000


def test_batches_of_mixed_shapes_keep_their_order(depth_anything, pictures):
    estimate = DepthEstimator(depth_anything())
    alone = estimate(pictures)
    estimate.batch_size = 2
    for one, batched in zip(alone, estimate(pictures), strict=True):
        assert abs(one.astype(int) - batched).mean() < 300


def test_a_hub_out_of_reach_names_the_local_route(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/config.json"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *names: url)
        with pytest.raises(InputError, match="hf download nobody/nothing --local-dir"):
            locate_model("nobody/nothing")


def test_a_mistyped_name_lists_the_models():
    with pytest.raises(InputError, match="dpt-hybrid, depth-anything-v2"):
        locate_model("dpt-hybird")


@pytest.fixture
def model_copy(tiny_depth_model, tmp_path):
    return shutil.copytree(tiny_depth_model, tmp_path / "model")


def test_weights_with_no_depth_head_are_refused_and_change_the_digest(model_copy, tiny_depth_model):
    assert model_digest(model_copy) == model_digest(tiny_depth_model)
    weights = load_file(tiny_depth_model / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "head" not in k}, model_copy / "model.safetensors")
    assert model_digest(model_copy) != model_digest(tiny_depth_model)
    with pytest.raises(InputError, match="lacks 6 of"):
        DepthEstimator(model_copy)


def test_a_hub_copy_in_the_old_layout_is_fetched_and_gives_the_same_depth(
    model_copy, tiny_depth_model, pictures, tmp_path, monkeypatch
):
    """DPT-hybrid is published with pickled weights and a feature extractor's settings."""
    torch.save(load_file(tiny_depth_model / "model.safetensors"), model_copy / "pytorch_model.bin")
    (model_copy / "model.safetensors").unlink()
    settings = '{"feature_extractor_type": "DPTFeatureExtractor", "size": 96, "resample": 2}'
    (model_copy / "preprocessor_config.json").write_text(settings)
    (snapshot := tmp_path / "snapshot").mkdir()

    def fetch(model, allow_patterns):
        for pattern in allow_patterns:
            for path in model_copy.glob(pattern):
                shutil.copy(path, snapshot)
        return snapshot

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, timeout: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", fetch)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda model, name: fetch(model, [name]))
    (fetched,), (local,) = (DepthEstimator(model)(pictures[:1]) for model in ("nobody/old", tiny_depth_model))
    assert np.array_equal(fetched, local)


def test_cut_or_absent_weights_are_refused(model_copy):
    (model_copy / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="cannot be loaded"):
        DepthEstimator(model_copy)
    (model_copy / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        locate_model(str(model_copy))


def test_code_that_comes_with_a_model_is_not_run(model_copy):
    marker = model_copy / "ran"
    (model_copy / "own.py").write_text(f"open({str(marker)!r}, 'w')")
    (model_copy / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    with pytest.raises(InputError, match="cannot be loaded"):
        DepthEstimator(model_copy)
    assert not marker.exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_depth_on_a_gpu_is_near_that_of_the_cpu(tiny_depth_model, save_photo, tmp_path):
    photos = [read_rgb(save_photo(tmp_path / f"{seed}.jpg", seed)) for seed in range(3)]
    there, here = (
        np.array(DepthEstimator(tiny_depth_model, device)(photos), int) for device in ("cuda", "cpu")
    )
    assert np.abs(there - here).mean() < 0.01 * 65535
