import math

import numpy as np
import pytest
import safetensors.torch
import torch

from rgbd_data.errors import InputError
from rgbd_data.synth.assets.build import build_assets
from rgbd_data.synth.cad import load_parts
from rgbd_data.synth.job import prepare_job
from rgbd_data.synth.pipeline import background_sources
from rgbd_data.synth.settings import Settings
from rgbd_data.synth.stgan.compositor import Compositor
from rgbd_data.synth.stgan.crops import take_crops
from rgbd_data.synth.stgan.examples import ExamplePool, SceneStream
from rgbd_data.synth.stgan.generator import predict_warp
from rgbd_data.synth.stgan.networks import Critic, WarpGenerator
from rgbd_data.synth.stgan.scoring import score
from rgbd_data.synth.stgan.training import critic_loss, pretrain, train_adversarially
from rgbd_data.synth.stgan.warp import homography, motion, translation, warp
from rgbd_data.synth.stgan.weights import SHIPPED_WEIGHTS, read_description, read_weights, write_weights


@pytest.fixture(scope="module")
def scenes(blocks):
    job = prepare_job(load_parts(blocks), Settings.of(), "cpu")
    library, pieces = build_assets(job.parts)
    return lambda: SceneStream(
        job.camera, pieces, background_sources(job, library)["val"], "never trained on"
    )


def shipped_generator():
    generator = WarpGenerator(2)
    generator.load_state_dict(safetensors.torch.load_file(SHIPPED_WEIGHTS))
    return generator


def test_the_generator_gives_the_same_warps_on_arrays_as_on_tensors(scenes):
    stream, stages = scenes(), Compositor.load(SHIPPED_WEIGHTS).stages
    for scene in (stream.draw() for _ in range(5)):
        crops = take_crops(scene.projections, scene.background)
        on_arrays, _ = predict_warp(stages, *crops)
        on_tensors, _ = shipped_generator()(*map(torch.from_numpy, crops))
        assert on_arrays.dtype == np.float32 and np.abs(on_arrays).max() > 0.01
        assert on_arrays == pytest.approx(on_tensors.detach().numpy(), abs=1e-4)


def test_warps_are_the_exponentials_of_sl3():
    p = torch.arange(1, 9.0) / 50
    p1, p2, p3, p4, p5, p6, p7, p8 = p
    A = torch.tensor([[p3, p2, p1], [p6, -p3 - p7, p5], [p4, p8, p7]])
    series = sum(torch.linalg.matrix_power(A, k) / math.factorial(k) for k in range(12))
    assert torch.allclose(homography(p[None])[0], series, atol=1e-6)
    assert torch.det(series) == pytest.approx(1)


def test_motion_is_what_the_warp_does_to_a_picture():
    bar = torch.zeros(1, 1, 65, 65)
    bar[..., 31:34, 22:43] = 1
    c, s = math.cos(0.5) / 1.5, math.sin(0.5) / 1.5
    to_source = torch.tensor([[c, s, 0], [-s, c, 0], [0, 0, 1]]) @ translation(torch.tensor([[-0.25, 0.125]]))
    rows, columns = np.nonzero(warp(bar, to_source, 65)[0, 0].numpy() > 0.5)
    centre, angle, growth = motion(to_source)
    assert centre[0].tolist() == pytest.approx([columns.mean() / 32 - 1, rows.mean() / 32 - 1], abs=0.01)
    assert float(angle) == pytest.approx(math.atan(np.polyfit(columns, rows, 1)[0]), abs=0.03)
    assert float(growth) == pytest.approx(math.sqrt(len(rows) / 63), abs=0.06)


def test_the_critic_loss_is_wasserstein_with_a_gradient_penalty():
    real, fake = torch.ones(4, 1, 2, 2), torch.zeros(4, 1, 2, 2)
    loss = critic_loss(lambda x: 1.5 * x.sum((1, 2, 3)), real, fake)  # its slope is 3 everywhere
    assert loss.item() == pytest.approx(0 - 6 + 10 * (3 - 1) ** 2)


@pytest.mark.slow
def test_pretraining_learns_to_right_a_part(scenes):
    torch.manual_seed(0)
    generator = WarpGenerator(1)
    pretrain(generator, 0, ExamplePool(scenes(), 0), 400)
    compositor = generator.compositor()
    assert score(compositor, scenes(), 60).tilt_degrees < 0.8 * score(None, scenes(), 60).tilt_degrees


@pytest.mark.slow
def test_adversarial_training_changes_only_its_own_stage(scenes):
    generator = shipped_generator()
    before = {name: weight.clone() for name, weight in generator.state_dict().items()}
    train_adversarially(generator, 1, Critic(), ExamplePool(scenes(), 0), 3)
    changed = {name for name, weight in generator.state_dict().items() if not weight.equal(before[name])}
    assert changed == {name for name in before if name.startswith("stages.1.")}


@pytest.mark.slow
def test_the_shipped_weights_cut_both_faults_by_a_third_on_unseen_parts(scenes):
    before, after = score(None, scenes(), 400), score(Compositor.load(SHIPPED_WEIGHTS), scenes(), 400)
    assert after.missed < before.missed * 2 / 3
    assert after.tilt_degrees < before.tilt_degrees * 2 / 3
    assert SHIPPED_WEIGHTS.stat().st_size < 4e6
    assert read_description(SHIPPED_WEIGHTS)["command"].startswith("rgbd-data train-compositor")


@pytest.mark.slow
def test_trained_weights_steer_the_generator_and_are_never_overwritten(cli, generator, blocks, tmp_path):
    out = tmp_path / "mine.safetensors"
    words = ["train-compositor", "--cad", blocks, "--out", out, "--steps", 3, "--adversarial-steps", 2]
    assert "adversarial" in cli(*words, "--test-scenes", 5).stdout
    assert "exists already" in cli(*words).stderr
    mine, shipped = (generator(blocks, compositor=path).compose(range(1))[0] for path in (out, None))
    assert not np.allclose(mine.movable[0]["position"], shipped.movable[0]["position"], atol=0.5)


def test_other_files_are_refused_as_weights(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED_WEIGHTS.read_bytes()[:5000])
    safetensors.torch.save_file({"weight": torch.zeros(1)}, tmp_path / "other")
    stage = read_weights(SHIPPED_WEIGHTS)[0]
    write_weights(tmp_path / "narrow", [stage | {"update.bias": np.zeros(7, np.float32)}], {})
    write_weights(tmp_path / "nan", [stage | {"update.bias": np.full(8, np.nan, np.float32)}], {})
    causes = {"cut": "not a whole", "other": "does not describe", "gone": "no such file"}
    for name, cause in (causes | {"narrow": "another network", "nan": "not numbers"}).items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            Compositor.load(tmp_path / name)
