"""Damaged files give a result or an error that users can read, and never a traceback.

Each round damages one file of a valid input. `RGBD_DATA_FUZZ_ROUNDS=2000` searches for longer.
"""

import io
import json
import os
import re
import shutil
import zipfile
from contextlib import suppress
from random import Random

import pytest
import trimesh

from rgbd_data.camera import read_camera
from rgbd_data.errors import InputError
from rgbd_data.synth import generate
from rgbd_data.synth.cad import load_parts
from rgbd_data.synth.settings import Settings

ROUNDS = int(os.environ.get("RGBD_DATA_FUZZ_ROUNDS", 25))
VALUES = [
    None,
    True,
    -1,
    0,
    0.5,
    10**30,
    1e308,
    float("nan"),
    "",
    "x",
    "../x",
    "\0",
    [],
    [[]],
    [1],
    {},
    {"a": 1},
]
WORDS = [
    b"",
    b"-1",
    b"0",
    b"nan",
    b"inf",
    b"1e308",
    b"99999999999999999999",
    b"x",
    b"[]",
    b"\xff",
    b"\0",
    b"\n",
]

pytestmark = pytest.mark.slow


def damaged(name, data, rng):
    if name.endswith(".3mf"):
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed := io.BytesIO(), "w") as new:
            for member in old.namelist():
                new.writestr(
                    member, damaged("", old.read(member), rng) if "model" in member else old.read(member)
                )
        return packed.getvalue()
    if name.endswith(".json") and rng.random() < 0.9:
        return json.dumps(with_one_change(json.loads(data), rng)).encode()
    if rng.random() < 0.1:
        return data[: rng.randrange(len(data))]
    start, end = rng.choice(list(re.finditer(rb"[-\w.]+", data))).span()
    return data[:start] + rng.choice(WORDS) + data[end:]


def with_one_change(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.08:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.08:
        del value[key]
    else:
        value[key] = with_one_change(value[key], rng)
    return value


def fuzz(files, read):
    """The tracebacks that `read` gave, one for each line that raised."""
    found = {}
    for seed in range(ROUNDS):
        rng = Random(seed)
        path = rng.choice(sorted(file for file in files if file.stat().st_size))
        whole = path.read_bytes()
        path.write_bytes(damaged(path.name, whole, rng))
        try:
            with suppress(InputError):
                read()
        except Exception:
            info = pytest.ExceptionInfo.from_current()
            ours = [entry for entry in info.traceback if "site-packages" not in str(entry.path)][-1]
            found.setdefault(
                f"{ours.path.name}:{ours.lineno + 1}", f"round {seed}, {path.name}: {info.exconly()[:150]}"
            )
        path.write_bytes(whole)
    return found


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    trimesh.creation.box((40, 20, 10)).export(folder / "block.stl")
    options = {"size": 48, "objects": 2, "placement": "surface", "device": "cpu", "workers": 1}
    return generate(folder / "block.stl", 3, folder / "set", **options).dataset.root


def labels(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".json", ".xml", ".txt", ".yaml")]


@pytest.mark.parametrize("format", ["bop", "coco", "labelme", "voc", "yolo", "yolo-rgbd"])
def test_importing_damaged_labels(cli, dataset, tmp_path, format):
    source = tmp_path / "source"
    shutil.copytree(dataset, source) if format == "coco" else cli("export", format, dataset, "--out", source)

    def read():
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        return cli("import", format, source, "--out", tmp_path / "out")

    assert read().exit_code == 0
    assert fuzz(labels(source), read) == {}


@pytest.mark.parametrize("command", ["check", "view", "merge", "export bop", "export yolo"])
def test_reading_a_damaged_dataset(cli, dataset, tmp_path, command):
    copy = shutil.copytree(dataset, tmp_path / "set")

    def read():
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        out = {"check": [], "view": ["--out", tmp_path / "out/page.html"]}.get(
            command, ["--out", tmp_path / "out"]
        )
        return cli(*command.split(), copy, *out)

    assert read().exit_code < 2
    assert fuzz([copy / "dataset.json", copy / "annotations/train.json"], read) == {}


@pytest.mark.parametrize("suffix", ["3mf", "dae", "glb", "obj", "off", "ply", "stl"])
def test_loading_a_damaged_cad_file(tmp_path, suffix):
    block = trimesh.creation.box((40, 20, 10))
    block.export(
        tmp_path / f"a.{suffix}",
        **{"ply": {"encoding": "ascii"}, "stl": {"file_type": "stl_ascii"}}.get(suffix, {}),
    )
    assert len(load_parts(tmp_path)) == 1
    assert fuzz([tmp_path / f"a.{suffix}"], lambda: load_parts(tmp_path)) == {}


@pytest.mark.parametrize(
    ("name", "content", "read"),
    [
        ("camera.json", '{"fx": 500, "fy": 500, "cx": 9, "cy": 9, "width": 20, "height": 20}', read_camera),
        ("camera.yaml", "width: 20\nheight: 20\nK: [500, 0, 9, 0, 500, 9, 0, 0, 1]", read_camera),
        ("cam_K.txt", "500 0 9\n0 500 9\n0 0 1", read_camera),
        (
            "both.json",
            '{"rgb": {"K": [50, 50, 9, 9]}, "depth": {"fx": 50, "fy": 50, "ppx": 9, "ppy": 9, "d": [1]}, '
            '"depth_to_color": {"R": [1, 0, 0, 0, 1, 0, 0, 0, 1], "t": [15, 0, 0]}, "depth_scale": 0.001}',
            read_camera,
        ),
        (
            "job.json",
            '{"seed": 1, "size": [64, 48], "objects": "1:4", "camera": "a", "sensor": "kinect"}',
            Settings.from_file,
        ),
        (
            "parts.toml",
            '["a.stl"]\nlength_mm = 30\ncolour = [1, 2, 3]\nup = [0, 0, 1]\nmaterial = "metal"',
            lambda path: load_parts(path.parent),
        ),
    ],
)
def test_reading_damaged_settings(tmp_path, name, content, read):
    trimesh.creation.box((40, 20, 10)).export(tmp_path / "a.stl")
    (tmp_path / name).write_text(content)
    assert read(tmp_path / name)
    assert fuzz([tmp_path / name], lambda: read(tmp_path / name)) == {}
