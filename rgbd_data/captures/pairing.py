"""Which files of a folder are colour pictures, and which depth file goes with each.

Two files are a pair if their paths differ only in words such as rgb, color and depth, or besides that only in
time stamps that lie close together.
"""

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from rgbd_data.captures.depth_files import ARRAY_SUFFIXES
from rgbd_data.errors import InputError
from rgbd_data.images import PHOTO_SUFFIXES, open_picture
from rgbd_data.runtime.files import name_key

MAX_GAP_S = 0.02  # as in TUM's own tools; frames at 30 Hz are 0.033 s apart
_COLOUR = {"color", "colors", "colour", "colours", "gray", "grey", "rgb"}
_DEPTH = {"depth", "depths"}
_ALIGNED = {"align", "aligned", "registered", "transformed"}
_FILLERS = {"colormap", "image", "images", "img", "imgs", "raw", "to"}
_RECTIFIED = {"rect", "rectified", "undistorted"}
_ROLES = _COLOUR | _DEPTH | _ALIGNED | _RECTIFIED | _FILLERS
_OTHER_STREAMS = {"confidence", "infra", "infrared", "ir", "mask", "masks"}
_LOSSLESS = {".pgm", ".png", ".tif", ".tiff"}
_STAMP = re.compile(r"\d+\.\d+|\d{13,}")


class Pairing(NamedTuple):
    pairs: list[tuple[Path, Path | None]]  # each colour picture, with its depth if it has one
    spare: list[Path]  # depth files with no colour picture


class _CaptureFile(NamedTuple):
    path: Path
    words: tuple[str, ...]  # of its path from the folder, without the time stamp
    seconds: float | None
    holds_depth: bool

    @property
    def key(self) -> tuple[tuple[str, ...], float | None]:
        return tuple(word for word in self.words if word not in _ROLES), self.seconds

    @property
    def role(self) -> str:
        """The last word for colour or depth, but not the one in `aligned_depth_to_color`."""
        words = [word for before, word in itertools.pairwise(("", *self.words)) if before != "to"]
        return next((word for word in reversed(words) if word in _COLOUR or word in _DEPTH), "")

    @property
    def named_depth(self) -> bool:
        return self.role in _DEPTH

    @property
    def rank(self) -> tuple[bool, ...]:
        """Real depth wins over a coloured preview, aligned over unaligned, and a picture over an array."""
        is_picture = self.path.suffix.lower() in PHOTO_SUFFIXES
        return self.holds_depth, not _ALIGNED.isdisjoint(self.words), is_picture


def pair_files(paths: Iterable[Path], folder: Path) -> Pairing:
    """Pair up pictures, and arrays of depth, that lie under `folder`. Masks and infrared are passed over."""
    described = (_describe(path, folder) for path in paths)
    files = [file for file in described if file.path.suffix.lower() in PHOTO_SUFFIXES or file.named_depth]
    # A grey camera's picture can have 16 bits too.
    named = {file.key for file in files if file.named_depth and file.holds_depth}
    files = [
        file._replace(holds_depth=False) if file.key in named and file.role in _COLOUR else file
        for file in files
    ]
    if any(file.holds_depth for file in files):
        files = _without_other_streams(files)
    partners = {file.key for file in files if not (file.holds_depth or file.named_depth)}
    colours: list[_CaptureFile] = []
    depths: list[_CaptureFile] = []
    for file in files:  # a lone JPEG is a photo, whatever it is called
        fits = file.path.suffix.lower() in _LOSSLESS or file.key in partners
        (depths if file.holds_depth or (file.named_depth and fits) else colours).append(file)
    best = _best_of_namesakes(depths)
    found = _by_name_or_time(colours, best)
    taken = set(found.values())
    pairs = [(colour.path, found.get(colour.path)) for colour in colours]
    return Pairing(pairs, [depth.path for depth in best if depth.path not in taken])


def pair_across(photos: Mapping[Path, str], paths: Iterable[Path], folder: Path) -> dict[Path, Path]:
    """The depth of each photo, from the `paths` under `folder`. `photos` has each one's relative path.

    The two trees may be laid out differently, so a name that only one photo and one depth file have is a
    pair too, unless that file's folder is named as another photo's is.
    """
    files = [_describe(path, folder) for path in paths]
    if any(file.holds_depth for file in files):
        own = {path.absolute() for path in photos}
        files = _without_other_streams(
            [one for one in files if one.holds_depth or one.path.absolute() not in own]
        )
        files = [file for file in files if file.role not in _COLOUR] or files
    depths = _best_of_namesakes(files)
    taken = {file.path.absolute() for file in files if file.holds_depth}
    colours = [
        _described(path, Path(name), False) for path, name in photos.items() if path.absolute() not in taken
    ]
    found = _by_name_or_time(colours, depths)

    stems = {file: _described(file.path, Path(file.path.name), False).key for file in (*colours, *depths)}

    def folder_of(file: _CaptureFile) -> tuple[str, ...]:
        words, own_words = file.key[0], stems[file][0]
        return words[: len(words) - len(own_words)]

    counts = Counter(stems[file] for file in (*colours, *depths))
    photo_folders = set(map(folder_of, colours)) - {()}
    loose = {stems[depth]: depth.path for depth in depths if folder_of(depth) not in photo_folders}
    unique = (colour for colour in colours if stems[colour] in loose and counts[stems[colour]] == 2)
    return {colour.path: loose[stems[colour]] for colour in unique} | found


