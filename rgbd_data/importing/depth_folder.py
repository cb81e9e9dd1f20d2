"""`--depth-dir`: giving labelled photos the depth that lies in another folder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from rgbd_data.camera import Calibration
from rgbd_data.captures.depth_files import ARRAY_SUFFIXES
from rgbd_data.captures.folders import FolderCalibration, aligned, sample_frame
from rgbd_data.captures.frame import FileFrame, Frame
from rgbd_data.captures.pairing import pair_across
from rgbd_data.dataset import Dataset
from rgbd_data.dataset.copying import make_ids_unique, samples_to_copy
from rgbd_data.errors import InputError
from rgbd_data.formats.photos import FrameSample, PhotoFinder, rgb_file
from rgbd_data.formats.source import Source
from rgbd_data.images import PHOTO_SUFFIXES, read_rgb
from rgbd_data.runtime.files import enclosing_dataset, find_files, folded
from rgbd_data.sample import Sample


@dataclass(frozen=True, kw_only=True)
class _PhotoFrame(FileFrame):
    """Its colour may lie inside a labels file."""

    photo: Sample

    @classmethod
    def of(cls, photo: Sample, frame: FileFrame) -> _PhotoFrame:
        """`frame`, with the colour of `photo`."""
        return cls(**vars(replace(frame, path=photo.rgb_path)), photo=photo)

    def rgb_file(self) -> bytes:
        return rgb_file(self.photo)

    def rgb(self, least_side: int | None = None) -> np.ndarray:
        return read_rgb(self.path, self.rgb_file(), least_side)


def with_depth_from(
    folder: Path, samples: Iterable[Sample], again: Iterable[Sample], source: Source
) -> Iterator[Sample]:
    """The samples, each with its depth. `again` is a second pass over them, which settles the pairs."""
    photos = [replace(sample, instances=[]) for sample in again if sample.depth_path is None]
    root = enclosing_dataset(folded(folder) / "depth")
    frames = _from_dataset(root, photos, source) if root else _from_files(folder, photos, source)
    for sample in samples:
        if sample.depth_path:
            yield sample
        elif frame := frames.get(sample.rgb_path):
            own = {field.name: getattr(sample, field.name) for field in fields(Sample)}
            own |= {"depth_path": Path(frame.depth_place), "depth_kind": frame.depth_kind}
            own["camera"] = frame.camera or sample.camera
            yield FrameSample(**own, frame=frame)


def _from_files(folder: Path, photos: list[Sample], source: Source) -> dict[Path, Frame]:
    names = {
        path: source.name_of(path)
        for path in (*PhotoFinder(source).photos, *(one.rgb_path for one in photos))
    }
    depths = pair_across(names, find_files(folder, PHOTO_SUFFIXES | ARRAY_SUFFIXES), folder)
    calibrations = FolderCalibration(folded(folder).parent, source.frames)
    described: list[tuple[FileFrame, Calibration | None]] = []
    for photo in photos:
        with source.skipping(path := photo.rgb_path):
            if path not in depths:
                raise InputError(f"there is no depth picture of its name in {folder}")
            size = photo.width, photo.height
            frame, calibration = calibrations.frame(folded(path), folded(depths[path]), names[path], size)
            described.append((_PhotoFrame.of(photo, replace(frame, depth_path=depths[path])), calibration))
    return {frame.path: frame for frame in aligned(described, source.frames, source.skip)}


def _from_dataset(root: Path, photos: list[Sample], source: Source) -> dict[Path, Frame]:
    """A dataset numbers its files in order, but its exports name each picture by its id."""
    samples = samples_to_copy(Dataset(root), None)
    make_ids_unique(samples)
    by_path, by_id = {one.rgb_path: one for one in samples}, {one.id: one for one in samples}
    calibration = source.frames.calibration()
    frames: dict[Path, Frame] = {}
    for photo in photos:
        with source.skipping(path := photo.rgb_path):
            own = by_path.get(folded(path)) or (by_id.get(int(path.stem)) if path.stem.isdecimal() else None)
            if own is None or own.depth_path is None:
                raise InputError(f"{root} has no picture with depth whose id is {path.stem}")
            if own.rgb_path.suffix == path.suffix and own.rgb_path.stat().st_size != path.stat().st_size:
                raise InputError(f"is not the picture that has the id {own.id} in {root}")
            frames[path] = _PhotoFrame.of(photo, sample_frame(own, root, calibration))
    return frames
