"""NYU Depth v2: `nyu_depth_v2_labeled.mat` and `splits.mat`, as the 19-class task of Gupta and others."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import h5py
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import EmbeddedSample
from rgbd_data.formats.source import Contents, Source
from rgbd_data.formats.sunrgbd import CLASSES, find_release_file, read_matlab
from rgbd_data.masks import encode_mask, mask_box
from rgbd_data.sample import Instance, Sample

# The number of each of the 19 classes among the release's 894.
_LABELS = dict(
    zip(
        (136, 157, 88, 26, 5, 7, 36, 28, 169, 12, 144, 49, 158, 119, 24, 83, 19, 172, 124),
        CLASSES,
        strict=True,
    )
)
LEFT, TOP, WIDTH, HEIGHT = 40, 45, 560, 425  # the task's crop, which leaves out the white border
# MATLAB counts pixels from 1.
_CAMERA = Camera(518.8579, 519.4696, 325.5824 - 1 - LEFT, 253.7362 - 1 - TOP, WIDTH, HEIGHT)
_ARRAYS = ("images", "depths", "labels", "instances")


@dataclass
class _NyuSample(EmbeddedSample):
    index: int = 0

    def rgb_file(self) -> bytes:
        bgr = np.ascontiguousarray(_read(self.rgb_path, "images", self.index)[..., ::-1])
        return cv2.imencode(".png", bgr)[1].tobytes()

    def depth(self) -> np.ndarray:
        """With its holes filled, as the paper uses it."""
        return np.rint(1000 * _read(self.rgb_path, "depths", self.index)).astype(np.uint16, order="C")


def read(source: Source) -> Contents:
    path = source.path if source.path.is_file() else find_release_file(source, "nyu_depth_v2_labeled.mat")
    lists = find_release_file(source, "splits.mat")
    if path is None or lists is None:
        missing = "nyu_depth_v2_labeled.mat" if path is None else "splits.mat"
        raise InputError(f"{source.path}: has no {missing}; put both downloads of NYU Depth v2 in one folder")
    train, test = read_matlab(lists, "trainNdxs", "testNdxs")
    splits = dict.fromkeys(np.ravel(train).tolist(), "train") | dict.fromkeys(np.ravel(test).tolist(), "test")
    return Contents(_samples(source, path, _frame_count(path), splits), CLASSES)


def _frame_count(path: Path) -> int:
    try:
        with h5py.File(path) as file:
            shapes = {(file[name].shape[0], *file[name].shape[-2:]) for name in _ARRAYS}
    except (OSError, KeyError) as error:
        raise InputError(f"{path}: is cut short, or is not NYU Depth v2's labelled file: {error}") from error
    if len(shapes) != 1 or min(shapes)[1:] != (640, 480):
        raise InputError(f"{path}: its {', '.join(_ARRAYS)} must hold the same number of 640 x 480 frames")
    return min(shapes)[0]


def _samples(source: Source, path: Path, count: int, splits: dict[int, str]) -> Iterator[Sample]:
    for index in range(count):
        with source.skipping(f"{path}, frame {index + 1}"):
            if index + 1 not in splits:
                raise InputError("splits.mat does not list it")
            instances = _instances(_read(path, "labels", index), _read(path, "instances", index))
            yield _NyuSample(
                path,
                WIDTH,
                HEIGHT,
                instances,
                index + 1,
                splits[index + 1],
                path,
                "metric",
                _CAMERA,
                index=index,
            )


def _read(path: Path, name: str, index: int) -> np.ndarray:
    """One cropped frame. HDF5 shows MATLAB's axes in reverse."""
    with h5py.File(path) as file:
        return file[name][index].T[TOP : TOP + HEIGHT, LEFT : LEFT + WIDTH]


def _instances(labels: np.ndarray, numbers: np.ndarray) -> list[Instance]:
    """An object is a pair of a label and a number, as the numbers start again in each class."""
    instances = []
    for label, name in _LABELS.items():
        of_class = labels == label
        for number in np.unique(numbers[of_class]):
            mask = encode_mask(of_class & (numbers == number))
            instances.append(Instance(name, mask_box(mask), mask=mask))
    return instances
