"""New datasets from old ones: several merged into one, or one divided into other splits."""

import dataclasses
import hashlib
import itertools
import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from rgbd_data import __version__
from rgbd_data.dataset import Dataset
from rgbd_data.dataset.copying import check_split_name, make_ids_unique, samples_to_copy
from rgbd_data.dataset.model_files import ModelFile, copy_models, model_path, stored_symmetries
from rgbd_data.dataset.records import Record
from rgbd_data.dataset.selection import chosen_classes, keep_classes, warn_of_like_names
from rgbd_data.dataset.splits import plain_name, splits_for
from rgbd_data.dataset.writer import MAX_SAMPLES, DatasetWriter, picture_path, write_picture
from rgbd_data.errors import InputError
from rgbd_data.importing.importer import Imported
from rgbd_data.runtime.files import MANIFEST, file_hash
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Sample

_SAMPLES_PER_STEP = 500


def merge_datasets(
    datasets: Sequence[str | Path], out: str | Path, *, classes: Sequence[str] | None = None
) -> Imported:
    """Copy several datasets into the dataset `out`. Classes and splits match by name. A stopped call resumes.

    A picture stays labelled for its own set's classes only, unless it is `exhaustive`, so another set's
    objects in it are no background. Spellings of one split, such as `val` and `valid`, become one split.
    """
    origins = [Dataset(root) for root in datasets]
    if len({origin.root.resolve() for origin in origins}) < len(origins):
        raise InputError("a dataset is named twice; name each once")
    known = dict.fromkeys(name for origin in origins for name in origin.classes)
    kept = chosen_classes(classes, known)
    warn_of_like_names(kept)
    samples: list[Sample] = []
    models: dict[str, ModelFile] = {}
    for number, origin in enumerate(origins, 1):
        own = samples_to_copy(origin, None)
        for sample in own:
            if sample.labelled is None and not sample.exhaustive and not set(origin.classes).issuperset(kept):
                sample.labelled = origin.classes
        own = list(keep_classes(own, classes))
        _gather_models(own, origin.root, models, f"set-{number}")
        samples += own
    names = dict.fromkeys(split for origin in origins for split in origin.splits)
    spellings = Counter(map(plain_name, names))
    merged = {name: plain_name(name) if spellings[plain_name(name)] > 1 else name for name in names}
    for number, sample in enumerate(samples, 1):
        sample.id, sample.split = number, merged[sample.split]
    splits = list(dict.fromkeys(merged.values()))
    recipe = {"command": "merge", "sources": [_description(origin) for origin in origins]}
    return _write(samples, models, Path(out), kept, splits, recipe)


def split_dataset(
    dataset: str | Path,
    out: str | Path,
    shares: Mapping[str, float] | None = None,
    *,
    only: str | None = None,
    seed: int = 0,
    in_order: bool = False,
    classes: Sequence[str] | None = None,
) -> Imported:
    """Copy a dataset into `out`, with its pictures dealt to the splits that `shares` names, in that ratio.

    Test splits stay as they are, unless `shares` names one or the set has no other.
    With `only`, that split alone is dealt and the others stay. Each class is spread over the splits as
    evenly as the pictures allow; `in_order` gives each split one unbroken run instead, as video needs.
    Copies of one picture stay together. A stopped call resumes.
    """
    shares = dict(shares or {"train": 0.9, "val": 0.1})
    for name, share in shares.items():
        check_split_name(name, "--shares")
        if not 0 < share < math.inf:
            raise InputError(f"--shares: that of {name} must be a positive number, not {share}")
    origin = Dataset(dataset)
    tests = [] if splits_for("test", shares) else splits_for("test", origin.splits)
    dealt = (
        origin.find_splits(only) if only else [name for name in origin.splits if name not in tests] or tests
    )
    kept = chosen_classes(classes, origin.classes)
    samples = samples_to_copy(origin, classes)
    make_ids_unique(samples)
    samples.sort(key=lambda sample: sample.id)
    groups = _same_pictures([sample for sample in samples if sample.split in dealt])
    if len(groups) < len(shares):
        raise InputError(f"{origin.root}: {len(groups)} different pictures cannot fill {len(shares)} splits")
    _deal(groups if in_order else _by_rarest_class(groups, seed), shares, in_order)
    models: dict[str, ModelFile] = {}
    _gather_models(samples, origin.root, models, "")
    splits = list(dict.fromkeys([*shares, *(name for name in origin.splits if name not in dealt)]))
    settings = {"shares": list(shares.items()), "only": only, "seed": seed, "in_order": in_order}
    recipe = {"command": "split", "settings": settings, "sources": [_description(origin)]}
    return _write(samples, models, Path(out), kept, splits, recipe)


