import pytest


@pytest.fixture
def textured_square(tmp_path, quarters):
    """`sign/sign.obj`, 100 mm wide, with its MTL and `quarters` as its texture."""
    folder = tmp_path / "sign"
    folder.mkdir()
    quarters.save(folder / "paint.png")
    (folder / "sign.mtl").write_text("newmtl front\nKd 0 0 0\nmap_Kd paint.png\n")
    (folder / "sign.obj").write_text(
        "mtllib sign.mtl\nv 0 0 0\nv 100 0 0\nv 100 100 0\nv 0 100 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
        "usemtl front\nf 1/1 2/2 3/3 4/4\n"
    )
    return folder / "sign.obj"
