"""What a label means: its class, and what it says of the place. The word lists are in `vocabulary.toml`."""

import itertools
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rgbd_data.errors import InputError
from rgbd_data.outdoor import CLASSES
from rgbd_data.runtime.files import name_key, read_document

_ROOTS = {"human": "person", "animal": "animal", "vehicle": "vehicle"}  # as Open Images names them
_NO_CLASS = (None, False, "", "ignore", "none")
_LINKS = {"at", "behind", "by", "from", "in", "of", "on", "with"}


@dataclass(frozen=True, slots=True)
class Meaning:
    lineage: tuple[str, ...]  # the label's name, then ever wider names for the same thing
    target: str | None  # one of CLASSES
    scene: str | None = None  # outdoor, indoor, doubtful or anywhere
    crowd: bool = False


class Vocabulary:
    """The built-in table, under the entries of a user's `class_map` file."""

    def __init__(self, class_map: Path | None = None) -> None:
        table = read_document(Path(__file__).with_suffix(".toml"))
        self._modifiers, self._depictions, self._crowds, self._none = (
            set(_names(table[key])) for key in ("modifiers", "depictions", "crowds", "none")
        )
        self._targets = {name: key for key, names in table["classes"].items() for name in _names(names)}
        self._scenes = {name: "outdoor" for name, target in self._targets.items() if target == "vehicle"}
        for scene, names in table["animals"].items():
            self._targets |= dict.fromkeys(_names(names), "animal")
            self._scenes |= dict.fromkeys(_names(names), scene)
        self._scenes |= {name: scene for scene, names in table["scenes"].items() for name in _names(names)}
        self.overrides = _read_class_map(class_map) if class_map else {}
        self._known: dict[str, Meaning] = {}

    def of_lineage(self, names: Sequence[str]) -> Meaning:
        """The meaning of an Open Images class, given its name and then those of its ancestors."""
        lineage = tuple(map(_plain, names))
        target = next((target for target, root in _ROOTS.items() if root in lineage), None)
        if self._none.intersection(lineage):
            target = None
        target = next((self.overrides[name] for name in lineage if name in self.overrides), target)
        scenes = [self._scenes[name] for name in lineage if name in self._scenes]
        if "toy" in lineage and lineage[0] in self._none:
            scenes = ["doubtful"]
        return Meaning(lineage, target, scenes[0] if scenes else None)

    def of_text(self, label: str) -> Meaning:
        """The meaning of free text, by its head noun: "red car occluded" is a car, "car door" is not."""
        if label not in self._known:
            self._known[label] = self._interpret(label)
        return self._known[label]

    def _interpret(self, label: str) -> Meaning:
        words = re.findall(r"[^\W\d_]+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)))
        crowd = not self._crowds.isdisjoint(words)
        phrase = self._noun_phrase([word for word in words if word not in self._modifiers])
        endings = [" ".join(phrase[start:]) for start in range(len(phrase))]
        name = _first_in(endings, self._none) or _first_in(endings, self._targets | self._scenes)
        if not self._depictions.isdisjoint(words):
            name, endings = None, []
        target = self._targets.get(name or "")
        if (own := _first_in([_plain(label), *endings], self.overrides)) is not None:
            target = self.overrides[own]
        name = own or name or _plain(label)
        lineage = (name, _ROOTS[target]) if target else (name,)
        return Meaning(lineage, target, self._scenes.get(name), crowd)

    def _noun_phrase(self, words: list[str]) -> list[str]:
        """The words up to the first link or participle: "old man" of "old man riding a horse"."""
        if len(words) > 2 and words[0] in self._crowds and words[1] == "of":
            words = words[2:]
        words = [word for word in words if word not in self._crowds] or words
        for end, word in enumerate(words[1:], 1):
            is_noun = word in self._scenes or word == "crossing"
            if word in _LINKS or (word.endswith("ing") and len(word) > 5 and not is_noun):
                return words[:end]
        return words


def is_outdoor(meanings: Iterable[Meaning]) -> bool:
    """For photos of anything: some label speaks for outdoors, and none against."""
    scenes = {meaning.scene for meaning in meanings}
    return "outdoor" in scenes and scenes.isdisjoint(("indoor", "doubtful"))


def is_indoor(meanings: Iterable[Meaning]) -> bool:
    """For photos that a user offers as outdoor: some label speaks for indoors, and none against."""
    scenes = {meaning.scene for meaning in meanings}
    return "indoor" in scenes and "outdoor" not in scenes


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",")]


def _plain(label: str) -> str:
    """Also without the gloss of later Open Images lists: "Jaguar (Animal)"."""
    return " ".join(name_key(re.sub(r" \(.*\)$|_", " ", label)).split())


def _first_in(names: Iterable[str], table: Container[str]) -> str | None:
    """The first of `names` that the table has, as it stands or in the singular."""
    forms = (
        (name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)) for name in names
    )
    return next((form for form in itertools.chain(*forms) if form in table), None)


def _read_class_map(path: Path) -> dict[str, str | None]:
    """Entries are `label: class` or `class: [labels]`; the class `ignore` takes a label out."""
    entries = read_document(path)
    if not isinstance(entries, dict):
        raise InputError(f'{path}: must map labels to classes, as in {{"wombat": "animal"}}')
    overrides: dict[str, str | None] = {}
    for key, value in entries.items():
        for label, target in [(item, key) for item in value] if isinstance(value, list) else [(key, value)]:
            target = _plain(target) if isinstance(target, str) else target
            if target not in CLASSES and target not in _NO_CLASS:
                raise InputError(f"{path}: '{label}' maps to '{target}'; use {', '.join(CLASSES)} or ignore")
            name, target = _label_name(label, path), target if target in CLASSES else None
            if overrides.setdefault(name, target) != target:
                raise InputError(f"{path}: '{label}' maps to two classes; keep one")
    return overrides


def _label_name(label: object, path: Path) -> str:
    """A label is text or a class number. YAML reads a bare `no`, `on` or `null` as something else."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if isinstance(label, bool) or not isinstance(label, str | int):
        raise InputError(f"{path}: one label is read as {label}; put it in quotes")
    return _plain(str(label))
