"""Which pictures of a folder are colour, and which depth picture goes with each."""

import re
from pathlib import Path

from rgbd_data.errors import InputError
from rgbd_data.files import find_files
from rgbd_data.images import PHOTO_SUFFIXES, open_picture

_ROLE = re.compile(r"(?<![a-z])(rgb|colou?r|image|img|depth)s?(?![a-z])")


def pair_pictures(folder: Path) -> list[tuple[Path, Path | None]]:
    """Two files are a pair if their paths differ only in words such as rgb, color and depth."""
    colours, depths = [], {}
    for path in find_files(folder, PHOTO_SUFFIXES):
        name = path.relative_to(folder).with_suffix("").as_posix().lower()
        key = "/".join(re.findall(r"[^\W_]+", _ROLE.sub(" ", name)))
        if _is_depth(path, "depth" in _ROLE.findall(name)):
            depths[key] = path
        else:
            colours.append((key, path))
    if not colours:
        raise InputError(f"{folder}: holds no colour pictures ({', '.join(sorted(PHOTO_SUFFIXES))})")
    spare = sorted(depths.keys() - dict(colours).keys())
    alone = [path for key, path in colours if key not in depths]
    if spare and alone:
        raise InputError(
            f"{alone[0]}: has no depth picture of its name, and {depths[spare[0]]} has no colour picture; "
            "name each pair alike, as in rgb/0001.jpg and depth/0001.png"
        )
    return [(path, depths.get(key)) for key, path in colours]


def _is_depth(path: Path, named_so: bool) -> bool:
    if path.suffix.lower() not in (".png", ".tif", ".tiff"):
        return False
    with open_picture(path) as picture:
        return named_so or picture.mode.startswith("I")
