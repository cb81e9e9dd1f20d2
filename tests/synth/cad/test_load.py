import codecs
import io
import json

import numpy as np
import pytest
import trimesh

from rgbd_data.errors import InputError
from rgbd_data.geometry import surface
from rgbd_data.synth.cad import load_parts, parts_table, prepare

TRIANGLE = "v 0 0 0\nv 30 0 0\nv 0 20 0\nf 1 2 3\n"


@pytest.mark.parametrize("suffix", ["stl", "STL", "obj", "ply", "off", "glb", "dae", "3mf"])
def test_every_format_keeps_the_frame_of_the_file(load, block, suffix):
    part = load(block, f"部品 1.{suffix}")
    assert part.label == "部品 1"
    np.testing.assert_allclose(part.extents_mm / part.to_mm, (40, 20, 10))
    np.testing.assert_allclose(part.centre_mm / part.to_mm, (500, -300, 70))
    np.testing.assert_allclose(trimesh.load_mesh(part.mesh_file).bounds, block.bounds * part.to_mm)
    assert part.levels[0].closed
    assert not part.coloured


@pytest.mark.parametrize(
    ("name", "side", "units", "side_mm", "source"),
    [
        ("a.stl", 6.35, None, 6.35, "mm (guessed)"),
        ("a.stl", 0.49, None, 490, "m (guessed)"),
        ("a.stl", 2, "Inches", 50.8, "inch (--units)"),
        ("a.glb", 9.9, None, 9900, "m (glTF)"),
        ("a.glb", 10.1, None, 10.1, "mm (guessed)"),
        ("a.glb", 0.2, "cm", 200, "m (glTF)"),
        ("a.dae", 0.2, None, 200, "m (guessed)"),
        ("a.dae", 50, None, 50, "mm (guessed)"),
        ("a.3mf", 2, "m", 2, "mm (declared)"),
    ],
)
def test_unit_rules(load, name, side, units, side_mm, source):
    part = load(trimesh.creation.box((side, side / 2, side / 2)), name, units=units)
    assert (part.extents_mm[0], part.unit_source) == (pytest.approx(side_mm), source)


@pytest.mark.parametrize("side", [0.75, 2, 2.5, 4])
def test_a_size_that_could_be_in_several_units_is_asked_for(load, side):
    with pytest.raises(InputError, match=rf"{side * 25.4:.4g} mm in inch.*give --units"):
        load(trimesh.creation.box((side, side / 2, side / 2)), "a.stl")


def test_a_name_that_windows_would_take_for_a_drive_is_refused_before_any_work(block, tmp_path):
    block.export(tmp_path / "c:d.stl")
    with pytest.raises(InputError, match=r"c:d\.stl: .*rename it"):
        load_parts(tmp_path)


@pytest.mark.parametrize(("metres", "side_mm"), [("0.0254", 1016), ("1", 40_000)])
def test_collada_is_believed_where_it_declares_a_unit(load, block, metres, side_mm):
    text = block.export(file_type="dae").replace(b"<up_axis>", f'<unit meter="{metres}"/><up_axis>'.encode())
    assert load(text, "a.dae").extents_mm[0] == pytest.approx(side_mm)


