import pytest

from rgbd_data.errors import InputError
from rgbd_data.outdoor.vocabulary import Vocabulary

TEXTS = {
    "human": [
        "Person",
        "person walking",
        "personSitting",
        "people",
        "man on bike",
        "woman riding horse",
        "pedestrian_3",
    ],
    "animal": [
        "zebra",
        "Buffalo",
        "grizzly bear",
        "ponies",
        "white-tailed deer",
        "herd of cows",
        "dog occluded",
    ],
    "vehicle": [
        "Car occluded",
        "car crop",
        "carSide",
        "police car",
        "buses",
        "fire truck",
        "jet ski",
        "parked van",
    ],
    None: [
        "car door",
        "bus stop",
        "wheel of car",
        "hot dog",
        "teddy bear",
        "toy car",
        "statue of man",
        "mouse",
        "0",
    ],
}


@pytest.mark.parametrize("target", TEXTS)
def test_free_text_maps_by_its_head_noun(target):
    vocabulary = Vocabulary()
    assert {text: vocabulary.of_text(text).target for text in TEXTS[target]} == dict.fromkeys(
        TEXTS[target], target
    )


def test_groups_are_crowds():
    assert [Vocabulary().of_text(text).crowd for text in ("crowd", "group of people", "people")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.json", '{"Wombat": "animal", "0": "animal", "行人": "Human", "bicycle": null}'),
        ("map.yaml", "animal: [wombat, 0.0]\nhuman: [行人]\nignore: [bicycle]"),
        ("map.toml", 'wombat = "animal"\n0 = "animal"\n"行人" = "human"\nbicycle = "ignore"'),
    ],
)
def test_a_class_map_overrides_the_table(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig")
    vocabulary = Vocabulary(tmp_path / name)
    targets = [
        vocabulary.of_text(label).target for label in ("wombat occluded", "0", "行人", "Bicycles", "car")
    ]
    assert targets == ["animal", "animal", "human", None, "vehicle"]
    assert vocabulary.of_lineage(["Bicycle", "Land vehicle", "Vehicle"]).target is None


def test_a_class_map_to_an_unknown_class_is_refused(tmp_path):
    (tmp_path / "map.json").write_text('{"oak": "tree"}')
    with pytest.raises(InputError, match="'oak' maps to 'tree'"):
        Vocabulary(tmp_path / "map.json")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("no: ignore", "read as False; put it in quotes"),
        ("animal: [wombat, null]", "read as None"),
        ("animal: [rider]\nRider: human", "'Rider' maps to two classes"),
        ("animal:\n\t- wombat", "cannot be parsed: line 2: found character"),
    ],
)
def test_an_unclear_class_map_is_refused_in_one_line(tmp_path, text, cause):
    (tmp_path / "map.yaml").write_text(text)
    with pytest.raises(InputError, match=f"map.yaml: .*{cause}.*\\Z"):
        Vocabulary(tmp_path / "map.yaml")


@pytest.mark.parametrize(("typed", "label"), [("Ka\u0308fer", "K\xe4fer"), ("K\xe4fer", "red Ka\u0308fer")])
def test_a_class_map_matches_accents_in_either_unicode_form(tmp_path, typed, label):
    (tmp_path / "map.yaml").write_text(f"{typed}: vehicle", encoding="utf-8")
    assert Vocabulary(tmp_path / "map.yaml").of_text(label).target == "vehicle"
