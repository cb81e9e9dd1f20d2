import numpy as np
import pytest
import trimesh
from PIL import Image

from rgbd_data.synth.cad import load_parts


@pytest.fixture
def block():
    """40 x 20 x 10, far from the origin."""
    return trimesh.creation.box((40, 20, 10)).apply_translation((500, -300, 70))


@pytest.fixture
def load(tmp_path):
    """Save a mesh, a scene or text under `name`, and load it as a part."""

    def save_and_load(content, name="part.ply", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            content.export(path)
        (part,) = load_parts(path, **options)
        return part

    return save_and_load


@pytest.fixture
def quarters():
    """A picture: red and green above, blue and yellow below."""
    colours = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
    return Image.fromarray(colours.repeat(24, 0).repeat(30, 1))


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


@pytest.fixture(scope="session")
def colour_at():
    """What a part shows nearest to a point, given in mm in the file's frame."""

    def look(part, point, level=0):
        mesh = part.levels[level]
        triangles = mesh.vertices[mesh.faces] + part.centre_mm
        nearest = trimesh.triangles.closest_point(triangles, np.tile(point, (len(triangles), 1)))
        face = np.linalg.norm(nearest - point, axis=1).argmin()
        weights = trimesh.triangles.points_to_barycentric(triangles[[face]], nearest[[face]])[0]
        colour = weights @ mesh.colours[mesh.faces[face]]
        if part.texture is not None:
            column, row = (weights @ mesh.uv[mesh.faces[face]] % 1 * part.texture.shape[1::-1]).astype(int)
            colour = colour * part.texture[row, column] / 255
        return tuple(np.rint(colour).astype(int).tolist())

    return look
