"""A folder of CAD files as a list of parts."""

import logging
from pathlib import Path, PureWindowsPath

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import find_files
from rgbd_data.runtime.limits import MAX_CAD_BYTES, check_bytes
from rgbd_data.synth.cad.cache import CacheEntry
from rgbd_data.synth.cad.file import CAD_SUFFIXES, CadFile
from rgbd_data.synth.cad.part import Part
from rgbd_data.synth.cad.settings import read_settings
from rgbd_data.synth.cad.units import unit_name

log = logging.getLogger(__name__)
_FORMATS = "STL, OBJ, PLY, OFF, GLB, glTF, DAE, 3MF or STEP"
# What CAD programs save by themselves. Left unmentioned, such a file would be a class that goes missing.
_UNREAD_SUFFIXES = (".sldprt", ".sldasm", ".ipt", ".f3d", ".fcstd", ".catpart", ".igs", ".iges", ".fbx")
_BYTES_PER_CORE = 30_000_000  # of files in hand at once; each takes up to 50 times its size in memory

Loaded = tuple[Part, list[str]]  # with its warnings


def load_parts(cad: Path | str, units: str | None = None) -> list[Part]:
    """Every CAD file under a folder, or one file, sorted by `model`.

    `units` is the unit of files that declare none. One `InputError` names all the files that fail.
    """
    files = _find_cad_files(Path(cad), None if units is None else unit_name(units, "--units"))
    results: dict[str, Loaded | InputError] = {}
    cold = []
    for file in files:
        try:
            check_bytes(file.path, MAX_CAD_BYTES)
            entry = CacheEntry(file)
        except InputError as error:
            results[file.model] = error
            continue
        except OSError as error:
            results[file.model] = InputError(f"{error.filename or file.path}: {error.strerror}")
            continue
        if loaded := entry.read():
            results[file.model] = loaded
        else:
            cold.append(entry)
    if cold:
        results |= _prepare_all(cold)

    parts, faults = [], []
    for file in files:
        result = results[file.model]
        if isinstance(result, InputError):
            faults.append(str(result))
            continue
        parts.append(result[0])
        for warning in result[1]:
            log.warning("%s: %s", file.path, warning)
    if len(faults) > 1:
        raise InputError("\n  ".join([f"{len(faults)} CAD files cannot be used:", *faults]))
    if faults:
        raise InputError(faults[0])
    return parts


def _find_cad_files(cad: Path, units: str | None) -> list[CadFile]:
    if cad.is_file():
        if cad.suffix.lower() not in CAD_SUFFIXES:
            raise InputError(f"{cad}: not a format that can be read; export it as {_FORMATS}")
        folder, models = cad.parent, [cad.name]
    else:
        found = find_files(cad, CAD_SUFFIXES + _UNREAD_SUFFIXES)
        usable = [path for path in found if path.suffix.lower() in CAD_SUFFIXES]
        exported = {path.with_suffix("") for path in usable}
        for path in found:
            if path.with_suffix("") not in exported:
                log.warning("%s: left out; export it as %s", path, _FORMATS)
        folder, models = cad, sorted(path.relative_to(cad).as_posix() for path in usable)
    if not models:
        raise InputError(f"{cad}: holds no {_FORMATS} file")
    if odd := [
        model for model in models if PureWindowsPath(model).anchor or ".." in PureWindowsPath(model).parts
    ]:
        raise InputError(f"{folder / odd[0]}: Windows would read its name as another place; rename it")
    settings = read_settings(folder, models, whole_folder=folder == cad)
    return [CadFile(folder, model, settings[model], units) for model in models]


def _prepare_all(entries: list[CacheEntry]) -> dict[str, Loaded | InputError]:
    """Threads suffice: the time goes into compiled code that releases the interpreter's lock."""
    from tqdm import tqdm

    from rgbd_data.runtime.devices import usable_cores
    from rgbd_data.runtime.threads import thread_map
    from rgbd_data.synth.cad.prepare import prepare_part

    def attempt(entry: CacheEntry) -> tuple[str, Loaded | InputError]:
        try:
            return entry.cad.model, prepare_part(entry)
        except InputError as error:
            return entry.cad.model, error

    sizes = {entry: entry.cad.path.stat().st_size for entry in entries}
    cores = usable_cores()
    workers = max(1, min(cores, cores * _BYTES_PER_CORE // (1 + max(sizes.values()))))
    prepared = thread_map(
        attempt, sorted(entries, key=lambda entry: -sizes[entry]), workers, ahead=len(entries)
    )
    return dict(iter(tqdm(prepared, "Preparing CAD files", len(entries), leave=False, unit="file")))
