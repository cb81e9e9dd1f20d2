import importlib.util
import math
import os
import subprocess
import sys
from random import Random
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.geometry.mesh import Mesh
from rgbd_data.synth import devices
from rgbd_data.synth.assets.build import build_assets
from rgbd_data.synth.assets.library import build_library
from rgbd_data.synth.assets.lights import random_lights
from rgbd_data.synth.render import choice, colour
from rgbd_data.synth.render.cpu import CpuRenderer
from rgbd_data.synth.scene import BODY, Backdrop, Body, Material, Scene

CAMERA = Camera.from_field_of_view(90, 64, 64)
FACING = np.array((0.0, 0.0, -1.0))
needs_numba_cuda = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="no numba-cuda")


def draw(*quads, texture=None, backdrop=None, **lights):
    """Squares, each as (position, side, rotation), in a room of even white light unless told otherwise."""
    corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)], np.float32) / 2
    faces, white = np.array([(0, 2, 1), (0, 3, 2)], np.int32), np.full((4, 3), 255, np.uint8)
    mesh = Mesh(corners, np.tile(FACING, (4, 1)), white, corners[:, :2] + 0.5, faces, 0, False)
    library = build_library([[mesh]], [white[None, :1] if texture is None else texture])
    material = Material(np.eye(3), texture=0, repeats=0, shift=0, shininess=1, specular=0, metal=0)
    bodies = np.array([Body(0, R, (side,) * 3, at, True, material) for at, side, R in quads], BODY)
    record = random_lights(Random(0), FACING)
    even = {
        "key_colour": 0,
        "fill_colour": 0,
        "sky_colour": 1,
        "ground_colour": 1,
        "spotlight": 0,
        "ao_strength": 0,
    }
    record = record._replace(**even | lights)
    scene = Scene(bodies, len(bodies), 0, record, np.array((0, 0, 100.0)), backdrop)
    return CpuRenderer(library, CAMERA).render(scene)


def test_a_square_covers_the_pixel_centres_inside_it():
    frame = draw(((0, 0, 100), 50, np.eye(3)))  # 16 px across
    assert cv2.boundingRect((frame.instance_id == 0).astype(np.uint8)) == (24, 24, 16, 16)
    assert (frame.instance_id == 0).sum() == 256
    assert 1 / frame.inverse_depth[frame.instance_id == 0] == pytest.approx(100)


def test_a_floor_that_passes_behind_the_camera_has_exact_depth():
    frame = draw(((0, 20, 0), 1e5, np.array([(1, 0, 0), (0, 0, 1), (0, -1, 0)])))
    assert (frame.instance_id[:32] == -1).all()
    assert frame.inverse_depth[32:] == pytest.approx(CAMERA.rays()[32:, :, 1] / 20, rel=1e-5)


def test_a_tie_goes_to_the_first_body_and_the_second_keeps_its_silhouette():
    frame = draw(*[((0, 0, 100), 50, np.eye(3))] * 2)
    assert set(frame.instance_id.flat) == {-1, 0}
    assert set(frame.silhouettes.flat) == {0, 3}


def test_a_texture_keeps_its_colours_and_its_way_up():
    colours = np.array([[(200, 30, 30), (30, 160, 30)], [(20, 20, 220), (128, 128, 128)]], np.uint8)
    frame = draw(((0, 0, 100), 200, np.eye(3)), texture=colours.repeat(8, 0).repeat(8, 1))
    assert frame.rgb[16::32, 16::32].astype(int) == pytest.approx(colours, abs=2)


def test_light_adds_up_in_linear_colour():
    frame = draw(((0, 0, 100), 200, np.eye(3)), sky_colour=0.5, ground_colour=0.5)
    assert frame.rgb[32, 32].tolist() == pytest.approx([188] * 3, abs=1)


def test_the_colour_curves_are_srgb():
    for level in range(256):
        s = level / 255
        linear = s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4
        assert abs(colour.pack_srgb((np.float32(linear),) * 3) % 256 - level) <= 1
        assert abs(colour.pack_srgb(colour.to_linear((np.float32(s),) * 3)) % 256 - level) <= 1


def test_a_body_shades_the_backdrop_away_from_the_light_and_where_it_touches():
    backdrop = Backdrop(np.full((64, 64, 3), 200, np.uint8), np.full((64, 64), 1 / 100, np.float32))
    light = {"key_direction": (-math.sqrt(0.5), 0, -math.sqrt(0.5)), "shadow_depth": 0.6}
    row = draw(((0, 0, 60), 20, np.eye(3)), backdrop=backdrop, **light).rgb[32, :, 0]
    assert row[44] < 150 < 198 < row[19]
    row = draw(((0, 0, 88), 30, np.eye(3)), backdrop=backdrop, shadow_depth=0, ao_strength=1).rgb[32, :, 0]
    assert row[39] < 190 < 198 < row[55]


def test_edges_are_smooth_in_colour_and_sharp_in_depth():
    c, s = math.cos(0.3), math.sin(0.3)
    frame = draw(((0, 0, 100), 100, np.array([(c, -s, 0), (s, c, 0), (0, 0, 1)])))
    assert len(np.unique(frame.rgb)) > 6
    assert len(np.unique(frame.inverse_depth.round(6))) == 2


