"""Reading a dataset. `docs/dataset-format.md` describes the files."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rgbd_data.dataset.origin import infer_origin
from rgbd_data.dataset.records import FORMAT, instance_from, sample_from, text
from rgbd_data.dataset.splits import plain_name, role_of
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import MANIFEST, read_document
from rgbd_data.runtime.json_stream import list_items
from rgbd_data.runtime.limits import MAX_SPLIT_BYTES
from rgbd_data.sample import Sample


class Dataset:
    """A finished dataset folder."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        path = self.root / MANIFEST
        if not path.is_file():
            raise InputError(
                f"{self.root}: not a finished dataset, as it has no {MANIFEST}; "
                "if the command that makes it was stopped, run that again"
            )
        manifest = read_document(path)
        with _well_formed(path):
            if manifest["format"] != FORMAT:
                raise InputError(f"{path}: format {manifest['format']} needs a newer rgbd-data")
            self.classes: list[str] = list(map(text, manifest["classes"]))
            self.splits: dict[str, Path] = {
                name: self.root / text(at) for name, at in manifest["splits"].items()
            }
            self.recipe: dict[str, Any] = dict(manifest.get("recipe", {}))
            json.dumps(self.recipe, allow_nan=False)  # as it must be, to pass into a merged set

    def find_splits(self, name: str) -> list[str]:
        """The split of this name or, if there is none, those that `train`, `val` or `test` stands for."""
        if name in self.splits:
            return [name]
        if found := [split for split in self.splits if role_of(split) == plain_name(name)]:
            return found
        raise InputError(f"{self.root}: has no split '{name}', only: {', '.join(self.splits)}")

    def samples(self, split: str) -> list[Sample]:
        """The samples of the splits that `find_splits` gives. Their pixels are read only when asked for."""
        return [sample for name in self.find_splits(split) for sample in self.read(name)[0]]

    def read(self, split: str) -> tuple[list[Sample], dict[int, str]]:
        """The samples of one of `splits`, and the class name of each category id in its file."""
        coco = read_document(self.splits[split], MAX_SPLIT_BYTES)
        with _well_formed(self.splits[split]):
            names = {category["id"]: text(category["name"]) for category in coco["categories"]}
            unrecorded = ["generated" not in record for record in coco["images"]]
            samples = [sample_from(record, self.root, split, names) for record in coco["images"]]
            by_id = {sample.id: sample for sample in samples}
            for record in coco["annotations"]:
                by_id[record["image_id"]].instances.append(instance_from(record, names))
        if any(unrecorded):
            with _well_formed(self.root / MANIFEST):
                infer_origin(itertools.compress(samples, unrecorded), self.recipe, self.classes)
        return samples, names

    def sample_with(self, picture: Path) -> Sample | None:
        """The sample, without its labels, that has this colour or depth file. It holds no split in memory."""
        name = picture.relative_to(self.root).as_posix()
        for split, path in self.splits.items():
            with _well_formed(path):
                for key, record in list_items(path):
                    if key == "images" and name in (record["file_name"], record.get("depth_file")):
                        unrecorded, _ = "generated" not in record, record.pop("labelled", None)
                        sample = sample_from(record, self.root, split, {})
                        infer_origin([sample] * unrecorded, self.recipe, self.classes)
                        return sample
        return None


@contextmanager
def _well_formed(path: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"the key or id {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not in the dataset format: {cause}") from error
