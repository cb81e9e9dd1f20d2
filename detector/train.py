"""Training a detector."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import torch

from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.model.backbone import name_in_folder
from rgbd_data.detector.model.checkpoint import Checkpoint, build_network, copy_weights
from rgbd_data.detector.pose.meshes import PartMesh, dataset_meshes, meshes_file, read_meshes, write_meshes
from rgbd_data.detector.settings import DEFAULT_DATA, DEFAULT_RUN, Training
from rgbd_data.detector.training import run_folder
from rgbd_data.detector.training.distributed import ProcessGroup, process_group
from rgbd_data.detector.training.learner import Learner
from rgbd_data.detector.training.plan import Plan, make_plan
from rgbd_data.detector.training.trainer import Run, Trainer, loader_for, training_threads
from rgbd_data.errors import InputError
from rgbd_data.runtime.files import MANIFEST, file_hash

log = logging.getLogger(__name__)


def train_detector(
    data: Sequence[str | Path] = (), out: str | Path | None = None, options: Training | None = None
) -> Run:
    """Train on `data`, by default `data/synth` and `data/outdoor`. The same call resumes a stopped run.

    Under `torchrun`, all processes make this call together, and each gets the result.
    """
    began, options = time.monotonic(), options or Training()
    with process_group(options.device) as processes:
        training_data = TrainingData([Path(root) for root in data] or _default_data())
        start = Checkpoint.load(Path(options.init)) if options.init else None
        local = (
            Path(options.model) if options.model and (Path(options.model) / "config.json").is_file() else None
        )
        options = replace(options, model=name_in_folder(local)) if local else options
        plan = make_plan(options, training_data, start.config if start else None, processes.size)
        settings = asdict(plan) | {
            "fingerprints": [dataset.fingerprint for dataset in training_data.sets],
            "init": options.init and file_hash(Path(options.init)),
        }
        if processes.broadcast(settings) != settings:
            raise InputError(f"process {processes.rank} has other data, options or hardware than the first")
        if processes.rank:
            return _follow(plan, training_data, processes)
        with run_folder.claim(None if out is None else Path(out), DEFAULT_RUN, settings) as folder:
            resuming = (folder / run_folder.STATE).exists()
            if not (resuming and (folder / run_folder.MESHES).exists()):
                _store_meshes(training_data, options.init, folder / run_folder.MESHES)
            with torch.random.fork_rng([]):
                torch.manual_seed(plan.seed)
                network = build_network(
                    plan.config, plan.pretrained and not start and not resuming and (local or True)
                )
            if start:
                copy_weights(start, network, plan.config.classes)
            return processes.broadcast(
                Trainer(plan, training_data, Learner(network, plan, processes), folder, began).run()
            )


def _follow(plan: Plan, training_data: TrainingData, processes: ProcessGroup) -> Run:
    """The loop of every rank but 0: take its state, then each step that it calls for, then the result."""
    learner = Learner(build_network(plan.config), plan, processes)
    learner.restore(processes.broadcast({}))
    with training_threads(plan, loader_for(plan, training_data, processes), learner.steps) as (batches, pool):
        while not isinstance(order := processes.broadcast(0.0), Run):
            learner.step(next(batches), order, pool)
    return order


def _store_meshes(training_data: TrainingData, init: str | None, path: Path) -> None:
    """The meshes that poses will be fitted to: the data's, and for its other classes those of `init`."""
    meshes: dict[tuple[str, str], PartMesh] = {}
    for dataset in training_data.sets:
        try:
            meshes |= {(one.label, one.model): one for one in dataset_meshes(dataset.root, dataset.train)}
        except InputError as error:
            log.warning("No poses will be fitted to the parts of %s: %s", dataset.root, error)
    if init and meshes_file(Path(init)).exists():
        bare = set(training_data.classes) - {label for label, _ in meshes}
        meshes |= {
            (one.label, one.model): one for one in read_meshes(meshes_file(Path(init))) if one.label in bare
        }
    path.unlink(missing_ok=True)
    if meshes:
        write_meshes(path, list(meshes.values()))


def _default_data() -> list[Path]:
    found = [root for root in DEFAULT_DATA if (root / MANIFEST).is_file()]
    for root in DEFAULT_DATA:
        if root.is_dir() and root not in found:
            log.warning("%s is left out: it has no %s, so it was never finished", root, MANIFEST)
    if not found:
        places = " nor ".join(str(root / MANIFEST) for root in DEFAULT_DATA)
        raise InputError(f"neither {places} exists; run 'rgbd-data synth' first, or pass --data")
    return found
