"""Reading a calibration file, by its content and whatever its suffix."""

import io
import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from rgbd_data.camera.calibration import Calibration
from rgbd_data.camera.layouts import LAYOUTS, SeveralCameras
from rgbd_data.camera.model import Camera, Size
from rgbd_data.errors import MALFORMED, InputError
from rgbd_data.runtime.files import BAD_ARRAY_ERRORS, first_yaml
from rgbd_data.runtime.limits import MAX_SETTINGS_BYTES, MAX_TEXT_BYTES, read_at_most


class NoCalibration(InputError):
    """The file is in no known layout."""


def read_camera(path: str | Path, size: Size | None = None) -> Camera:
    """The colour camera of a calibration file, for pictures of `size` if that is given."""
    return colour_camera(read_calibration(path), size, path)


def colour_camera(calibration: Calibration, size: Size | None, path: str | Path) -> Camera:
    """`read_camera` of a file that has been read already."""
    try:
        if size:
            return calibration.colour_camera(size)
        if len(calibration.colour) > 1:
            sizes = ", ".join("{}x{}".format(*camera.size) for camera in calibration.colour)
            raise InputError(f"describes several colour streams; give the size of one: {sizes}")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return calibration.colour[0]


def read_calibration(path: str | Path) -> Calibration:
    """Read a file in one of `LAYOUTS`. What cannot be a camera is refused."""
    try:
        data = read_at_most(Path(path), MAX_TEXT_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    try:
        document = _parse(data)
    except (*MALFORMED, *BAD_ARRAY_ERRORS) as error:
        raise NoCalibration(f"{path}: cannot be parsed: {error}") from error
    for name, layout in LAYOUTS.items():
        try:
            if calibration := layout(document):
                return calibration
        except MALFORMED as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            kind = NoCalibration if isinstance(error, SeveralCameras) else InputError
            raise kind(f"{path}: cannot be a camera ({name}): {cause}") from error
    if isinstance(document, str) and re.search(r"(fx|matrix|\b[Kk])\W*:", document):
        try:
            (json.loads if "{" in document else _yaml)(document)
        except (*MALFORMED, yaml.YAMLError) as error:
            raise InputError(f"{path}: cannot be parsed: {error}") from error
    raise NoCalibration(
        f"{path}: is no calibration that can be read; give a 3 x 3 matrix, or JSON with fx, fy, cx and cy"
    )


def _parse(data: bytes) -> Any:
    """Plain dicts, lists and arrays or, if the file is in no such syntax, its text."""
    if data.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(data))  # never unpickles
    if data.startswith(b"PK"):
        with np.load(io.BytesIO(data)) as arrays:
            small = (name for name in arrays if arrays.zip.getinfo(f"{name}.npy").file_size < 1000)
            return {name: arrays[name] for name in small}
    text = data.decode(json.detect_encoding(data), "replace").strip()
    with suppress(ValueError):
        return json.loads(text)
    if len(data) > MAX_SETTINGS_BYTES:
        raise ValueError(f"the limit for any syntax but JSON is {MAX_SETTINGS_BYTES // 10**6} MB")
    if text.startswith("<"):
        return _xml(ElementTree.fromstring(text))
    with suppress(ValueError):
        return tomllib.loads(text)
    with suppress(yaml.YAMLError):
        if isinstance(document := _yaml(text), dict):
            return document
    return text


def _yaml(text: str) -> Any:
    """OpenCV's first line and its tags are not YAML."""
    return first_yaml(re.sub(r"^%YAML.*|!!opencv-\S+", "", text))


def _xml(element: ElementTree.Element) -> Any:
    return {child.tag: _xml(child) for child in element} or (element.text or "").strip()