@pytest.mark.parametrize("placement", ["surface", "random"])
@pytest.mark.slow
def test_masks_and_depth_agree_with_pyrender(generator, models, placement):
    pytest.importorskip("pyrender")
    source = generator(models, placement=placement, objects=5)
    library, camera = build_assets(source.job.parts)[0], source.job.camera
    try:
        reference = choice.make_renderer("pyrender", "cpu", library, camera)
    except InputError as error:
        pytest.skip(str(error))
    compared = 0
    for composition in source.compose(range(4)):
        scene = composition.scene()
        ours, theirs = CpuRenderer(library, camera).render(scene), reference.render(scene)
        for body in range(scene.labelled):
            a, b = ours.instance_id == body, theirs.instance_id == body
            assert (a & b).sum() >= 0.98 * (a | b).sum()
            z, expected = 1 / ours.inverse_depth, 1 / theirs.inverse_depth
            steps = cv2.morphologyEx(z, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
            inside = a & b & (steps < 8 * z / camera.fx)
            slope = np.hypot(*np.gradient(z)) * camera.fx / z
            assert (np.abs(z - expected) / np.hypot(1, slope))[inside].max(initial=0) <= 1
            compared += inside.sum()
        assert (
            np.corrcoef(ours.rgb[ours.instance_id >= 0].ravel(), theirs.rgb[ours.instance_id >= 0].ravel())[
                0, 1
            ]
            > 0.6
        )
    assert compared > 5000


@pytest.mark.slow
@needs_numba_cuda
def test_the_cuda_kernels_match_the_cpu_in_the_simulator():
    code = "from rgbd_data.synth.devices import *; print(agrees_with_cpu('cuda', 32, blocks=2, threads=2))"
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == "True", done.stderr


@pytest.mark.slow
@needs_numba_cuda
def test_the_cuda_kernels_compile(monkeypatch):
    from numba import cuda
    from numba.cuda.np.numpy_support import from_dtype

    from rgbd_data.synth.render import cuda as kernels

    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper)
    records = {"draws": kernels.DRAW, "views": kernels.VIEW}

    def argument(word):
        dtype, _, dimensions = word.partition(":")
        scalar = from_dtype(np.dtype(records.get(dtype, dtype)))
        return cuda.types.Array(scalar, int(dimensions), "C") if dimensions else scalar

    for kernel, words, instruction in [
        (kernels._clear, "i8:1", "st."),
        (kernels._rasterise, "i8:3 u4:4 draws:2 views:1 i8 f4:2 u4:2", "max.s64"),
        (kernels._resolve, "i8:3 f4:3 f4:3 f4:3 i2:3", "st."),
        (kernels._shade, "u4:3 i8:3 draws:2 views:1 f4:2 f4:2 u4:2 u4:1 i4:2 u1:4 f4:3 f4:2 i8", "sqrt."),
        (kernels._smooth_edges, "i2:3 u4:3 u1:4", "st."),
    ]:
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(argument, words.split())), cc=(9, 0))
        assert instruction in ptx


@needs_numba_cuda
def test_rendering_on_a_gpu_matches_the_cpu_and_is_chosen():
    from numba import cuda

    if not cuda.is_available():
        pytest.skip("no CUDA GPU")
    assert devices.choose_device("auto", "native") == "cuda"


def test_a_gpu_that_fails_its_trial_is_not_used(monkeypatch, caplog):
    monkeypatch.setattr(devices, "nvidia_driver", lambda: True)
    monkeypatch.setattr(devices, "visible_gpus", list)
    monkeypatch.setattr(devices, "_cuda_fault", lambda device: "out of memory")
    assert devices.choose_device("auto", "native") == "cpu"
    assert "out of memory" in caplog.text
    with pytest.raises(InputError, match="--device cuda: out of memory"):
        devices.choose_device("cuda", "native")


@pytest.mark.parametrize(("cores", "chosen"), [(16, "cuda"), (64, "cpu")])
def test_a_small_gpu_is_used_only_beside_few_cores(monkeypatch, cores, chosen):
    machine = {"nvidia_driver": True, "visible_gpus": ["cuda:0"], "gpu_memory": 8e9, "usable_cores": cores}
    for name, answer in (machine | {"_cuda_fault": None}).items():
        monkeypatch.setattr(devices, name, lambda *_, answer=answer: answer)
    assert devices.choose_device("auto", "native") == chosen
    assert devices.choose_device("cuda", "native") == "cuda"


@pytest.mark.slow
def test_pyrender_and_a_depth_model_share_a_worker(cli, blocks, tiny_depth_model, tmp_path):
    pytest.importorskip("pyrender")
    options = "--size", 64, "--renderer", "pyrender", "--depth", tiny_depth_model, "--device", "cpu"
    result = cli("synth", "--cad", blocks, "--n", 1, "--out", tmp_path / "set", *options)
    if "OpenGL does not start" in result.output:
        pytest.skip(result.output)
    assert result.exit_code == 0, result.output
