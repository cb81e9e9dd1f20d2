"""Precision, recall and speed of `outdoor prelabel`, against the boxes of a COCO file.

    python -m benchmarks.accuracy.prelabel COCO_FOLDER [--split val2017] [--min-score 0.9]

COCO_FOLDER holds COCO JSON and its photos; --split picks photos by their `coco_url`. A draft box is right if
it has an IoU of 0.5 with a true box of its class that no surer draft took. Crowds count neither way.
With --speed, it is timed against the object-detection pipeline of transformers on eight photos.
"""

import argparse
import contextlib
import io
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import transformers
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from rgbd_data.dataset.records import annotation_record
from rgbd_data.formats import coco, labelme
from rgbd_data.formats.source import Source
from rgbd_data.outdoor import CLASSES, DETECTOR, MIN_SCORE
from rgbd_data.outdoor.annotation import prelabel
from rgbd_data.outdoor.photo_detector import PhotoDetector
from rgbd_data.outdoor.vocabulary import Vocabulary
from rgbd_data.runtime.files import read_document
from rgbd_data.runtime.pretrained import model_folder
from rgbd_data.sample import Sample

IDS = {name: id for id, name in enumerate(CLASSES, 1)}


def as_coco(samples: list[Sample]) -> COCO:
    vocabulary, records = Vocabulary(), []
    for image_id, sample in enumerate(samples):
        for instance in sample.instances:
            if target := vocabulary.of_text(instance.label).target:
                record = annotation_record(instance, image_id, {instance.label: IDS[target]})
                record["id"] = len(records) + 1
                records.append(record | {"score": -len(records)})  # drafts list the surest box first
    result = COCO()
    images, categories = [{"id": id} for id in range(len(samples))], [{"id": id} for id in IDS.values()]
    result.dataset = {"images": images, "categories": categories, "annotations": records}
    result.createIndex()
    return result


def score(truth: list[Sample], drafts: list[Sample]) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        judge = COCOeval(as_coco(truth), as_coco(drafts), "bbox")
        judge.params.iouThrs, judge.params.areaRng = np.array([0.5]), [[0, 1e10], [32**2, 1e10]]
        judge.evaluate()
    rows = [(name, [id], 0) for name, id in IDS.items()]
    for name, ids, area in [*rows, ("all", IDS.values(), 0), ("all, from 32 x 32 px", IDS.values(), 32**2)]:
        results = [r for r in judge.evalImgs if r and r["category_id"] in ids and r["aRng"][0] == area]
        right = np.concatenate([r["dtMatches"][~r["dtIgnore"].astype(bool)] > 0 for r in results])
        true = sum((r["gtIgnore"] == 0).sum() for r in results)
        print(f"{name}: {true} true boxes, precision {right.mean():.2f}, recall {right.sum() / true:.2f}")


def compare_speed(samples: list[Sample]) -> None:
    folder = model_folder(DETECTOR)
    ours, pipeline = (
        PhotoDetector(folder, MIN_SCORE, "cpu"),
        transformers.pipeline("object-detection", str(folder), device="cpu"),
    )
    times = []
    for sample in samples:
        started = time.perf_counter()
        pipeline(str(sample.rgb_path), threshold=MIN_SCORE)
        between = time.perf_counter()
        ours(sample.rgb())
        times.append((between - started, time.perf_counter() - between))
    theirs_s, ours_s = np.mean(times[1:], axis=0)
    print(f"pipeline {theirs_s:.2f} s a photo, ours {ours_s:.2f} s: {theirs_s / ours_s:.1f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", default="val2017")
    parser.add_argument("--min-score", type=float, default=MIN_SCORE)
    parser.add_argument("--n", type=int, help="only so many photos")
    parser.add_argument("--speed", action="store_true", help="time it instead of scoring it")
    options = parser.parse_args()
    source = Source(options.folder)
    images = [image for path in source.files({".json"}) for image in read_document(path)["images"]]
    wanted = {image["id"] for image in images if options.split in image.get("coco_url", options.split)}
    truth = [sample for sample in coco.read(source).samples if sample.id in wanted][: options.n]
    if options.speed:
        compare_speed(truth[:9])
        return
    with tempfile.TemporaryDirectory() as scratch:
        for number, sample in enumerate(truth):
            shutil.copyfile(sample.rgb_path, Path(scratch, f"{number:06d}{sample.rgb_path.suffix}"))
        prelabel(scratch, min_score=options.min_score)
        print(f"{len(truth)} photos, scores from {options.min_score}")
        score(truth, list(labelme.read(Source(Path(scratch))).samples))


if __name__ == "__main__":
    main()
