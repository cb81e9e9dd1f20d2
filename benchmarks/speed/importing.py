"""Time and peak memory of `rgbd-data import` with no depth, and of reading Open Images' 2 GB box list.

    python -m benchmarks.speed.importing [--sizes 1000 10000] [--formats coco yolo] [--box-list-gb 2]

Each run is a process of its own, start-up included, on made-up 640 x 480 JPEGs with seven boxes each.
Peak memory is read from the `resource` module, which Windows lacks.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from rgbd_data.images import encode_jpeg

BOXES = [(40 * i, 30 * i, 40 * i + 100, 30 * i + 80) for i in range(7)]
# A small process starts the command, as a child's peak memory counts its parent's at the fork.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-c", "from rgbd_data.cli.main import main; main()", *sys.argv[1:]],
               check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def measure(*words: object) -> tuple[float, float]:
    """Seconds and peak megabytes of one command."""
    started = time.perf_counter()
    megabytes = float(subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, words)]))
    return time.perf_counter() - started, megabytes


def write_photos(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    jpegs = [
        encode_jpeg(cv2.resize(rng.integers(0, 256, (48, 64, 3), np.uint8), (640, 480))) for _ in range(50)
    ]
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number:016x}.jpg").write_bytes(jpegs[number % len(jpegs)])


def write_labels(format: str, folder: Path, count: int) -> None:
    folder.mkdir()
    stems = [f"{number:016x}" for number in range(count)]
    if format == "coco":
        outlined = [
            {"category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0], "segmentation": [[x0, y0, x1, y0, x1, y1]]}
            for x0, y0, x1, y1 in BOXES
        ]
        images = [{"id": id, "file_name": f"{stem}.jpg"} for id, stem in enumerate(stems, 1)]
        boxes = [{"image_id": image["id"], **record} for image in images for record in outlined]
        coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "car"}]}
        (folder / "train.json").write_text(json.dumps(coco))
        return
    corners = "<object><name>car</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    suffix, text = {
        "labelme": (
            "json",
            json.dumps({"shapes": [{"label": "car", "points": [b[:2], b[2:]]} for b in BOXES]}),
        ),
        "voc": (
            "xml",
            f"<annotation>{''.join(corners.format(*b) + '</bndbox></object>' for b in BOXES)}</annotation>",
        ),
        "yolo": ("txt", "".join(f"0 {(b[0] + 50) / 640} {(b[1] + 40) / 480} 0.15 0.16\n" for b in BOXES)),
    }[format]
    for stem in stems:
        (folder / f"{stem}.{suffix}").write_text(text)


def time_imports(formats: list[str], count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        photos = Path(scratch, "photos")
        write_photos(photos, count)
        for format in formats:
            write_labels(format, labels := Path(scratch, format), count)
            with tempfile.TemporaryDirectory() as out:
                seconds, megabytes = measure("import", format, labels, "--images", photos, "--out", out)
            print(f"{format:8} {count:7,} photos {seconds:6.1f} s {megabytes:5.0f} MB")


def time_box_list(gigabytes: float) -> None:
    """A list in the 21-column form, of whose photos 200 are on disk."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "open-images")
        write_photos(folder / "train", 200)
        (folder / "classes.csv").write_text("/m/07yv9,Vehicle\n")
        (folder / "hierarchy.json").write_text('{"LabelName": "/m/07yv9"}')
        rows = "".join(
            f"ID,xclick,/m/07yv9,1,0.{i}00000,0.{i}90000,0.100000,0.500000{',0' * 5}{',0.123456' * 8}\n"
            for i in range(8)
        )
        with (folder / "boxes.csv").open("w") as file:
            file.write("ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\n")
            for number in range(int(gigabytes * 1e9 / len(rows.replace("ID", "0" * 16)))):
                file.write(rows.replace("ID", f"{number:016x}"))
        seconds, megabytes = measure(
            "outdoor", "build", "--open-images", folder, "--depth", "none", "--out", Path(scratch, "out")
        )
    print(f"Open Images, {gigabytes} GB of boxes: {seconds:.1f} s, {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--formats", nargs="*", default=["coco", "labelme", "voc", "yolo"])
    parser.add_argument("--box-list-gb", type=float, nargs="*", default=[0.2, 2])
    options = parser.parse_args()
    for count in options.sizes:
        time_imports(options.formats, count)
    for gigabytes in options.box_list_gb:
        time_box_list(gigabytes)


if __name__ == "__main__":
    main()
