"""Pictures that lie in more than one split.

Exact copies share a digest. For the rest, fingerprints name each picture's closest match in an earlier split,
and the two files are then compared, because a fixed camera gives all its pictures one coarse layout.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from rgbd_data.audit.findings import Finding, short_name
from rgbd_data.audit.pictures import Reading, read_small_rgb
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Sample

_MIN_CORRELATION = 0.9
_TREES, _LEAF = 8, 1024
_COMPARED_SIDE = 64
_SAME_LEVELS = 12, 30, 30  # resizing and compression change no cell's Y, Cr and Cb by more
_NEAR_CORRELATION = 0.7


def leak_findings(samples: Sequence[Sample], readings: Sequence[Reading], root: Path) -> Iterator[Finding]:
    """`samples` are in the order of their splits."""
    firsts: dict[bytes, Sample] = {}
    distinct = []
    for sample, reading in zip(samples, readings, strict=True):
        if reading.fingerprints is not None:
            first = firsts.setdefault(reading.digest, sample)
            if first.split != sample.split:
                yield _leak("duplicate", sample, first, False, root)
            else:
                distinct.append((sample, reading.fingerprints))
    yield from _lookalikes(distinct, root)


def _lookalikes(known: Sequence[tuple[Sample, np.ndarray]], root: Path) -> Iterator[Finding]:
    ranks = {split: rank for rank, split in enumerate(dict.fromkeys(sample.split for sample, _ in known))}
    if len(ranks) < 2:
        return
    splits = np.array([ranks[sample.split] for sample, _ in known])
    match, correlation = closest_earlier(np.concatenate([both for _, both in known]), splits.repeat(2))

    def judge(index: int) -> Finding | None:
        other, mirrored = divmod(match[2 * index], 2)
        return _compare(known[index][0], known[other][0], bool(mirrored), root)

    suspects = np.flatnonzero(correlation[::2] >= _MIN_CORRELATION).tolist()
    yield from filter(None, thread_map(judge, suspects, chunk_size=32))


def closest_earlier(vectors: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each unit vector, the index of the closest one of a lower rank, and their correlation, or -1.

    Only vectors that share a leaf of a random projection tree are compared, so the work grows as their
    number, not as its square.
    """
    match, correlation = np.zeros(len(vectors), int), np.full(len(vectors), -1, np.float32)
    rng = np.random.default_rng(0)
    for _ in range(_TREES if len(vectors) > _LEAF else 1):
        for leaf in _leaves(vectors, np.arange(len(vectors)), rng):
            for rank in np.unique(ranks[leaf])[1:]:
                later, earlier = leaf[ranks[leaf] == rank], leaf[ranks[leaf] < rank]
                alike = vectors[later] @ vectors[earlier].T
                best = alike.max(axis=1)
                better = best > correlation[later]
                match[later[better]] = earlier[alike.argmax(axis=1)[better]]
                correlation[later[better]] = best[better]
    return match, correlation


def _leaves(vectors: np.ndarray, members: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(members) <= _LEAF:
        yield members
        return
    order = np.argsort(vectors[members] @ rng.standard_normal(vectors.shape[1], np.float32))
    for half in np.array_split(members[order], 2):
        yield from _leaves(vectors, half, rng)


def _compare(sample: Sample, other: Sample, mirrored: bool, root: Path) -> Finding | None:
    first, second = _shrunk(sample.rgb_path), _shrunk(other.rgb_path)
    second = cv2.flip(second, 1) if mirrored else second
    if (cv2.absdiff(first, second) <= _SAME_LEVELS).all():
        return _leak("duplicate", sample, other, mirrored, root)
    if cv2.matchTemplate(_detail(first), _detail(second), cv2.TM_CCORR_NORMED).item() >= _NEAR_CORRELATION:
        return _leak("near-duplicate", sample, other, mirrored, root)
    return None


def _leak(kind: str, sample: Sample, other: Sample, mirrored: bool, root: Path) -> Finding:
    same = kind == "duplicate"
    twin = f"{short_name(other.rgb_path, root)} in {other.split!r}" + ", mirrored" * mirrored
    message = f"is in {sample.split!r}, and is {'the same picture' if same else 'nearly the same'} as {twin}"
    return Finding(kind, sample.rgb_path, message, "error" if same else "warning", sample.rgb_path)


def _shrunk(path: Path) -> np.ndarray:
    rgb, _ = read_small_rgb(path, 6 * _COMPARED_SIDE)
    return cv2.resize(
        cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), (_COMPARED_SIDE, _COMPARED_SIDE), interpolation=cv2.INTER_AREA
    )


def _detail(ycrcb: np.ndarray) -> np.ndarray:
    """Without the coarse layout, which the fingerprints have matched already."""
    levels = ycrcb[..., 0].astype(np.float32)
    return levels - cv2.GaussianBlur(levels, (0, 0), 3)
