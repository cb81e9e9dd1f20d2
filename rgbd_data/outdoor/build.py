"""Building an outdoor set: gather candidates, choose among them, add depth, and describe the result."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from rgbd_data.dataset.records import Record
from rgbd_data.dataset.writer import DatasetWriter
from rgbd_data.errors import InputError
from rgbd_data.formats.source import Contents, Source
from rgbd_data.importing.depth_stage import depth_stage
from rgbd_data.importing.importer import Imported, write_dataset
from rgbd_data.outdoor import CLASSES, PAPER_SIZE, PAPER_SPLITS
from rgbd_data.outdoor.curation import Candidate, Curation, class_counts
from rgbd_data.outdoor.provenance import describe
from rgbd_data.outdoor.selection import Selection
from rgbd_data.outdoor.sources.download import CONNECTIONS, Downloader, Unreachable
from rgbd_data.outdoor.sources.open_images import open_images_candidates
from rgbd_data.outdoor.sources.open_images_files import Lists, fetch_lists, find_lists
from rgbd_data.outdoor.sources.own_photos import own_candidates
from rgbd_data.outdoor.sources.places import places_candidates
from rgbd_data.outdoor.vocabulary import Vocabulary
from rgbd_data.runtime.devices import usable_cores
from rgbd_data.runtime.files import MANIFEST, PROGRESS, read_document

_LOCAL_OPTIONS = (
    "To build from files on disk, give --open-images DIR, --places DIR, or --images DIR with --labels."
)


@dataclass
class Built:
    written: Imported
    boxes: dict[str, dict[str, int]]  # by split and class, without crowds
    unmapped: Counter[str]  # boxes of each label that has no class
    passed_over: Counter[str]  # photos, by reason


def build_outdoor(
    out: str | Path = "data/outdoor",
    *,
    open_images: str | Path | None = None,
    places: str | Path | None = None,
    images: Sequence[str | Path] = (),
    labels: Sequence[str | Path] = (),
    download: bool = False,
    mirror: str | None = None,
    class_map: str | Path | None = None,
    any_scene: bool = False,
    n: int = PAPER_SIZE,
    seed: int = 0,
    depth: str | Path | None = "dpt-hybrid",
    device: str = "auto",
    ray: str | None = None,
) -> Built:
    """Write `n` photos as the dataset `out`, or all usable ones if there are fewer. A stopped call resumes.

    Open Images is downloaded if there is no local source, or with `download` or a `mirror`. `labels` holds
    one entry for each of `images`, or none if the labels lie with the photos. See `docs/outdoor.md`.
    """
    out = Path(out)
    whole = Source(Path(), out=out)  # gathers what every source skips
    local = _LocalSources.of(whole, open_images, places, images, labels)
    curation = Curation(Vocabulary(Path(class_map) if class_map else None), seed, any_scene)
    recipe: Record = {
        "outdoor": {"n": n, "seed": seed, "any_scene": any_scene, "class_map": curation.vocabulary.overrides}
    }
    earlier = _earlier_recipe(out)
    DatasetWriter(out, CLASSES, earlier | recipe).refuse_other_contents()

    online = download or bool(mirror) or not (open_images or places or images)
    with ExitStack() as stack:
        with _workers(online, mirror) as (pool, downloader):
            lists = _fetch_lists(downloader, pool) if downloader else None
            stage = stack.enter_context(depth_stage(depth, device, ray, cached=True))
            sources = local.candidates(curation, n)
            if lists:
                sources.append(open_images_candidates(lists, whole, curation, n, downloader))
            candidates = _in_turns(sources, curation, earlier.get("not_downloaded", {}))
            samples = Selection(candidates, whole, pool).choose(n) if candidates else []
        if not samples:
            raise InputError(_why_nothing(curation, whole))

        remote = {candidate.name for candidate in candidates if candidate.remote}
        recipe["not_downloaded"] = {name: cause for name, cause in whole.skipped if name in remote}
        contents = Contents(samples, {name: id for id, name in enumerate(CLASSES, 1)}, list(PAPER_SPLITS))
        written = write_dataset(contents, whole, out, recipe, depth=stage)
    by_split = {split: written.dataset.samples(split) for split in PAPER_SPLITS}
    boxes = {
        split: dict(
            zip(CLASSES, class_counts([one for sample in part for one in sample.instances]), strict=True)
        )
        for split, part in by_split.items()
    }
    describe(out, list(itertools.chain(*by_split.values())), boxes, curation.unmapped, seed)
    return Built(written, boxes, curation.unmapped, curation.passed_over)


@dataclass
class _LocalSources:
    open_images: Source | None
    places: Source | None
    own: list[Source]

    @classmethod
    def of(
        cls,
        whole: Source,
        open_images: str | Path | None,
        places: str | Path | None,
        images: Sequence[str | Path],
        labels: Sequence[str | Path],
    ) -> _LocalSources:
        def source(photos: str | Path, labels: str | Path | None = None) -> Source:
            if labels is None or Path(labels) == Path(photos):
                return replace(whole, path=Path(photos))
            return replace(whole, path=Path(labels), images=Path(photos))

        if places and not images and len(labels) == 1:
            return cls(source(open_images) if open_images else None, source(places, labels[0]), [])
        if labels and len(labels) != len(images):
            raise InputError("give --labels once for each --images, in the same order, or not at all")
        own = [source(*pair) for pair in itertools.zip_longest(images, labels)]
        return cls(source(open_images) if open_images else None, source(places) if places else None, own)

    def candidates(self, curation: Curation, n: int) -> list[list[Candidate]]:
        sources = [own_candidates(source, curation) for source in self.own]
        if self.places:
            sources.append(places_candidates(self.places, curation))
        if self.open_images:
            sources.append(
                open_images_candidates(find_lists(self.open_images), self.open_images, curation, n)
            )
        return sources


def _earlier_recipe(out: Path) -> Record:
    """The recipe of the stopped or finished set in `out`, if there is one."""
    for path in (out / PROGRESS / "state.json", out / MANIFEST):
        if path.is_file() and isinstance(document := read_document(path), dict):
            return document.get("recipe", {})
    return {}


@contextmanager
def _workers(download: bool, mirror: str | None) -> Iterator[tuple[Executor, Downloader | None]]:
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(CONNECTIONS if download else usable_cores())
        # This comes after the downloader's closing, which ends its jobs.
        stack.callback(pool.shutdown, cancel_futures=True)
        try:
            yield pool, stack.enter_context(Downloader(mirror)) if download else None
        except Unreachable as error:
            raise InputError(
                f"Open Images cannot be downloaded: {error}. Check the network and run this again; "
                f"what has arrived is kept.\n{_LOCAL_OPTIONS}"
            ) from error


def _fetch_lists(downloader: Downloader, pool: Executor) -> Lists:
    try:
        return fetch_lists(downloader, pool)
    except InputError as error:
        raise Unreachable(str(error)) from error


def _in_turns(
    sources: list[list[Candidate]], curation: Curation, given_up: dict[str, str]
) -> list[Candidate]:
    """Each source in its seeded order, taking turns, so that a large one does not crowd out a small one.

    Downloads that an earlier run of this set gave up on fail again, so that it makes the same choice.
    """
    shuffled = [sorted(source, key=lambda candidate: curation.lot(candidate.name)) for source in sources]
    candidates = [candidate for turn in itertools.zip_longest(*shuffled) for candidate in turn if candidate]
    for candidate in candidates:
        if candidate.remote and candidate.name in given_up:
            candidate.load = partial(_fail, given_up[candidate.name])
    return candidates


def _fail(cause: str) -> NoReturn:
    raise InputError(cause)


def _why_nothing(curation: Curation, whole: Source) -> str:
    lines = [f"{count:,} photos {reason}" for reason, count in curation.passed_over.items()]
    if curation.unmapped:
        listed = ", ".join(f"{label} {count:,}" for label, count in curation.unmapped.most_common(10))
        lines.append(f"labels with no class, which --class-map can give them: {listed}")
    lines += [f"skipped {file}: {cause}" for file, cause in whole.skipped[:10]]
    return "\n  ".join(["the sources hold no usable photo", *lines])
