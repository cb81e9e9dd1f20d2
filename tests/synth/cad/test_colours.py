import io
import zipfile

import numpy as np
import pytest
import trimesh
from PIL import Image
from trimesh.visual.material import PBRMaterial

from rgbd_data.errors import InputError
from rgbd_data.synth.cad import load_parts

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)


def square(x, material, repeats=1):
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
    visual = trimesh.visual.TextureVisuals(uv=corners * repeats, material=material)
    vertices = np.c_[corners * 100 + (x, 0), np.zeros(4)]
    return trimesh.Trimesh(vertices, [(0, 1, 2), (0, 2, 3)], visual=visual, process=False)


def test_a_texture_is_upright_and_not_darkened_by_kd(textured_square, colour_at):
    (part,) = load_parts(textured_square)
    assert part.texture.shape == (64, 64, 3)
    seen = [colour_at(part, (x, y, 0)) for y in (75, 25) for x in (25, 75)]
    assert seen == [RED, GREEN, BLUE, YELLOW]


def test_textures_repeats_and_flat_colours_share_one_atlas(load, quarters, colour_at):
    pieces = [
        square(0, PBRMaterial(baseColorTexture=quarters)),
        square(100, PBRMaterial(baseColorTexture=quarters.rotate(180)), repeats=2),
        square(200, PBRMaterial(baseColorFactor=(55, 0, 255, 255))),
    ]
    part = load(trimesh.Scene(pieces), "a.glb")
    assert [colour_at(part, (x, 99, 0)) for x in (1, 99)] == [RED, GREEN]
    assert [colour_at(part, (x, 88, 0)) for x in (112, 137, 162, 187)] == [YELLOW, BLUE, YELLOW, BLUE]
    assert colour_at(part, (250, 50, 0)) == (128, 0, 255)  # glTF's colours are linear


def test_face_colours_stay_sharp(load, block, colour_at):
    block.visual.face_colors = np.where(block.face_normals[:, 2:] > 0.5, RED, BLUE).astype(np.uint8)
    part = load(block)
    assert [colour_at(part, point) for point in [(519, -291, 75), (520, -291, 74)]] == [RED, BLUE]


def test_face_colours_win_over_blank_vertex_colours(load, colour_at):
    rgb = "".join(f"property uchar {name}\n" for name in ("red", "green", "blue"))
    xyz = "".join(f"property float {name}\n" for name in "xyz")
    rows = "".join(f"{x} {y} 0 255 255 255\n" for x, y in [(0, 0), (9, 0), (9, 9), (0, 9)])
    part = load(
        f"ply\nformat ascii 1.0\nelement vertex 4\n{xyz}{rgb}element face 2\n"
        f"property list uchar int vertex_indices\n{rgb}end_header\n{rows}3 0 1 2 255 0 0\n3 0 2 3 0 0 255\n"
    )
    assert [colour_at(part, point) for point in [(8, 1, 0), (1, 8, 0)]] == [RED, BLUE]


def test_mtl_colours_are_kept(load, tmp_path, colour_at):
    (tmp_path / "a.mtl").write_bytes(b"\xef\xbb\xbfnewmtl r\xc3\xb6d\r\nKd 1 0 0\r\nnewmtl b\r\nKd 0 0 1\r\n")
    text = "mtllib a.mtl\nv 0 0 0\nv 9 0 0\nv 9 9 0\nv 0 9 0\nusemtl röd\nf 1 2 3\nusemtl b\nf 1 3 4\n"
    part = load(text, "a.obj")
    assert [colour_at(part, point) for point in [(8, 1, 0), (1, 8, 0)]] == [RED, BLUE]


@pytest.mark.parametrize(
    ("colour", "coloured"),
    [
        ((255, 255, 255), False),
        ((160, 160, 160), False),
        ((202, 209, 238), False),
        ((20, 20, 20), True),
        (RED, True),
    ],
)
def test_one_default_colour_counts_as_bare(load, block, colour, coloured):
    block.visual.vertex_colors = (*colour, 255)
    part = load(block)
    assert part.coloured == coloured
    assert (part.levels[0].colours == (colour if coloured else 255)).all()


