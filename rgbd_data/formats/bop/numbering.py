"""The numbers that an export gives to scenes and objects."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rgbd_data.formats.bop.reader import MODEL_FILE
from rgbd_data.sample import Sample

_FRAMES_PER_SCENE = 1000


def scene_ids(samples: Iterable[Sample]) -> dict[int, int]:
    """By `Sample.id`. Each split's scenes count from 0."""
    counts: Counter[str] = Counter()
    ids = {}
    for sample in samples:
        ids[sample.id] = counts[sample.split] // _FRAMES_PER_SCENE
        counts[sample.split] += 1
    return ids


def object_ids(samples: Iterable[Sample], classes: Sequence[str]) -> dict[tuple[str, str], int]:
    """Each mesh of each class is an object. Meshes that are named as BOP's keep their numbers."""
    used = {(one.label, one.pose.model) for sample in samples for one in sample.instances if one.pose}
    keys = sorted(used, key=lambda key: (classes.index(key[0]), key[1]))
    ids = [int(found[1]) for _, model in keys if (found := MODEL_FILE.fullmatch(model))]
    return dict(zip(keys, ids if len(set(ids)) == len(keys) else range(1, len(keys) + 1), strict=True))