def says_aligned(path: Path) -> bool:
    return not _ALIGNED.isdisjoint(_words("/".join(path.parts[-3:])))


def says_rectified(name: str) -> bool:
    return not _RECTIFIED.isdisjoint(_words(name))


def is_stream_folder(name: str) -> bool:
    """Whether it is named as `rgb` or `color_images` is."""
    return bool(name) and _ROLES.issuperset(_words(name))


def has_time_stamp(path: Path) -> bool:
    return _seconds(path.stem) is not None


def _by_name_or_time(colours: list[_CaptureFile], depths: list[_CaptureFile]) -> dict[Path, Path]:
    by_key = {depth.key: depth.path for depth in depths}
    found = {colour.path: by_key[colour.key] for colour in colours if colour.key in by_key}
    taken = set(found.values())
    return found | _nearest_in_time(
        [colour for colour in colours if colour.path not in found],
        [depth for depth in depths if depth.path not in taken],
    )


def _describe(path: Path, folder: Path) -> _CaptureFile:
    return _described(path, Path(*path.parts[len(folder.parts) :]), _holds_depth(path))


def _described(path: Path, name: Path, holds_depth: bool) -> _CaptureFile:
    seconds = _seconds(name.stem)
    stem = name.stem if seconds is None else _STAMP.sub(" ", name.stem, 1)
    return _CaptureFile(path, _words("/".join((*name.parts[:-1], stem))), seconds, holds_depth)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+|[^\W\d_]+", name_key(name)))


def _seconds(stem: str) -> float | None:
    """A time since 1970 in seconds, milli-, micro- or nanoseconds, whose size tells its unit."""
    found = _STAMP.search(stem)
    readings = (float(found[0]) / 1000**power for power in range(4)) if found else ()
    return next((seconds for seconds in readings if 1e9 < seconds < 2e9), None)


def _holds_depth(path: Path) -> bool:
    if path.suffix.lower() not in _LOSSLESS:
        return path.suffix.lower() in ARRAY_SUFFIXES
    try:
        with open_picture(path) as picture:
            return picture.mode.startswith(("I", "F"))
    except InputError:  # it is paired by name, and whoever reads it reports the cause
        return False


def _without_other_streams(files: list[_CaptureFile]) -> list[_CaptureFile]:
    """A word such as `mask` marks another stream, unless depth has it too, as in `mask/depth/1.png`."""
    streams = _OTHER_STREAMS.difference(*(f.words for f in files if f.holds_depth and f.named_depth))
    return [file for file in files if streams.isdisjoint(file.words)]


def _best_of_namesakes(depths: list[_CaptureFile]) -> list[_CaptureFile]:
    namesakes: dict[object, list[_CaptureFile]] = {}
    for depth in depths:
        namesakes.setdefault(depth.key, []).append(depth)
    for rivals in namesakes.values():
        rivals.sort(key=lambda depth: depth.rank, reverse=True)
        if len(rivals) > 1 and rivals[1].holds_depth and rivals[0].rank == rivals[1].rank:
            raise InputError(f"{rivals[0].path} and {rivals[1].path}: are depth for one picture; keep one")
    return [rivals[0] for rivals in namesakes.values()]


def _nearest_in_time(colours: list[_CaptureFile], depths: list[_CaptureFile]) -> dict[Path, Path]:
    """The closest pairs first, and each file once."""
    timelines: dict[tuple[str, ...], list[tuple[float, Path]]] = {}
    for depth in sorted(depths, key=lambda depth: depth.seconds or 0):
        if depth.seconds:
            timelines.setdefault(depth.key[0], []).append((depth.seconds, depth.path))
    near = []
    for colour in colours:
        if colour.seconds and (timeline := timelines.get(colour.key[0])):
            after = bisect.bisect(timeline, (colour.seconds,))
            for seconds, path in timeline[max(after - 1, 0) : after + 1]:
                near.append((abs(seconds - colour.seconds), colour.path, path))
    found, taken = {}, set()
    for gap_s, colour_path, depth_path in sorted(near):
        if gap_s <= MAX_GAP_S and colour_path not in found and depth_path not in taken:
            found[colour_path] = depth_path
            taken.add(depth_path)
    return found