@pytest.mark.parametrize("fault", ["sign.mtl", "paint.png", "no picture", "half a picture"])
def test_a_lost_material_gives_bare_cad_and_a_warning_on_every_run(textured_square, caplog, fault):
    picture = textured_square.with_name("paint.png")
    if "picture" in fault:
        picture.write_bytes(b"hello" if fault == "no picture" else picture.read_bytes()[:70])
    else:
        textured_square.with_name(fault).unlink()
    for _ in range(2):
        caplog.clear()
        (part,) = load_parts(textured_square)
        assert (part.coloured, part.texture) == (False, None)
        assert "sign.obj: " in caplog.text


@pytest.mark.parametrize(
    ("reference", "place"),
    [
        ("PAINT.PNG", "sign/paint.png"),
        ("C:\\Users\\kim\\my paint.png", "sign/my paint.png"),
        ("..\\maps\\paint.png", "maps/paint.png"),
        ("-bm 0.5 -clamp on 2.png", "sign/2.png"),
        ("my%20paint.png", "sign/textures/my paint.png"),
    ],
)
def test_a_texture_is_found_however_the_exporter_wrote_it(textured_square, tmp_path, reference, place):
    (tmp_path / place).parent.mkdir(exist_ok=True)
    textured_square.with_name("paint.png").rename(tmp_path / place)
    textured_square.with_suffix(".mtl").write_text(f"newmtl front\nmap_Kd {reference}\n")
    assert load_parts(tmp_path)[0].texture is not None


@pytest.mark.parametrize(
    "reference", ["../private.png", "{}/private.png", "file://{}/private.png", "link.png"]
)
def test_nothing_outside_the_cad_folder_is_read(textured_square, tmp_path, quarters, reference):
    quarters.save(tmp_path / "private.png")
    if reference == "link.png":
        try:
            textured_square.with_name(reference).symlink_to(tmp_path / "private.png")
        except OSError:
            pytest.skip("this user may not make links")
    textured_square.with_suffix(".mtl").write_text(f"newmtl front\nmap_Kd {reference.format(tmp_path)}\n")
    assert load_parts(textured_square.parent)[0].texture is None


def test_collada_with_a_broken_material_keeps_its_geometry(load, block, caplog):
    text = block.export(file_type="dae").replace(b'<instance_effect url="#', b'<instance_effect url="#lost')
    assert load(text, "a.dae").extents_mm.tolist() == [40, 20, 10]
    assert "is broken" in caplog.text


def three_mf(resources, build, extra=()):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr(
            "3D/3dmodel.model",
            '<model unit="centimeter" xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02">'
            f"<resources>{resources}</resources><build>{build}</build></model>",
        )
        for name, data in extra:
            members.writestr(name, data)
    return archive.getvalue()


def test_3mf_keeps_colours_textures_and_nested_transforms(load, colour_at):
    picture = io.BytesIO()
    Image.new("RGB", (4, 4), GREEN).save(picture, "png")
    corners = "".join(f'<vertex x="{x}" y="{y}" z="0"/>' for x, y in [(0, 0), (1, 0), (1, 1), (0, 1), (2, 0)])
    resources = (
        '<basematerials id="1"><base displaycolor="#0000FF"/><base displaycolor="#FF0000FF"/></basematerials>'
        '<texture2d id="4" path="/a.png"/><texture2dgroup id="5" texid="4"><tex2coord u="0.5" v="0.5"/>'
        f'</texture2dgroup><object id="2" pid="1" pindex="1"><mesh><vertices>{corners}</vertices><triangles>'
        '<triangle v1="0" v2="1" v3="2"/><triangle v1="0" v2="2" v3="3" p1="0"/>'
        '<triangle v1="1" v2="4" v3="2" pid="5" p1="0"/></triangles></mesh></object><object id="3">'
        '<components><component objectid="2" transform="1 0 0 0 1 0 0 0 1 5 0 0"/></components></object>'
    )
    build = '<item objectid="3" transform="2 0 0 0 2 0 0 0 2 0 0 0"/>'
    part = load(three_mf(resources, build, [("a.png", picture.getvalue())]), "a.3mf")
    assert (part.centre_mm.tolist(), part.extents_mm.tolist()) == ([120, 10, 0], [40, 20, 0])
    assert [colour_at(part, (x, 10, 0)) for x in (102, 118, 122)] == [BLUE, RED, GREEN]


def test_a_3mf_object_that_contains_itself_is_refused(load):
    loop = '<object id="1"><components><component objectid="1"/></components></object>'
    with pytest.raises(InputError, match="contains itself"):
        load(three_mf(loop, '<item objectid="1"/>'), "a.3mf")
