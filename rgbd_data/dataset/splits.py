"""What the usual names of splits mean."""

import re
from collections.abc import Collection, Iterable
from typing import Literal

Role = Literal["train", "val", "test"]
SPLIT_WORD = re.compile(r"(?<![a-z])(trainval|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)(?![a-z])")
_SYNONYMS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


def split_named(*names: str) -> str | None:
    """The first split word in these names: `val` in `instances_val2017`."""
    return next((found[1] for name in names if (found := SPLIT_WORD.search(name.lower()))), None)


def plain_name(split: str) -> str:
    """`train`, `val` or `test` for another spelling of one of those; any other name as it is."""
    name = _SYNONYMS.get(split.lower(), split.lower())
    return name if name in _SYNONYMS.values() else split


def role_of(split: str) -> Role | None:
    """What a split is for. `trainval` and `train_pbr` are for training, and `train_test` is not."""
    words = SPLIT_WORD.findall(split.lower())
    roles: tuple[Role, ...] = ("test", "train", "val")
    return next((role for role in roles if any(word.startswith(role) for word in words)), None)


def splits_for(role: Role, splits: Iterable[str]) -> list[str]:
    return [split for split in splits if role_of(split) == role]


def held_out(splits: Collection[str]) -> list[str]:
    """The splits to score on by default: those for testing or, with none, those for validation.

    Of `test` and `test_kinect`, that is `test` alone.
    """
    found = splits_for("test", splits) or splits_for("val", splits)
    return [split for split in found if plain_name(split) == role_of(split)] or found
