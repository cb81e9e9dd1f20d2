"""The step of an import that gives photos estimated depth."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from rgbd_data.depth import DepthEstimator, locate_model, model_digest
from rgbd_data.files import cache_folder, replacing
from rgbd_data.images import encode_depth
from rgbd_data.intake import Checked


class DepthStage:
    """Loads its model at once, so that a bad one stops a run before any work.

    With `cached`, each result is also kept in the user's cache, for other sets that hold the same photo.
    """

    def __init__(self, model: str | Path, device: str = "auto", *, cached: bool = False) -> None:
        folder = locate_model(str(model))
        self._estimate = DepthEstimator(folder, device)
        self.batch_size = self._estimate.batch_size
        self.computed = 0  # photos so far that were not in the cache
        digest = model_digest(folder)
        self.recipe = {"model": "a local folder" if Path(model).is_dir() else str(model), "sha256": digest}
        self._cache = cache_folder("photo-depth") / digest[:16] if cached else None
        # The first call is slow, and would spoil the forecast of a run's length.
        self._estimate([np.zeros((64, 64, 3), np.uint8)])

    def __call__(self, photos: Sequence[Checked], pool: Executor) -> list[bytes]:
        """Each photo's depth as a PNG file."""
        pngs = {photo.photo_hash: self._recall(photo.photo_hash) for photo in photos}
        new = {photo.photo_hash: photo.sample for photo in photos if not pngs[photo.photo_hash]}
        depths = self._estimate(list(pool.map(lambda sample: sample.rgb(), new.values())))
        self.computed += len(new)
        for key, png in zip(new, pool.map(encode_depth, depths), strict=True):
            pngs[key] = png
            if self._cache:
                with replacing(self._cache / f"{key}.png") as file:
                    file.write(png)
        return [pngs[photo.photo_hash] for photo in photos]

    def _recall(self, key: str) -> bytes:
        path = self._cache and self._cache / f"{key}.png"
        return path.read_bytes() if path and path.is_file() else b""
