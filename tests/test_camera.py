import numpy as np
import pytest

from rgbd_data.camera import Camera, read_camera
from rgbd_data.errors import InputError

CAMERA = Camera(600, 610, 320.5, 241, 640, 480)
K = "[600, 0, 320.5, 0, 610, 241, 0, 0, 1]"
FILES = {
    "bop.json": '{"fx": 600, "fy": 610, "cx": 320.5, "cy": 241, "width": 640, "height": 480}',
    "open3d.json": '{"width": 640, "height": 480, "intrinsic_matrix": [600, 0, 0, 0, 610, 0, 320.5, 241, 1]}',
    "calibration.yaml": f"image_width: 640\nimage_height: 480\ncamera_matrix:\n  rows: 3\n  data: {K}\n",
    "ros1.YML": f"height: 480\nwidth: 640\nK: {K}\n---\nheight: 480\nwidth: 640\nK: {K}\n---\n",
    "ros2.yaml": f"height: 480\nwidth: 640\nk: {K}\n---\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_one_camera(tmp_path, name, encoding):
    (tmp_path / name).write_text(FILES[name], encoding, newline="\r\n")
    assert read_camera(tmp_path / name) == CAMERA


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"fx": 1}', "no 'fy'"),
        ("{", "cannot be parsed"),
        ("7", "not a BOP"),
        (FILES["bop.json"].replace("600", "0"), "positive"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(InputError, match=rf"c\.json: .*{cause}"):
        read_camera(tmp_path / "c.json")


def test_resizing_keeps_pixel_edges_and_fitting_keeps_square_pixels():
    corner = np.linalg.solve(CAMERA.K, (639.5, 479.5, 1))
    assert CAMERA.resized(100, 50).K @ corner == pytest.approx((99.5, 49.5, 1))
    assert CAMERA.fitted(240, 240).K @ corner == pytest.approx((279.5, 239.5, 1))
