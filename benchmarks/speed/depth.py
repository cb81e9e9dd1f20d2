"""The depth stage against transformers' depth-estimation pipeline, on the same weights and photos.

    python -m benchmarks.speed.depth PHOTO_FOLDER [--model dpt-hybrid] [--n 12]

Both read a photo's file and end with a 16-bit PNG in memory, on all cores, taking turns.
Without --model, the network is DPT-hybrid at full size with random weights, which cost the same time.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers

from benchmarks.inputs import save_random_dpt_hybrid
from rgbd_data.depth.estimator import locate_model
from rgbd_data.formats.source import Source
from rgbd_data.images import PHOTO_SUFFIXES, encode_depth, quantise_relative
from rgbd_data.importing.depth_stage import DepthStage
from rgbd_data.importing.intake import checked_samples
from rgbd_data.orientation import PhotoHeader
from rgbd_data.runtime.files import find_files
from rgbd_data.runtime.precision import reduced_precision
from rgbd_data.sample import Sample


def decoded(png: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED).astype(np.float32)


def compare(model: Path, paths: list[Path], device: str) -> None:
    pipeline = transformers.pipeline("depth-estimation", str(model), device=device)
    pipeline(str(paths[0]))
    stage = DepthStage(model, device)
    samples = [Sample(path, *PhotoHeader.read(path).size) for path in paths]
    photos = list(checked_samples(samples, Source(paths[0].parent)))
    their_seconds, our_seconds, errors = 0.0, 0.0, []
    for turn in itertools.batched(photos, 2 * stage.at_once * stage.batch_size, strict=False):
        started = time.perf_counter()
        theirs = [
            encode_depth(quantise_relative(pipeline(str(photo.sample.rgb_path))["predicted_depth"].numpy()))
            for photo in turn
        ]
        between = time.perf_counter()
        ours = [
            png for pngs in stage(itertools.batched(turn, stage.batch_size, strict=False)) for png in pngs
        ]
        our_seconds += time.perf_counter() - between
        their_seconds += between - started
        errors += [abs(decoded(a) - decoded(b)).ravel() / 65534 for a, b in zip(ours, theirs, strict=True)]
    theirs_s, ours_s = their_seconds / len(photos), our_seconds / len(photos)
    percent = 100 * np.concatenate(errors)
    precision = reduced_precision(device) or "float32"
    print(f"{len(errors)} photos, {torch.get_num_threads()} threads, ours in {precision}")
    print(f"pipeline {theirs_s:.3f} s a photo, ours {ours_s:.3f} s: {theirs_s / ours_s:.2f} times as fast")
    print(f"difference: {percent.mean():.2f}% of the depth range on average, {percent.max():.2f}% at worst")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--n", type=int, default=12)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = locate_model(options.model) if options.model else save_random_dpt_hybrid(Path(scratch))
        compare(model, find_files(options.photos, PHOTO_SUFFIXES)[: options.n], options.device)


if __name__ == "__main__":
    main()
