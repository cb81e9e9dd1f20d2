import codecs

import pytest

from rgbd_data.errors import InputError
from rgbd_data.synth.cad import load_parts


@pytest.fixture
def folder(tmp_path, block):
    (tmp_path / "nut").mkdir()
    for name in ("nut/a.stl", "nut/b.stl", "c.stl"):
        block.export(tmp_path / name)
    return tmp_path


def test_settings_reach_the_part(folder):
    text = '["nut/a.stl"]\nlength_mm = 100\ncolour = "#c02010"\nmaterial = "Metal"\nup = "-y"\n'
    (folder / "parts.toml").write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())
    _, a, b = load_parts(folder, "cm")
    assert (a.extents_mm.tolist(), a.material, a.coloured) == ([100, 50, 25], "metal", True)
    assert (a.levels[0].colours == (192, 32, 16)).all()
    assert (a.rest_up.tolist(), a.rest_probability.tolist()) == ([[0, -1, 0]], [1])
    assert (b.to_mm, b.material, b.coloured) == (10, None, False)


def test_a_name_beats_a_pattern_and_a_nearer_file_beats_both(folder):
    (folder / "parts.toml").write_text('["c.stl"]\nunit = "cm"\n["*"]\nlength_mm = 8\nmaterial = "wood"\n')
    (folder / "nut/parts.toml").write_text('["b.stl"]\nunit = "inch"\n')
    parts = load_parts(folder)
    assert [part.to_mm for part in parts] == [10, 0.2, 25.4]
    assert {part.material for part in parts} == {"wood"}


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        ("nut/Parts.toml", "a.stl"),
        ("nut/parts.toml.txt", "a.*"),
        ("parts.toml", "nut/a.stl"),
        ("parts.toml", "a.stl"),
    ],
)
def test_a_file_is_found_where_and_as_people_save_it(folder, name, heading):
    (folder / name).write_text(
        f'["{heading}"]\nunit = "cm"\n' + '["c.stl"]\nunit = "m"' * (name == "parts.toml")
    )
    assert [part.to_mm for part in load_parts(folder / "nut")] == [10, 1]


def test_one_file_ignores_the_entries_of_its_neighbours(folder):
    (folder / "nut/parts.toml").write_text('["a.stl"]\nunit = "cm"\n["b.stl"]\nunit = "m"\n')
    assert load_parts(folder / "nut/a.stl")[0].to_mm == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["d.stl"]\nunit = "mm"', "matches no CAD file"),
        ('["nuts/*"]\nunit = "mm"', "matches no CAD file"),
        ('[c.stl]\nunit = "mm"', "in quotes"),
        ('["c.stl"]\nscale = 2', "unknown setting 'scale'"),
        ('["c.stl"]\nunit = "cubit"', "unknown unit"),
        ('["c.stl"]\nunit = "mm"\nlength_mm = 3', "not both"),
        ('["c.stl"]\nlength_mm = nan', "not a positive number"),
        ('["c.stl"]\ncolour = [0.5, 0.2, 0.1]', "no colour"),
        ('["c.stl"]\nmaterial = "cheese"', "unknown material"),
        ('["c.stl"]\nup = [0, 0, 0]', "no direction"),
        ('["c.stl"', "cannot be parsed"),
    ],
)
def test_a_slip_is_named(folder, text, message):
    (folder / "parts.toml").write_text(text)
    with pytest.raises(InputError, match=f"parts.toml.*{message}"):
        load_parts(folder)
