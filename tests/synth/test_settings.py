import pytest

from rgbd_data.errors import InputError
from rgbd_data.synth.settings import Settings


def test_text_and_python_values_mean_the_same():
    typed = Settings.of(size="640X480", objects="2:4", distance="500", roll="-20:-10", seed="3")
    assert typed == Settings.of(size=(640, 480), objects=[2, 4], distance=500, roll=(-20, -10), seed=3)
    assert (typed.size, typed.distance) == ((640, 480), (500, 500))


def test_the_paper_recipe_is_stgan_with_dpt_hybrid():
    assert Settings.of(recipe="paper") == Settings.of(placement="stgan", depth="dpt-hybrid")


@pytest.mark.parametrize(
    "words",
    [
        "--distance 0.5:1.4",
        "--distance 900:500",
        "--distance nan",
        "--objects 1.5",
        "--size 99999",
        "--x 1:2:3",
    ],
)
def test_a_malformed_option_is_wrong_usage(cli, words):
    result = cli("synth", "--cad", "unread", *words.split())
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sensor": "kinect", "depth": "dpt-hybrid"}, "needs metric depth"),
        ({"placement": "surface", "roll": 10}, "no effect"),
        ({"placement": "random", "compositor": "a"}, "not used"),
        ({"colour": "red"}, "no such setting"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Settings.of(**options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.toml", 'objects = "2:4"\r\nseed = 5\r\ncamera = "c.json"\r\n'),
        ("a.YAML", "objects: [2, 4]\r\nseed: 5\r\ncamera: c.json\r\n"),
        ("a.json", '{"objects": [2, 4], "seed": 5, "camera": "c.json"}'),
    ],
)
def test_a_settings_file_yields_to_options_and_anchors_its_paths(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
    expected = Settings.of(objects=(2, 4), seed=7, camera=tmp_path / "c.json")
    assert Settings.from_file(tmp_path / name, seed=7, objects=None) == expected


def test_a_yaml_range_is_read_as_typed(tmp_path):
    (tmp_path / "a.yml").write_text("objects: 5\nx: 0:0.5\npitch: -2:2.5\nroll: 3:8")
    settings = Settings.from_file(tmp_path / "a.yml")
    assert (settings.objects, settings.x, settings.pitch, settings.roll) == (
        (5, 5),
        (0, 0.5),
        (-2, 2.5),
        (3, 8),
    )
