"""Input past a limit is refused by a process that could not hold it: 1 GB to spare, and 30 s of CPU."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest
import trimesh

from rgbd_data.runtime import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with setrlimit")

CAPPED = """
import json, resource, sys, psutil
from pathlib import Path
from rgbd_data import images
from rgbd_data.captures import depth_files
from rgbd_data.errors import InputError
from rgbd_data.formats import source, sunrgbd, xml_file
from rgbd_data.runtime import files, json_stream
from rgbd_data.synth.cad import load_parts, prepare

readers = {
    ".png": images.read_depth,
    ".jpg": images.read_rgb,
    ".npy": lambda path: depth_files.read_depth_values(path, (1, 1)),
    ".xml": xml_file.read_annotation,
    ".mat": sunrgbd.read_matlab,
    ".txt": source.text_lines,
    ".coco": lambda path: list(json_stream.list_items(path)),
} | dict.fromkeys([".json", ".yaml", ".toml"], files.read_document)
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        readers.get(path.suffix, load_parts)(path)
    except InputError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""


def sparse(size, start=b""):
    def write(path):
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)

    return write


def text(content):
    return lambda path: path.write_text(content)


def png(side):
    chunks = b"IHDR" + struct.pack(">IIB4x", side, side, 16), b"IDAT" + zlib.compress(bytes(999)), b"IEND"
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return lambda path: path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def archive(piece, count):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            with packed.open("3D/3dmodel.model", "w") as member:
                member.writelines(piece for _ in range(count))
            packed.getinfo("3D/3dmodel.model").file_size += limits.MAX_CAD_BYTES * (count == 1)

    return write


def repeated(path):
    """A small file that places one mesh 300 times."""
    scene = trimesh.Scene({"ball": trimesh.creation.icosphere(5)})
    for copy in range(300):
        scene.graph.update(
            f"copy{copy}", matrix=trimesh.transformations.translation_matrix([copy] * 3), geometry="ball"
        )
    scene.export(path)


def matlab(path):
    variable = zlib.compress(bytes(limits.MAX_MATLAB_BYTES // 100), 1)
    path.write_bytes(b"\0\1IM".rjust(128) + (struct.pack("<II", 15, len(variable)) + variable) * 101)


def laughs(form):
    return text(
        "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {form % ((f'*a{i}',) * 2)}\n" for i in range(40))
    )


FILES = {
    "depth.png": png(13_100),
    "wider-depth.png": png(30_000),
    "photo.jpg": png(60_000),
    "depth.npy": lambda path: np.lib.format.open_memmap(path, "w+", np.float32, (30_000, 30_000)),
    "labels.json": sparse(limits.MAX_JSON_BYTES + 1),
    "endless.coco": sparse(4 * 10**9, b'{"images": ["'),
    "lists.mat": matlab,
    "labels.xml": sparse(limits.MAX_TEXT_BYTES + 1),
    "labels.txt": sparse(limits.MAX_TEXT_BYTES + 1),
    "settings.toml": sparse(limits.MAX_SETTINGS_BYTES + 1),
    "aliases.yaml": laughs("[%s, %s]"),
    "merges.yaml": laughs("{<<: [%s, %s]}"),
    "loop.yaml": text("&a [*a, *a]"),
    "large.step": sparse(limits.MAX_CAD_BYTES + 1),
    "dense.stl": sparse(
        84 + 50 * (limits.MAX_FACES + 1), bytes(80) + struct.pack("<I", limits.MAX_FACES + 1)
    ),
    "dense.ply": text("ply\nformat binary_little_endian 1.0\nelement face 2000000000\nend_header\n"),
    "dense.off": text("OFF\n3 2000000000 0\n"),
    "dense.obj": lambda path: path.write_bytes(b"v 0 0 0" + b"\nf 1 1 1" * (limits.MAX_FACES + 1)),
    "repeated.glb": repeated,
    "repeated.3mf": repeated,
    "packed.3mf": archive(b" ", 1),
    "tags.3mf": archive(b"<a/>" * 10**6, 11),
}


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    for name, write in FILES.items():
        write(folder / name)
    done = subprocess.run([sys.executable, "-c", CAPPED, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_a_file_past_a_limit_is_named_with_that_limit(messages, name):
    assert name in messages[name] and "limit" in messages[name]
