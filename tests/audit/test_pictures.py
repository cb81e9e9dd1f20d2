import cv2
import pytest
from PIL import Image


@pytest.fixture(params=["rgb", "depth"])
def file(request, copy):
    return getattr(copy, request.param)(5)


def test_a_missing_picture(copy, file):
    (copy.root / file).unlink()
    assert copy.found() == [("missing-file", file)]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"<html>", lambda data: data[:-300]])
def test_an_empty_foreign_or_cut_picture(copy, file, damage):
    path = copy.root / file
    path.write_bytes(damage(path.read_bytes()))
    assert copy.found() == [("unreadable-file", file)]


def test_a_picture_of_another_size(copy, file):
    copy.repaint(file, lambda picture: cv2.resize(picture, (104, 80)))
    (error,) = (one for one in copy.findings() if one["severity"] == "error")
    assert (error["kind"], error["file"]) == ("size-mismatch", file)
    assert error["message"] == "is 104 x 80, but its record says 208 x 160"


def test_grey_and_turned_photos_are_read_as_training_reads_them(copy):
    copy.repaint(copy.rgb(1), lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY))
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(copy.root / copy.rgb(2)) as upright:
        turned = upright.transpose(Image.Transpose.ROTATE_90)
    turned.save(copy.root / copy.rgb(2), exif=exif)
    assert copy.found() == []


def test_a_lost_or_broken_mesh_is_a_warning(copy):
    (copy.root / "models/nut/hex_m12.stl.ply").unlink()
    (copy.root / "models/pipe/tee_32.stl.ply").write_text("ply\n")
    assert copy.found() == []
    assert copy.found("warning")[:2] == [
        ("missing-file", "models/nut/hex_m12.stl.ply"),
        ("unreadable-file", "models/pipe/tee_32.stl.ply"),
    ]
