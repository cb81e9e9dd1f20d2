"""The largest input that is read, as `docs/limits.md` lists it. Each is checked before memory is taken."""

from pathlib import Path

from rgbd_data.errors import InputError

MB = 10**6
MAX_PIXELS = 170_000_000  # Pillow refuses a little above this
MAX_FACES = 5_000_000
MAX_CAD_BYTES = 1500 * MB  # of a file, of one that it names, and of a 3MF once unpacked
MAX_JSON_BYTES = 1000 * MB
MAX_MATLAB_BYTES = 1000 * MB  # once unpacked; not of NYU's frames, which are read one at a time
MAX_SPLIT_BYTES = 100_000 * MB  # a million samples of 50 parts each
MAX_JSON_RECORD_BYTES = 100 * MB  # in a COCO file, which is read as a stream and may have any size
MAX_TEXT_BYTES = 100 * MB  # XML annotations and lists
MAX_SETTINGS_BYTES = 4 * MB  # YAML and TOML
MAX_YAML_VALUES = 1_000_000  # with every alias written out


def read_at_most(path: Path, most_bytes: int) -> bytes:
    check_bytes(path, most_bytes)
    return path.read_bytes()


def check_bytes(path: Path, most_bytes: int) -> None:
    if (size := path.stat().st_size) > most_bytes:
        raise InputError(
            f"{path}: has {size / MB:,.0f} MB; the limit for such a file is {most_bytes // MB:,} MB"
        )


def check_pixels(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{path}: has {pixels / 1e6:,.0f} megapixels; the limit is {MAX_PIXELS // 10**6}")


def check_faces(count: int) -> None:
    """Raises ValueError, which the CAD reader words as it does any fault in a file."""
    if count > MAX_FACES:
        raise ValueError(f"it has over {MAX_FACES:,} triangles, which is the limit; export it more coarsely")
