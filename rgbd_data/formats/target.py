"""A writer's input, `Target`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from rgbd_data.errors import InputError
from rgbd_data.runtime.files import naming_failures
from rgbd_data.runtime.threads import thread_map
from rgbd_data.sample import Sample


@dataclass
class Target:
    """An empty folder, and the samples to write there. No two samples have the same `id`."""

    folder: Path
    origin: Path  # the dataset's root
    classes: list[str]
    splits: list[str]
    samples: list[Sample]
    notes: list[str] = field(default_factory=list)  # what the user should know of the result

    def each[R](self, write: Callable[[Sample], R]) -> list[R]:
        """Call `write` on every sample, from several threads."""

        def naming_faults(sample: Sample) -> R:
            try:
                return write(sample)
            except (LookupError, TypeError, ValueError) as error:  # what a record of another shape causes
                raise InputError(
                    f"{self.origin}: image {sample.id} has a malformed record: {error}"
                ) from error

        done = thread_map(naming_faults, self.samples, chunk_size=32)
        return list(tqdm(done, "Writing", len(self.samples), leave=False, unit=" photos", disable=None))

    def subfolder(self, *names: str) -> Path:
        folder = self.folder.joinpath(*names)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def note(self, count: int, what: str) -> None:
        if count:
            self.notes.append(f"{what}: {count:,}")

    def note_partly_labelled(self) -> None:
        """For formats that take every picture as labelled for every class."""
        lists = (one.labelled for one in self.samples if one.labelled is not None)
        self.note(
            sum(not set(labelled).issuperset(self.classes) for labelled in lists),
            "Pictures not labelled for every class, which this format cannot say (see --classes)",
        )

    def write_class_list(self, *first: str) -> None:
        """`labels.txt`, a name a line."""
        if odd := [name for name in self.classes if name.strip().splitlines() != [name] or min(name) < " "]:
            raise InputError(
                f"{self.origin}: this format cannot hold the class name {odd[0]!r}, "
                "which is empty or has a control character or outer spaces"
            )
        write_text(self.folder / "labels.txt", "".join(f"{name}\n" for name in (*first, *self.classes)))


def stem(sample: Sample) -> str:
    """Files are named by image id, so that other tools' results can be traced to the dataset."""
    return f"{sample.id:06d}"


def write_bytes(path: Path, data: bytes) -> None:
    with naming_failures(path):
        path.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def copy_photo(sample: Sample, folder: Path) -> str:
    """Copy the colour picture, and give its name. A link would let other tools change the dataset's own."""
    name = stem(sample) + sample.rgb_path.suffix.lower()
    write_bytes(folder / name, sample.rgb_path.read_bytes())
    return name
