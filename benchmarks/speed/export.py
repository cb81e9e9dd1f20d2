"""Time of `rgbd-data export`, and of COCO to YOLO beside supervision.

    python -m benchmarks.speed.export data/synth [--formats yolo voc] [--times 1 10] [--supervision]

Each run is a process of its own, start-up included. `--times 10` repeats the set's records ten times over,
with new ids and the same pictures, in a scratch folder beside the set. `--supervision` needs
`pip install supervision`. Both tools then convert the same COCO files, which hold boxes only: given masks,
supervision would decode them all and write outlines. Both copy the pictures. Not for Windows.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.importing import measure
from rgbd_data.dataset import Dataset
from rgbd_data.runtime.files import MANIFEST

BOX_KEYS = ("id", "image_id", "category_id", "bbox", "area", "iscrowd")
SUPERVISION = """
import sys, supervision
root, out, *splits = sys.argv[1:]
for split in splits:
    dataset = supervision.DetectionDataset.from_coco(root, f"{root}/annotations/{split}.json")
    dataset.as_yolo(f"{out}/images/{split}", f"{out}/labels/{split}", f"{out}/data.yaml")
"""


def repeated(dataset: Dataset, root: Path, times: int, boxes_only: bool) -> int:
    """Write the larger set at `root`, and give its size. Links give each picture a name of its own."""
    (root / "annotations").mkdir(parents=True)
    (root / "rgb").mkdir()
    shutil.copyfile(dataset.root / MANIFEST, root / MANIFEST)
    for name in ("depth", "models"):
        (root / name).symlink_to((dataset.root / name).resolve())
    count = 0
    for split, path in dataset.splits.items():
        coco = json.loads(path.read_bytes())
        boxes = [{key: one[key] for key in (BOX_KEYS if boxes_only else one)} for one in coco["annotations"]]
        images, annotations = [], []
        for step in range(0, times * 10**7, 10**7):
            for image in coco["images"]:
                name = f"rgb/{image['id'] + step}{Path(image['file_name']).suffix}"
                (root / name).hardlink_to(dataset.root / image["file_name"])
                images.append(image | {"id": image["id"] + step, "file_name": name})
            annotations += [one | {key: one[key] + step for key in ("id", "image_id")} for one in boxes]
        larger = coco | {"images": images, "annotations": annotations}
        (root / "annotations" / f"{split}.json").write_text(json.dumps(larger, separators=(",", ":")))
        count += len(images)
    return count


def time_export(format: str, root: Path, out: Path) -> tuple[float, float]:
    os.sync()  # or one run would pay for the last one's writes
    return measure("export", format, root, "--out", out)


def time_formats(dataset: Dataset, formats: list[str], times: int, scratch: Path) -> None:
    count = repeated(dataset, scratch / "whole", times, boxes_only=False)
    for format in formats:
        seconds, megabytes = time_export(format, scratch / "whole", scratch / "out")
        print(f"export {format:10} {count:8,} samples {seconds:6.1f} s {megabytes:6.0f} MB", flush=True)
        shutil.rmtree(scratch / "out")


def compare(dataset: Dataset, times: int, scratch: Path) -> None:
    root = scratch / "boxes"
    count = repeated(dataset, root, times, boxes_only=True)
    ours, _ = time_export("yolo", root, scratch / "ours")
    shutil.rmtree(scratch / "ours/images")
    os.sync()
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", SUPERVISION, root, scratch / "theirs", *dataset.splits], check=True)
    theirs = time.perf_counter() - started
    if len(set(lines := [count_lines(scratch / name / "labels") for name in ("ours", "theirs")])) > 1:
        sys.exit(f"the two tools wrote different numbers of boxes: {lines}")
    print(
        f"COCO to YOLO {count:8,} samples, {lines[0]:,} boxes: rgbd-data {ours:.1f} s, "
        f"supervision {theirs:.1f} s, {theirs / ours:.1f} times as fast",
        flush=True,
    )


def count_lines(folder: Path) -> int:
    return sum(len(path.read_bytes().splitlines()) for path in folder.rglob("*.txt"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Dataset)
    parser.add_argument("--formats", nargs="*", default=["yolo"])
    parser.add_argument("--times", type=int, nargs="+", default=[1])
    parser.add_argument("--supervision", action="store_true")
    options = parser.parse_args()
    for times in options.times:
        with tempfile.TemporaryDirectory(dir=options.dataset.root.parent) as scratch:
            if options.formats:
                time_formats(options.dataset, options.formats, times, Path(scratch))
            if options.supervision:
                compare(options.dataset, times, Path(scratch))


if __name__ == "__main__":
    main()
