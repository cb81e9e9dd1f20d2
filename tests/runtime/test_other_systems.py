"""What Windows does to files and to output, imitated."""

import os
import subprocess
import sys
from pathlib import Path

from PIL import Image

from rgbd_data.runtime.files import replacing


def test_a_file_that_is_held_for_a_moment_is_still_written(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, Path.replace

    def held(draft, path):
        if refusals:
            raise refusals.pop()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", held)
    with replacing(tmp_path / "a") as file:
        file.write(b"whole")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"] and not refusals


def test_a_name_that_the_outputs_encoding_lacks_is_escaped(tmp_path):
    (tmp_path / "frames").mkdir()
    Image.new("RGB", (32, 32)).save(tmp_path / "frames/1.png")
    (tmp_path / "frames/1.txt").write_text("0 0.5 0.5 0.5 0.5")
    (tmp_path / "frames/classes.txt").write_text("螺母", "utf-8")
    command = Path(sys.executable).with_name("rgbd-data"), "import", "yolo", "frames", "--out", "set"
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert done.returncode == 0 and rb"\u87ba" in done.stdout, done.stderr
