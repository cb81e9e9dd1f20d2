"""The step of an import that gives photos estimated depth."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from rgbd_data.depth import DepthEstimator
from rgbd_data.depth.estimator import batch_size, batches_at_once, locate_model
from rgbd_data.errors import InputError
from rgbd_data.images import encode_depth
from rgbd_data.importing.intake import Checked
from rgbd_data.runtime.cluster import Cluster, connected
from rgbd_data.runtime.devices import torch_device
from rgbd_data.runtime.files import cache_folder, replacing
from rgbd_data.runtime.pretrained import model_digest
from rgbd_data.runtime.threads import network_map, torch_cores
from rgbd_data.sample import Sample

_RAY_STEP = 4  # batches in one task

Request = list[tuple[str, Sample | None]]  # each photo's hash, and the photo unless it is in the cache
Answer = list[tuple[str, bytes | None]]


class DepthStage:
    """Loads its model at once, so that a bad one stops a run before any work.

    With `cached`, each result is also kept in the user's cache, for other sets that hold the same photo.
    One thread takes each batch, so neither the number of cores nor a `cluster` changes a byte.
    """

    def __init__(
        self, model: str | Path, device: str = "auto", *, cached: bool = False, cluster: Cluster | None = None
    ) -> None:
        self._folder, self._cluster = locate_model(str(model)).absolute(), cluster
        self._device = cluster.device(device) if cluster else torch_device(device)
        self._estimate = _Estimate(self._folder, "cpu" if cluster else self._device)
        self.batch_size = batch_size(self._device)
        cores, gpus = (cluster.cores, cluster.gpus) if cluster else (torch_cores(), 1)
        self.at_once = batches_at_once(self._device, cores, gpus)
        self.computed = 0  # batches so far that were not all in the cache
        digest = model_digest(self._folder)
        self.recipe = {"model": "a local folder" if Path(model).is_dir() else str(model), "sha256": digest}
        self._cache = cache_folder("photo-depth") / digest[:16] if cached else None

    def __call__(self, batches: Iterable[Sequence[Checked]]) -> Generator[list[bytes]]:
        """The depth of each batch's photos, as PNG files. It reads ahead in `batches`."""
        for answer in self._answers(map(self._request, batches)):
            self.computed += any(png for _, png in answer)
            for key, png in answer:
                if self._cache and png:
                    with replacing(self._cached(key)) as file:
                        file.write(png)
            yield [png or self._cached(key).read_bytes() for key, png in answer]

    def _request(self, photos: Sequence[Checked]) -> Request:
        return [
            (photo.photo_hash, None)
            if self._cache and self._cached(photo.photo_hash).is_file()
            else (
                photo.photo_hash,
                replace(photo.sample, rgb_path=photo.sample.rgb_path.absolute(), instances=[]),
            )
            for photo in photos
        ]

    def _cached(self, key: str) -> Path:
        assert self._cache
        return self._cache / f"{key}.png"

    def _answers(self, requests: Iterable[Request]) -> Iterator[Answer]:
        if cluster := self._cluster:
            requests = list(requests)
            photos = (sample.rgb_path for request in requests for _, sample in request if sample)
            cluster.require_shared_input([self._folder / "config.json", *photos])
            start = partial(_Estimate, self._folder, self._device)
            yield from cluster.map(start, requests, _RAY_STEP, self.at_once, self._device != "cpu")
        else:
            yield from network_map(self._estimate, requests, self.at_once)


@contextmanager
def depth_stage(
    model: str | Path | None, device: str, ray: str | None, *, cached: bool = False
) -> Iterator[DepthStage | None]:
    """The stage that a command's options ask for, if any."""
    if ray and not model:
        raise InputError("--ray runs the depth model, so it needs a --depth")
    with connected(ray) as cluster:
        yield DepthStage(model, device, cached=cached, cluster=cluster) if model else None


class _Estimate:
    def __init__(self, folder: Path, device: str) -> None:
        self._estimator = DepthEstimator(folder, device)
        # The first call is slow, and would spoil the forecast of a run's length.
        self._estimator([np.zeros((64, 64, 3), np.uint8)])

    def __call__(self, request: Request) -> Answer:
        depths = iter(self._estimator([sample.rgb() for _, sample in request if sample]))
        return [(key, encode_depth(next(depths)) if sample else None) for key, sample in request]