def test_class_is_the_first_folder_or_else_the_stem(tmp_path, block):
    for name in ("nut/deep/a.stl", "nut/b.obj", "pipe.stl", "pipe.ply", "__MACOSX/x.stl", "nut/._b.obj"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        block.export(tmp_path / name)
    parts = load_parts(tmp_path)
    assert [(part.label, part.model) for part in parts] == [
        ("nut", "nut/b.obj"),
        ("nut", "nut/deep/a.stl"),
        ("pipe", "pipe.ply"),
        ("pipe", "pipe.stl"),
    ]
    assert (
        " ".join(parts_table(parts).splitlines()[1].split())
        == "nut nut/b.obj 40.0 x 20.0 x 10.0 mm (guessed) 12"
    )


def test_bop_models_are_millimetres_and_a_class_each(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/models_info.json").write_text("{}")
    trimesh.creation.box((2, 1, 1)).export(tmp_path / "models/obj_000007.ply")
    (part,) = load_parts(tmp_path, "inch")
    assert (part.label, part.to_mm) == ("obj_000007", 1)
    (tmp_path / "models/models_info.json").write_text('{"7": {"class": "nut"}}')
    assert load_parts(tmp_path)[0].label == "nut"


def test_nested_and_mirrored_instances_are_placed(load, block):
    scene = trimesh.Scene()
    scene.graph.update("arm", matrix=trimesh.transformations.rotation_matrix(0.7, (1, 2, 3), (9, 0, 0)))
    scene.add_geometry(block, parent_node_name="arm", transform=np.diag([-1.0, 1, 1, 1]))
    scene.add_geometry(block)
    part = load(scene, "assembly.glb")
    np.testing.assert_allclose(part.extents_mm, scene.to_mesh().extents, rtol=1e-6)
    assert trimesh.Trimesh(part.levels[0].vertices, part.levels[0].faces).volume == pytest.approx(16000, 1e-4)


@pytest.mark.parametrize("kind", ["obj", "off", "stl_ascii", "ply"])
@pytest.mark.parametrize("habit", ["bom", "crlf", "tabs", "indented"])
def test_text_as_editors_save_it(load, block, kind, habit):
    text = block.export(file_type=kind, **({"encoding": "ascii"} if kind == "ply" else {}))
    data = text.encode() if isinstance(text, str) else text
    data = {
        "bom": codecs.BOM_UTF8 + data,
        "crlf": data.replace(b"\n", b"\r\n"),
        "tabs": data.replace(b" ", b"\t"),
        "indented": data.replace(b"\n", b"\n  "),
    }[habit]
    part = load(data, f"a.{kind[:3]}")
    assert (part.extents_mm.tolist(), len(part.levels[0].faces)) == ([40, 20, 10], 12)


def test_comments_in_a_legacy_encoding_and_padding_do_no_harm(load, block):
    assert load(b"# Tr\xe4ger\n" + TRIANGLE.encode(), "a.obj").extents_mm[0] == 30
    assert load(block.export(file_type="ply").replace(b"comment ", b"comment \xe4")).extents_mm[0] == 40
    assert load(b"solid" + block.export(file_type="stl")[5:] + b"\r\n", "a.stl").extents_mm[0] == 40


def test_triangles_that_are_not_finite_are_left_out_with_a_warning(load, caplog):
    part = load(TRIANGLE + "v nan 0 0\nv inf 1 1\nf 1 2 4\nf 1 3 5\n", "a.obj")
    assert part.extents_mm.tolist() == [30, 20, 0]
    assert "left out 2 triangles" in caplog.text


def test_one_error_names_every_bad_file_and_its_cause(tmp_path, block):
    gltf = block.scene().export(file_type="gltf")["model.gltf"]
    ascii_ply = block.export(file_type="ply", encoding="ascii")
    bad = {
        "empty.stl": (b"", "empty"),
        "cut.stl": (block.export(file_type="stl")[:300], "need 684 bytes"),
        "cut.ply": (block.export(file_type="ply")[:-30], "PLY"),
        "cut_text.ply": (ascii_ply[:-30], "cut short"),
        "cut.off": (block.export(file_type="off").encode()[:-30], "cut short"),
        "cloud.ply": (trimesh.PointCloud(block.vertices).export(file_type="ply"), "only points"),
        "line.obj": (b"v 0 0 0\nv 1 1 1\nv 2 2 2\nf 1 2 3\n", "none of its triangles has an area"),
        "index.obj": (b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 9\n", "OBJ"),
        "vast.obj": (b"v 0 0 0\nv 1e12 0 0\nv 0 1e12 0\nf 1 2 3\n", "length_mm"),
        "pointer.glb": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        "lonely.gltf": (gltf, ".bin is missing"),
        "packed.gltf": (
            json.dumps({"extensionsRequired": ["KHR_draco_mesh_compression"]}).encode(),
            "compression",
        ),
        "words.gltf": (b"hello", "Expecting value"),
        "words.3mf": (b"hello", "not a zip"),
        "words.dae": (b"hello", "DAE"),
        "cut.step": (b"ISO-10303-21;\nHEADER;", "cut short"),
        "garbled.stp": (b"ISO-10303-21;\nHEADER;(((\nEND-ISO-10303-21;", "STP"),
    }
    for name, (data, _) in bad.items():
        (tmp_path / name).write_bytes(data)
    block.export(tmp_path / "good.stl")
    with pytest.raises(InputError) as raised:
        load_parts(tmp_path)
    lines = str(raised.value).splitlines()[1:]
    for line, (name, (_, cause)) in zip(lines, sorted(bad.items()), strict=True):
        assert cause in line.partition(f"{name}: ")[2], line


def test_wrong_arguments_say_what_to_do(tmp_path, caplog):
    (tmp_path / "gear.SLDPRT").touch()
    for arguments, message in [
        ((tmp_path,), "holds no STL"),
        ((tmp_path / "absent",), "no such folder"),
        ((tmp_path / "gear.SLDPRT",), "export it as"),
        ((tmp_path, "cubits"), "--units: unknown unit"),
    ]:
        with pytest.raises(InputError, match=message):
            load_parts(*arguments)
    assert "gear.SLDPRT: left out" in caplog.text


def test_a_mesh_file_holds_the_colours(load, block):
    block.visual.vertex_colors = (200, 30, 40, 255)
    stored = trimesh.load_mesh(io.BytesIO(load(block).mesh_file.read_bytes()), file_type="ply")
    assert stored.is_watertight
    assert (stored.visual.vertex_colors == (200, 30, 40, 255)).all()


def test_real_files_load_at_the_size_that_the_rules_give(samples, tmp_path, monkeypatch):
    monkeypatch.setenv("RGBD_DATA_CACHE", str(tmp_path))
    monkeypatch.setattr(prepare, "build_levels", lambda mesh: [surface.shade(mesh)])  # only the first is read
    with pytest.raises(InputError, match=r"(?s)3 CAD files.*featuretype.STL: states no unit"):
        load_parts(samples / "cad/formats")
    monkeypatch.setattr("rgbd_data.synth.cad.units.DOUBTFUL_LENGTHS", (0.5, 0.5))
    parts = {part.model: part for part in load_parts(samples / "cad/formats")}
    longest_mm = {
        "featuretype.STL": 5,
        "featuretype.3MF": 127,
        "featuretype.STEP": 127,
        "gltf/plate_8in.gltf": 196.2,
        "obj_textured/fuze.obj": 215.1,
        "pins.glb": 254,
        "robotiq_inner_finger.dae": 50.51,
        "t_brace_broken_texture.dae": 400.9,
    }
    assert {name: parts[name].extents_mm.max() for name in longest_mm} == pytest.approx(longest_mm, rel=1e-3)
    for name in ("featuretype.STEP", "iso4032_m10.step", "obj_missing_mtl/tube.obj"):
        assert not parts[name].coloured
    assert parts["doorstop_wedge.3mf"].coloured
    del parts["t_brace_broken_texture.dae"]  # trimesh finds nothing in it
    for name, part in parts.items():
        bounds = trimesh.load_scene(samples / "cad/formats" / name).to_mesh().bounds * part.to_mm
        ours = part.levels[0].vertices + part.centre_mm
        np.testing.assert_allclose([ours.min(0), ours.max(0)], bounds, atol=1e-2, err_msg=name)
