"""Choosing classes, and keeping only those."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import name_key
from rgbd_data.sample import Sample

log = logging.getLogger(__name__)


def chosen_classes(wanted: Sequence[str] | None, known: Collection[str]) -> list[str]:
    """The `wanted` classes in their own order or, with none, all that are known."""
    if unknown := [name for name in wanted or () if name not in known]:
        raise InputError(f"--classes: there is no class '{unknown[0]}', only: {', '.join(known) or 'none'}")
    return list(dict.fromkeys(wanted or known))


def keep_classes(samples: Iterable[Sample], wanted: Sequence[str] | None) -> Iterator[Sample]:
    """Take other classes out of the samples. A picture that is labelled for none that is left goes too."""
    for sample in samples:
        if wanted:
            kept = [instance for instance in sample.instances if instance.label in wanted]
            sample.exhaustive &= len(kept) == len(sample.instances)
            sample.instances = kept
            if sample.labelled is not None:
                sample.labelled = [name for name in sample.labelled if name in wanted]
                if not sample.labelled and not sample.instances:
                    continue
        yield sample


def warn_of_like_names(classes: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for name in classes:
        if (other := first.setdefault(name_key(" ".join(name.split())), name)) != name:
            log.warning("'%s' and '%s' are two classes. If they are one, spell them alike.", other, name)
