import dataclasses
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import psutil
import pytest
import torch

from rgbd_data.audit.check import check_dataset
from rgbd_data.dataset.writer import DatasetWriter
from rgbd_data.errors import InputError
from rgbd_data.synth import generate
from rgbd_data.synth.jobs.workers import default_workers
from rgbd_data.synth.pipeline import block_size

QUICK = ["--size", "96", "--placement", "surface", "--device", "cpu"]
N = 1200


@pytest.fixture(scope="module")
def whole(cli, blocks, contents, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / "set"
    assert cli("synth", "--cad", blocks, "--n", N, "--out", out, *QUICK).exit_code == 0
    return contents(out)


@pytest.fixture
def running(blocks, tmp_path):
    """The command as a process of its own, once it has recorded some samples."""
    words = ["synth", "--cad", blocks, "--n", str(N), "--out", tmp_path / "set", "--workers", "2", *QUICK]
    command = [sys.executable, "-c", "from rgbd_data.cli.main import main; main()", *words]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "set/.progress/val.annotations").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        yield process
        process.kill()


@pytest.fixture
def resumes(cli, blocks, whole, contents, tmp_path):
    def check():
        assert not (tmp_path / "set/dataset.json").exists()
        assert cli("synth", "--cad", blocks, "--n", N, "--out", tmp_path / "set", *QUICK).exit_code == 0
        return contents(tmp_path / "set") == whole

    return check


def test_workers_and_extending_change_no_byte(blocks, contents, tmp_path):
    generate(blocks, 45, tmp_path / "a", size=128, sensor="kinect", workers=2)
    generate(blocks, 7, tmp_path / "b", size=128, sensor="kinect", workers=1)
    summary = generate(blocks, 45, tmp_path / "b", size=128, sensor="kinect", workers=1)
    assert (summary.samples, summary.made) == (45, 38)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.slow
def test_a_killed_run_leaves_no_worker_and_resumes(running, resumes):
    children = psutil.Process(running.pid).children()
    running.kill()
    assert len(children) >= 2
    running.communicate(timeout=60)  # the pipe closes once every child has gone
    assert resumes()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_cleanly_and_resumes(running, resumes):
    for process in (running, *psutil.Process(running.pid).children()):
        process.send_signal(signal.SIGINT)
    message = running.communicate(timeout=60)[1]
    assert "The same command resumes" in message
    assert "Traceback" not in message
    assert resumes()


@pytest.mark.slow
def test_a_dead_worker_ends_the_run_with_an_error(running, resumes):
    max(psutil.Process(running.pid).children(), key=lambda child: child.memory_info().rss).kill()
    message = running.communicate(timeout=60)[1]
    assert running.returncode == 1
    assert "worker process died" in message
    assert "Traceback" not in message
    assert resumes()


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")  # noqa: PTH110
def test_a_full_disk_names_the_file_and_resumes(running, resumes, tmp_path):
    doomed = tmp_path / "set/depth/000/000999.png"
    doomed.symlink_to("/dev/full")
    message = running.communicate(timeout=60)[1]
    assert running.returncode == 1
    assert f"{doomed}: No space left on device" in message
    doomed.unlink()
    assert resumes()


@pytest.mark.slow
def test_a_second_run_on_the_same_folder_is_refused(running, cli, blocks, tmp_path):
    psutil.Process(running.pid).suspend()
    result = cli("synth", "--cad", blocks, "--n", N, "--out", tmp_path / "set", *QUICK)
    assert "another run is writing here" in result.stderr