def _same_pictures(samples: list[Sample]) -> list[list[Sample]]:
    groups: dict[str, list[Sample]] = {}
    for sample, digest in zip(
        samples, thread_map(lambda one: file_hash(one.rgb_path), samples, chunk_size=32), strict=True
    ):
        groups.setdefault(digest, []).append(sample)
    return list(groups.values())


def _by_rarest_class(groups: list[list[Sample]], seed: int) -> list[list[Sample]]:
    """Shuffled, but with the pictures of each class in a row, so that dealing in turn spreads the class."""
    random.Random(seed).shuffle(groups)
    counts = Counter(label for group in groups for label in {one.label for one in group[0].instances})

    def rarest(group: list[Sample]) -> tuple[float, str]:
        return min(((counts[one.label], one.label) for one in group[0].instances), default=(math.inf, ""))

    return sorted(groups, key=rarest)


def _deal(groups: list[list[Sample]], shares: dict[str, float], in_order: bool) -> None:
    """Each split gets one group at least. Its turns are evenly spaced or, `in_order`, all in a row."""
    counts = dict.fromkeys(shares, 1)
    for _ in range(len(groups) - len(shares)):
        counts[min(shares, key=lambda name: (counts[name] + 0.5) / shares[name])] += 1
    turns = [((turn + 0.5) / count, name) for name, count in counts.items() for turn in range(count)]
    for group, (_, name) in zip(groups, turns if in_order else sorted(turns), strict=True):
        for sample in group:
            sample.split = name


def _gather_models(samples: list[Sample], root: Path, models: dict[str, ModelFile], prefix: str) -> None:
    """Add the samples' meshes to `models`. One whose name another mesh has taken moves under `prefix`."""
    poses = [one.pose for sample in samples for one in sample.instances if one.pose]
    names, symmetries = {}, stored_symmetries(root)
    for model in dict.fromkeys(pose.model for pose in poses):
        if (mesh := model_path(root, model)).is_file():
            is_taken = model in models and file_hash(models[model].mesh) != file_hash(mesh)
            names[model] = f"{prefix}/{model}" if is_taken else model
            if names[model] not in models or models[names[model]].symmetries is None:
                models[names[model]] = ModelFile(mesh, symmetries.get(model))
    for pose in poses:
        pose.model = names.get(pose.model, pose.model)


def _description(origin: Dataset) -> Record:
    hashes = "".join(map(file_hash, [origin.root / MANIFEST, *origin.splits.values()]))
    return {"sha256": hashlib.sha256(hashes.encode()).hexdigest(), "recipe": origin.recipe}


def _write(
    samples: list[Sample],
    models: dict[str, ModelFile],
    out: Path,
    classes: list[str],
    splits: list[str],
    recipe: Record,
) -> Imported:
    if not 0 < len(samples) <= MAX_SAMPLES:
        raise InputError(f"{out}: would hold {len(samples):,} samples, but a set holds 1 to {MAX_SAMPLES:,}")
    if len({name.casefold() for name in splits}) < len(splits):
        raise InputError(f"{out}: two of the splits {', '.join(splits)} differ only in case; rename one")
    recipe = recipe | {"classes": classes, "libraries": {"rgbd-data": __version__}}
    with DatasetWriter(out, classes, recipe) as writer:
        rest = itertools.islice(enumerate(samples), writer.count, None)
        copies = thread_map(lambda numbered: _copy(*numbered, out), rest, chunk_size=32)
        left = len(samples) - writer.count
        for step in itertools.batched(
            tqdm(copies, "Copying", left, False, unit=" photos", disable=None),
            _SAMPLES_PER_STEP,
            strict=False,
        ):
            writer.add(step)
        copy_models(models, out)
        photos = dict.fromkeys(splits, 0) | Counter(sample.split for sample in samples)
        return Imported(writer.finish(splits), photos, writer.boxes, [])


def _copy(index: int, sample: Sample, root: Path) -> Sample:
    copy = dataclasses.replace(sample, rgb_path=picture_path(root, "rgb", index, sample.rgb_path.suffix))
    write_picture(copy.rgb_path, sample.rgb_path.read_bytes())
    if sample.depth_path:
        copy.depth_path = picture_path(root, "depth", index, sample.depth_path.suffix)
        write_picture(copy.depth_path, sample.depth_path.read_bytes())
    return copy
