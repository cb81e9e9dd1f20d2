"""One class for a name that was typed in several ways: `nut`, `Nut`, `nut ` and both Unicode forms."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from rgbd_data.dataset.selection import warn_of_like_names
from rgbd_data.formats.source import Contents
from rgbd_data.sample import Sample

log = logging.getLogger(__name__)
_UNSEEN = re.compile("[\0\u200b\ufeff]")  # padding, a zero-width space, a stray byte-order mark


def with_one_spelling(contents: Contents, quiet: bool = False) -> Contents:
    """The first spelling stands for all. Single letters and declared names keep their case."""
    classes: dict[str, int] = {}
    for name, id in contents.classes.items():
        classes.setdefault(_plain(name), id)
    warn_of_like_names(() if quiet else classes)
    first = {name.casefold(): name for name in reversed(classes)}
    spellings = {name: name for name in classes}

    def spelt(label: str) -> str:
        if label not in spellings:
            plain = _plain(label)
            as_it_is = plain in classes or len(plain) == 1
            spellings[label] = plain if as_it_is else first.setdefault(plain.casefold(), plain)
            if spellings[label] != plain and not quiet:
                log.warning("The label '%s' is taken to be '%s'.", label, spellings[label])
        return spellings[label]

    def samples() -> Iterator[Sample]:
        for sample in contents.samples:
            for instance in sample.instances:
                instance.label = spelt(instance.label)
            sample.labelled = sample.labelled and list(dict.fromkeys(map(spelt, sample.labelled)))
            yield sample

    return replace(contents, samples=samples(), classes=classes)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_UNSEEN.sub("", name).split()))