def test_other_settings_inputs_or_files_are_never_written_over(cli, blocks, contents, tmp_path):
    cad, out = shutil.copytree(blocks, tmp_path / "cad"), tmp_path / "set"
    result = cli("synth", "--cad", blocks, "--n", 3, "--out", out, *QUICK)
    assert all(word in result.stdout for word in ("ring.ply", "3 samples", "boxes", "contact-sheet.jpg"))
    assert "Rendering on cpu" in result.stderr
    before = contents(out)
    assert "all were there" in cli("synth", "--cad", cad, "--n", 2, "--out", out, *QUICK).stdout
    assert "(seed)" in cli("synth", "--cad", cad, "--n", 9, "--out", out, "--seed", 1, *QUICK).stderr
    (cad / "parts.toml").write_text('["angle.stl"]\nunit = "cm"\n')
    assert "(angle.stl)" in cli("synth", "--cad", cad, "--n", 9, "--out", out, *QUICK).stderr
    assert "holds other files" in cli("synth", "--cad", blocks, "--out", cad, *QUICK).stderr
    assert contents(out) == before


@pytest.mark.slow
def test_a_set_inside_its_cad_folder_is_mended_and_opens_through_a_stopped_extension(
    cli, blocks, contents, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(blocks, tmp_path / "cad"))
    words, out = ["synth", "--cad", ".", "--workers", 1, *QUICK, "--n"], tmp_path / "cad/data/synth"
    assert cli(*words, 30).exit_code == 0
    before = contents(out)
    for name, kept in (("depth/000/000003.png", 99), ("rgb/000/000020.jpg", -40)):
        (out / name).write_bytes((out / name).read_bytes()[:kept])
    (out / "rgb/000/000030.jpg").unlink()
    assert "3 damaged" in cli(*words, 30).stderr and contents(out) == before

    def stop(self, splits):
        raise KeyboardInterrupt

    monkeypatch.setattr(DatasetWriter, "finish", stop)
    assert cli(*words, 50).exit_code == 130
    assert len(check_dataset(out).samples) == 30 and not check_dataset(out).errors


def test_too_little_memory_is_said_in_a_line(cli, blocks, monkeypatch):
    monkeypatch.setattr("rgbd_data.synth.jobs.run.load_parts", lambda *_: np.zeros(1 << 58, np.uint8))
    assert "not enough memory" in cli("synth", "--cad", blocks).stderr


def test_seeds_give_different_pictures(generator, blocks):
    a, b = (next(generator(blocks, seed=seed, size=64).make(range(1))).rgb for seed in (0, 1))
    assert np.abs(a.astype(int) - b).mean() > 10


@pytest.mark.slow
def test_a_script_needs_no_main_guard(blocks, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import sys\nfrom rgbd_data.synth import generate\n"
        "print(generate(sys.argv[1], 20, sys.argv[2], size=64, placement='surface').samples)"
    )
    done = subprocess.run(
        [sys.executable, script, blocks, tmp_path / "набор 1"], capture_output=True, text=True
    )
    assert done.stdout == "20\n"


@pytest.mark.slow
def test_the_paper_recipe_runs_a_depth_model_on_each_composite(blocks, tiny_depth_model, records, tmp_path):
    from rgbd_data.depth import DepthEstimator

    root = generate(blocks, 3, tmp_path / "set", size=96, recipe="paper", depth=tiny_depth_model).dataset.root
    images = records(root)
    assert json.loads((root / "dataset.json").read_text())["recipe"]["settings"]["placement"] == "stgan"
    assert [image["depth_kind"] for image in images] == ["relative"] * 3
    stored = [cv2.imread(str(root / image["depth_file"]), -1).ravel() for image in images]
    again = DepthEstimator(tiny_depth_model)(
        [cv2.imread(str(root / images[0]["file_name"]), cv2.IMREAD_COLOR_RGB)]
    )
    likeness = np.corrcoef([again[0].ravel(), *stored])[0, 1:]
    assert likeness[0] > 0.9
    assert likeness[0] > likeness[1:].max()


