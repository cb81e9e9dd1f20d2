"""`--ray` on a real cluster: two nodes of one core each, on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import trimesh

os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # keeps Ray on loopback; read at its import
pytest.importorskip("ray", reason="the ray extra is not installed")
from ray.cluster_utils import Cluster

pytestmark = pytest.mark.slow

SYNTH = ["synth", "--size", 96, "--device", "cpu", "--n", 1000]


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        node = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
        cluster = Cluster()
        try:
            cluster.add_node(**node, include_dashboard=False)
            cluster.add_node(**node)
            yield cluster
        finally:
            cluster.shutdown()


@pytest.fixture(scope="module")
def cad(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cad")
    trimesh.creation.box((40, 20, 10)).export(folder / "block.stl")
    return folder


def workers():
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * ("MapWorker" in " ".join(process.cmdline()))
    return found


def test_a_cluster_that_loses_a_worker_writes_the_bytes_of_a_local_run(
    cluster, cli, cad, tmp_path, folder_bytes
):
    words = [*SYNTH, "--cad", cad, "--out"]
    command = [Path(sys.executable).with_name("rgbd-data"), *words, "ray", "--ray", cluster.address]
    with subprocess.Popen(list(map(str, command)), cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        watchdog = threading.Timer(180, run.kill)
        watchdog.daemon = True
        watchdog.start()
        while not (tmp_path / "ray/depth/000/000300.png").exists():
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.01)
        victim, _other = workers()
        victim.kill()
        assert not (tmp_path / "ray/dataset.json").exists()
        message = run.communicate(timeout=180)[1]
    assert run.returncode == 0 and "2 workers" in message, message
    cli(*words, tmp_path / "local")
    assert folder_bytes(tmp_path / "ray") == folder_bytes(tmp_path / "local")


def test_estimated_depth_has_the_bytes_of_a_local_run(
    cluster, cli, tiny_depth_model, save_photo, save_labelme, tmp_path, folder_bytes
):
    for seed in range(9):
        save_labelme(
            save_photo(tmp_path / f"photos/{seed}.jpg", seed).with_suffix(".json"), ("dog", 1, 1, 30, 30)
        )
    words = [
        "outdoor",
        "build",
        "--images",
        tmp_path / "photos",
        "--depth",
        tiny_depth_model,
        "--device",
        "cpu",
    ]
    result = cli(*words, "--out", tmp_path / "ray", "--ray", cluster.address)
    assert result.exit_code == 0, result.output
    cli("import", "labelme", *words[3:], "--out", tmp_path / "local")  # which has no cache to copy them from
    depths = [sorted(folder_bytes(tmp_path / name / "depth").values()) for name in ("ray", "local")]
    assert depths[0] == depths[1] and len(set(depths[0])) == 9


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_output_that_a_node_does_not_share_is_refused_before_any_work(
    cluster, cli, cad, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    own = "/proc/self/cwd/set"  # as a local disk is, this is another folder for each node
    result = cli(*SYNTH, "--cad", cad, "--out", own, "--ray", cluster.address)
    assert result.exit_code == 1 and "does not share this folder" in result.stderr
    assert not (tmp_path / "set/rgb").exists()


def test_an_address_with_no_cluster_is_refused(cli, cad, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{closed.getsockname()[1]}", "no port"):
            result = cli(*SYNTH, "--cad", cad, "--out", tmp_path / "set", "--ray", address)
            assert result.exit_code == 1 and "no cluster to join" in result.stderr
    assert "needs a --depth" in cli("import", "yolo", tmp_path, "--ray", "auto").stderr
