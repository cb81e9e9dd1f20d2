import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import trimesh

from rgbd_data.synth.cad import load_parts, prepare


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RGBD_DATA_CACHE", str(folder))
    return folder / "parts"


def contents(part):
    return asdict(part) | {"mesh_file": part.mesh_file.read_bytes(), "symmetries": part.symmetries.to_bop()}


def test_warm_and_rebuilt_parts_equal_cold_ones(textured_square, tmp_path, monkeypatch):
    trimesh.creation.torus(30, 10).export(tmp_path / "ring.stl")
    cold = [contents(part) for part in load_parts(tmp_path)]
    with monkeypatch.context() as patch:
        patch.delattr(prepare, "prepare_part")
        np.testing.assert_equal([contents(part) for part in load_parts(tmp_path)], cold)
    monkeypatch.setenv("RGBD_DATA_CACHE", str(tmp_path / ".other"))
    np.testing.assert_equal([contents(part) for part in load_parts(tmp_path)], cold)


def test_a_warm_load_imports_no_mesh_library(textured_square):
    load_parts(textured_square)
    code = "import sys, rgbd_data.synth.cad as cad; cad.load_parts(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, textured_square], text=True).split()
    assert not {"trimesh", "scipy", "numba"} & set(modules)


def test_any_change_to_a_side_file_or_a_setting_is_seen(textured_square, quarters, colour_at):
    def seen():
        (part,) = load_parts(textured_square)
        digests.append(part.digest)
        return colour_at(part, (25, 75, 0))

    digests = []
    picture = textured_square.with_name("paint.png")
    assert seen() == (255, 0, 0)
    picture.unlink()
    assert seen() == (255, 255, 255)
    quarters.rotate(180).save(picture)
    assert seen() == (255, 255, 0)
    textured_square.with_suffix(".mtl").write_text("newmtl front\nKd 0 0 1\n")
    assert seen() == (0, 0, 255)
    textured_square.with_name("parts.toml").write_text('["sign.obj"]\ncolour = "lime"')
    assert seen() == (0, 255, 0)
    assert len(set(digests)) == 5


@pytest.mark.parametrize("suffix", ["json", "npz", "ply"])
@pytest.mark.slow
def test_a_damaged_entry_is_rebuilt(textured_square, cache, suffix):
    expected = contents(load_parts(textured_square)[0])
    (path,) = cache.glob(f"*.{suffix}")
    whole = path.read_bytes()
    places = np.linspace(0, len(whole) - 1, 40).astype(int)
    flipped = [whole[:i] + bytes([whole[i] ^ 0x15]) + whole[i + 1 :] for i in places]
    for damaged in (b"", b"[1]", whole[: len(whole) // 2], *flipped):
        path.write_bytes(damaged)
        np.testing.assert_equal(contents(load_parts(textured_square)[0]), expected)