def test_a_missing_depth_model_stops_the_run_before_any_work(blocks, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(InputError, match="model"):
        generate(blocks, 3, tmp_path / "set", depth=tmp_path / "model")
    assert not (tmp_path / "set").exists()


def test_parts_too_small_or_too_large_for_the_distance_are_named(cli, blocks, tmp_path):
    cad = shutil.copytree(blocks, tmp_path / "cad")
    (cad / "parts.toml").write_text('["angle.stl"]\nunit = "m"\n')
    result = cli("synth", "--cad", cad, "--n", 1, "--out", tmp_path / "a", "--distance", "400:600", *QUICK)
    assert "ring.ply comes out under 12 px" in result.stderr
    assert "spike.obj comes out" not in result.stderr
    assert "Too large for the picture at that --distance: angle.stl" in result.stderr
    assert cli("synth", "--cad", cad, "--out", tmp_path / "b").exit_code == 1


def test_help_imports_nothing_heavy():
    code = "import sys, rgbd_data.cli.main; print({'numpy', 'torch', 'cv2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.slow
def test_a_default_run_imports_pytorch_in_no_process(blocks, tmp_path):
    words = "synth", "--cad", blocks, "--n", "2", "--size", "64", "--out", tmp_path / "set"
    done = subprocess.run(
        [sys.executable, "-c", "from rgbd_data.cli.main import main; main()", *words],
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    imported = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert done.returncode == 0 and imported.count("rgbd_data.synth.pipeline") == 2  # the worker's too
    assert "torch" not in imported


def test_cuda_means_every_visible_gpu(generator, blocks, monkeypatch):
    monkeypatch.setattr("rgbd_data.synth.job.visible_gpus", lambda: ["cuda:0", "cuda:1"])
    job = generator(blocks, placement="surface").job

    def devices(renderer, model):
        jobs = dataclasses.replace(job, device=renderer, model_device=model).on_each_gpu()
        return [(each.device, each.model_device) for each in jobs]

    assert devices("cuda", "cuda") == [("cuda:0", "cuda:0"), ("cuda:1", "cuda:1")]
    assert devices("cpu", "cuda") == [("cpu", "cuda:0"), ("cpu", "cuda:1")]
    assert devices("cuda:1", "cpu") == [("cuda:1", "cpu")]


@pytest.mark.slow
def test_sharing_the_blocks_between_devices_changes_no_byte(
    cli, blocks, whole, contents, tmp_path, monkeypatch
):
    monkeypatch.setattr("rgbd_data.synth.job.Job.on_each_gpu", lambda job: [job, job])
    cli("synth", "--cad", blocks, "--n", N, "--out", tmp_path / "set", "--workers", 2, *QUICK)
    assert contents(tmp_path / "set") == whole


@pytest.mark.parametrize(
    ("model", "gpus", "gigabytes", "workers"),
    [(None, 1, 80, 16), (None, 1, 4, 6), (None, 2, 4, 12), ("dpt", 1, 4, 1), ("dpt", 1, 24, 4)],
)
def test_a_gpu_gets_no_more_workers_than_it_has_memory_for(
    generator, blocks, model, gpus, gigabytes, workers
):
    job = dataclasses.replace(generator(blocks, placement="surface").job, device="cuda", depth_model=model)
    assert default_workers(job, 16, gpus, lambda: gigabytes * 10**9) == workers


def test_a_depth_model_gets_full_batches_wherever_the_renderer_runs(generator, blocks):
    job = dataclasses.replace(generator(blocks, placement="surface").job, depth_model="dpt")
    assert (block_size(job), block_size(dataclasses.replace(job, model_device="cuda"))) == (2, 16)


def test_a_set_made_on_a_gpu_is_near_the_cpus_and_does_not_depend_on_the_workers(blocks, contents, tmp_path):
    if not (torch.cuda.is_available() and importlib.util.find_spec("numba_cuda")):
        pytest.skip("no CUDA GPU")
    one, two, cpu = (
        generate(blocks, 48, tmp_path / f"{device}-{workers}", device=device, workers=workers).dataset
        for device, workers in (("cuda", 1), ("cuda", 2), ("cpu", 2))
    )
    assert contents(one.root) == contents(two.root)
    pairs = zip(one.samples("train"), cpu.samples("train"), strict=True)
    shares = [(np.abs(a.depth().astype(int) - b.depth()) <= 1).mean() for a, b in pairs]
    assert np.quantile(shares, 0.1) > 0.999  # rounding may now and then settle a part elsewhere
