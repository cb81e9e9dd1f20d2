"""Each benchmark script, at a size that shows only that it runs to its result."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rgbd_data.dataset import Dataset
from rgbd_data.detector.pose.meshes import dataset_meshes, meshes_file, write_meshes
from rgbd_data.synth import generate

ROOT = Path(__file__).parents[2]
# Each script's arguments, and a pattern of its result.
RUNS = {
    "speed.audit": ("{set} --times 1", r"view 20: \d"),
    "speed.depth": ("{set}/rgb --model {depth_model} --n 2", r"\d times as fast"),
    "speed.detector": ("--rounds 1", r"(?s)unfold / ours.*paper at 416.*resnet18: trains on \d"),
    "speed.every_command": ("--large 20 --first 2", r"`check set` \| \d"),
    "speed.export": ("{set} --formats yolo-rgbd", r"yolo-rgbd +20 samples"),
    "speed.generator": ("{models}/nut --n 16 --rounds 1", r"\d times as fast"),
    "speed.generator_run": ("{out} 40 --cad {models}/nut", r"40 samples in \d"),
    "speed.generator_stages": ("{models}/nut size=96", r"ST-GAN +\d"),
    "speed.gpu": ("--device cpu --share 0.001 --patience 10", r"(?s)Paper's recipe: 6 samples.*paper at 416"),
    "speed.importing": ("--sizes 10 --box-list-gb 0.001", r"(?s)yolo +10 photos.*Open Images"),
    "speed.poses": ("{posing} {released}/generated --frames 2", r"Fitting: \d"),
    "speed.recording": ("20", r"20 frames +\d"),
    "speed.wide": ("--cell 1-file --seconds 0.1", r"1-file \| \d"),
    "accuracy.paper_ablation": (
        "{set} --variant gaussian --size 64 --epochs 1 --out {out}",
        r"gaussian \| 14,",
    ),
    "accuracy.lens": ("{released}/detector.safetensors {released}/generated", r"Both \| \d"),
    "accuracy.heaps": ("--steps 2 --n 10 --out {out}", "With poses"),
    "accuracy.poses": ("{posing} {released}/generated", r"All \| \d"),
    "accuracy.position": ("{set}", r"kinect depth, own pixels: median \d"),
    "accuracy.prelabel": ("{samples}/outdoor --n 12", r"all: \d+ true boxes"),
    "accuracy.real_frames": ("{samples} --run bare-cat --share 0.004 --out {out}", r"bare-cat \| \d"),
    "accuracy.scoreboard": ("{samples} --row sygrid --share 0.002 --out {out}", r"`sygrid-boxes` \| \d"),
    "accuracy.twins": ("--steps 2 --n 20 --out {out}", r"any way up \| \d"),
    "checks.consumers": ("--only torchvision --n 12", "PASSED torchvision"),
    "checks.endurance": ("--command synth --trial kills --kills 1", "synth: 1 kills"),
    "checks.paper_fit": ("{set} 64 2", "2 steps"),
    "checks.simplifiers": ("{models}/clamp/c_clamp_50.ply", r"1 mm, on 1 parts, meshoptimizer needs \d"),
}
RUN_BY_OTHERS = {"speed.pyrender_baseline"}
OUT_OF_REACH = "could not be fetched|cannot be fetched|Unable to load EGL library|No module named 'pyrender'"


@pytest.fixture(scope="module")
def small_set(models, tmp_path_factory):
    return generate(models, 20, tmp_path_factory.mktemp("small") / "set", size=128, device="cpu").dataset.root


@pytest.fixture
def released(released_weights):
    return released_weights.parent


@pytest.fixture
def posing(released_weights, tmp_path):
    """The released checkpoint, with meshes beside it."""
    dataset, weights = Dataset(released_weights.parent / "generated"), tmp_path / "best.safetensors"
    write_meshes(meshes_file(weights), dataset_meshes(dataset.root, dataset.samples("train")))
    return shutil.copy(released_weights, weights)


def test_every_script_has_a_quick_run_and_a_line_in_the_readme():
    scripts = list((ROOT / "benchmarks").glob("*/*.py"))
    assert {f"{path.parent.name}.{path.stem}" for path in scripts} == RUNS.keys() | RUN_BY_OTHERS
    assert all(f"`{path.stem}`" in (ROOT / "benchmarks/README.md").read_text() for path in scripts)


@pytest.mark.slow
@pytest.mark.parametrize("script", RUNS)
def test_a_script_runs_to_its_result(script, request):
    line, result = RUNS[script]
    fixtures = {"set": "small_set", "depth_model": "tiny_depth_model", "out": "tmp_path"}
    paths = {name: request.getfixturevalue(fixtures.get(name, name)) for name in re.findall(r"{(\w+)}", line)}
    words = [word.format(**paths) for word in shlex.split(line)]
    done = subprocess.run(
        [sys.executable, "-m", f"benchmarks.{script}", *words], cwd=ROOT, capture_output=True, text=True
    )
    if done.returncode and (cause := re.search(OUT_OF_REACH, done.stderr)):
        pytest.skip(f"pretrained weights or OpenGL are out of reach: {cause[0]}")
    assert done.returncode == 0 and re.search(result, done.stdout), done.stdout + done.stderr
