"""The training loop: steps, validation, checkpoints and resuming."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rgbd_data.detector.data.crops import CropSettings
from rgbd_data.detector.data.loader import Loader, Shard
from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.metrics.average_precision import METRICS, best_threshold
from rgbd_data.detector.metrics.plots import plot_training
from rgbd_data.detector.model.checkpoint import Checkpoint, read_tensors, write_tensors
from rgbd_data.detector.training import run_folder
from rgbd_data.detector.training.distributed import ProcessGroup, local_processes
from rgbd_data.detector.training.learner import Learner
from rgbd_data.detector.training.plan import Plan
from rgbd_data.detector.training.validation import validate
from rgbd_data.errors import InputError
from rgbd_data.runtime.devices import keep_freed_memory, usable_cores
from rgbd_data.runtime.threads import torch_cores, torch_threads

log = logging.getLogger(__name__)

VALIDATE_AT = (0.1, 0.3, 0.5, 0.7, 0.85)  # shares of the run; and at its end
VALIDATION_SHARE = 0.06  # of a time budget, beyond which those are skipped
SYNTHETIC_THRESHOLD = 0.5  # at most: real parts score lower than the generated ones that would set it
SAVE_SECONDS = 60
STEPS_PER_ROW = 50
MAX_LOADERS = 24
TIMED_STEPS = (2, 8)  # between which the expected time is measured

Batches = Iterator[Sequence[Shard]]


@dataclass
class Run:
    """A finished run. `scores` has the best checkpoint's validation scores on each dataset."""

    weights: Path
    threshold: float
    scores: dict[str, dict[str, Any]]
    steps: int
    minutes: float
    crops_per_second: float
    waiting_share: float  # of the training time, spent waiting for the loader


def loader_for(plan: Plan, data: TrainingData, processes: ProcessGroup) -> Loader:
    cropping = CropSettings(plan.config, plan.crop, plan.augmentation, plan.mirror)
    return Loader(data, cropping, plan.batch, plan.shards, plan.seed, processes.rank, processes.size)


@contextmanager
def training_threads(plan: Plan, loader: Loader, first_step: int) -> Iterator[tuple[Batches, Executor]]:
    """The stream of batches, and the threads that learn from them."""
    keep_freed_memory()
    cores, on_gpu = torch_cores(), plan.device != "cpu"
    # torchrun sets OMP_NUM_THREADS to 1, which says nothing of the cores that are free to feed a GPU.
    loaders = (
        max(min(usable_cores() // local_processes() - 2, MAX_LOADERS), 1) if on_gpu else math.ceil(cores / 4)
    )
    threads = min(cores, 2)
    with (
        torch_threads(cores // threads),
        ThreadPoolExecutor(threads) as pool,
        closing(loader.batches(first_step, loaders, on_gpu)) as batches,
    ):
        yield batches, pool


@dataclass
class _History:
    """What a resumed run must know, besides the learner's tensors."""

    seconds: float = 0.0
    stepping_seconds: float = 0.0
    waiting_seconds: float = 0.0
    validation_seconds: list[float] = field(default_factory=list)
    marks_passed: int = 0
    losses: list[float] = field(default_factory=list)  # since the last row
    rows: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, Any] = field(default_factory=dict)


class Trainer:
    def __init__(self, plan: Plan, data: TrainingData, learner: Learner, folder: Path, began: float) -> None:
        self.plan, self.data, self.learner, self.folder = plan, data, learner, folder
        self.loader = loader_for(plan, data, learner.processes)
        by_epochs = math.ceil(plan.epochs * self.loader.steps_per_epoch) if plan.epochs else math.inf
        self.total_steps = min(by_epochs, plan.steps or math.inf)
        self.history = _History()
        if (folder / run_folder.STATE).exists():
            tensors, facts = read_tensors(folder / run_folder.STATE)
            learner.restore(tensors)
            self.history = _History(**facts["record"])
        if learner.processes.size > 1:
            learner.processes.broadcast({name: tensor.cpu() for name, tensor in learner.state().items()})
        self.origin = began - self.history.seconds

    def run(self) -> Run:
        self._log_plan()
        history = self.history
        with training_threads(self.plan, self.loader, self.learner.steps) as (batches, pool):
            self._fit(batches, pool)
            self._validate(pool)
        run = Run(
            self.folder / run_folder.BEST,
            history.best["threshold"],
            history.best["scores"],
            self.learner.steps,
            self._seconds() / 60,
            self.learner.steps * self.plan.batch / history.stepping_seconds,
            history.waiting_seconds / history.stepping_seconds,
        )
        run_folder.write_json(self.folder / run_folder.RESULT, asdict(run) | {"weights": run_folder.BEST})
        (self.folder / run_folder.STATE).unlink(missing_ok=True)
        return run

    def _fit(self, batches: Batches, pool: Executor) -> None:
        history, learner = self.history, self.learner
        first_step, saved, times = learner.steps, time.monotonic(), []
        with tqdm(total=1.0, initial=self._progress(), bar_format=_BAR, disable=None, leave=False) as bar:
            while (progress := self._progress()) < 1 or not learner.steps:
                self._step(batches, progress, pool)
                bar.set_postfix_str(f"step {learner.steps}, loss {history.losses[-1]:.3f}", refresh=False)
                bar.update(max(progress - bar.n, 0))
                if learner.steps - first_step in TIMED_STEPS:
                    times.append(time.monotonic())
                    if len(times) == 2:
                        self._log_expected_time((times[1] - times[0]) / (TIMED_STEPS[1] - TIMED_STEPS[0]))
                if self._validation_is_due():
                    self._validate(pool)
                elif len(history.losses) >= STEPS_PER_ROW:
                    self._add_row({})
                if time.monotonic() - saved > SAVE_SECONDS:
                    self._save_state()
                    saved = time.monotonic()

    def _step(self, batches: Batches, progress: float, pool: Executor) -> None:
        asked = time.monotonic()
        shards = next(batches)
        self.history.waiting_seconds += time.monotonic() - asked
        loss = self.learner.step(shards, self.learner.processes.broadcast(progress), pool)
        if math.isnan(loss):
            kept = (
                f"; {self.folder / run_folder.BEST} keeps the best weights so far"
                if self.history.best
                else ""
            )
            raise InputError(
                f"the loss is not finite at step {self.learner.steps + 1}{kept}; "
                f"try a --learning-rate below {self.plan.learning_rate:g}"
            )
        self.history.losses.append(loss)
        self.history.stepping_seconds += time.monotonic() - asked

    def _seconds(self) -> float:
        return time.monotonic() - self.origin

    def _progress(self) -> float:
        """From 0 to 1: by steps or by the clock, whichever is further, less the last validation."""
        by_steps = self.learner.steps / self.total_steps
        if self.plan.minutes is None:
            return by_steps
        reserve = max(self.history.validation_seconds[-2:], default=0)
        return min(max(by_steps, self._seconds() / max(60 * self.plan.minutes - reserve, 1e-9)), 1)

    def _validation_is_due(self) -> bool:
        history, progress = self.history, self._progress()
        marks = sum(progress >= mark for mark in VALIDATE_AT)
        due, history.marks_passed = (
            marks > history.marks_passed and progress < 1,
            max(marks, history.marks_passed),
        )
        affordable = (
            self.plan.minutes is None or sum(history.validation_seconds) < VALIDATION_SHARE * self._seconds()
        )
        return due and affordable

    def _validate(self, pool: Executor) -> None:
        """Score the averaged weights, and keep them if they are the best so far."""
        began, history = time.monotonic(), self.history
        checkpoint = Checkpoint(self.plan.config, self.learner.average, 0.5, asdict(self.plan))
        scores = validate(Detector(checkpoint, self.plan.device), self.data.sets, pool)
        mean = sum(each.mean("map") for each in scores.values()) / len(scores)
        self._add_row(
            {"map": mean} | {f"{m} {name}": s.mean(m) for name, s in scores.items() for m in METRICS}
        )
        if mean >= history.best.get("map", 0):
            if not (self.folder / run_folder.STATE).exists():
                self._save_state()  # a checkpoint with no state beside it would not pass for a stopped run
            checkpoint.threshold = best_threshold(list(scores.values()))
            if all(sample.generated for each in self.data.sets for sample in each.validation):
                checkpoint.threshold = min(checkpoint.threshold, SYNTHETIC_THRESHOLD)
            history.best = {"map": mean, "step": self.learner.steps, "threshold": checkpoint.threshold}
            history.best["scores"] = {name: each.as_dict() for name, each in scores.items()}
            checkpoint.training["validation"] = {"map": mean, "step": self.learner.steps}
            checkpoint.save(self.folder / run_folder.BEST)
        summary = (
            f"{name}: AP {100 * s.mean('map'):.1f}, mAP50 {100 * s.mean('voc_map50'):.1f}"
            for name, s in scores.items()
        )
        with tqdm.external_write_mode():
            log.info("Step %d, %.1f min. %s", self.learner.steps, self._seconds() / 60, "; ".join(summary))
        self._save_state()
        plot_training(history.rows, self.folder / run_folder.CURVES)
        history.validation_seconds.append(time.monotonic() - began)

    def _add_row(self, scores: dict[str, float]) -> None:
        history, steps = self.history, self.learner.steps
        if history.losses:
            row = {"step": steps, "epoch": steps / self.loader.steps_per_epoch, "seconds": self._seconds()}
            row["learning_rate"] = self.learner.rate(self._progress())
            history.rows.append(row | {"loss": sum(history.losses) / len(history.losses)})
            history.losses = []
        history.rows[-1] |= scores

    def _save_state(self) -> None:
        self.history.seconds = self._seconds()
        write_tensors(self.folder / run_folder.STATE, self.learner.state(), {"record": asdict(self.history)})
        run_folder.write_metrics(self.folder / run_folder.METRICS, self.history.rows)

    def _log_plan(self) -> None:
        plan, config = self.plan, self.plan.config
        for dataset in self.data.sets:
            counts = len(dataset.train), len(dataset.validation), dataset.validation_name
            log.info("Data: %s, %d pictures to train on and %d to validate on (%s)", dataset.root, *counts)
        log.info("Classes: %s", ", ".join(config.classes))
        log.info("Model: %s at size %d, with depth: %s", config.model, config.size, config.depth)
        amounts = {"epochs": plan.epochs, "steps": plan.steps, "minutes": plan.minutes}
        limits = [f"{amount:.10g} {unit}" for unit, amount in amounts.items() if amount]
        log.info(
            "Schedule: %s, in batches of %d crops of %d px, at a rate of %g, on %s in %s",
            *(" or ".join(limits) + ", whichever ends first" * (len(limits) > 1), plan.batch, plan.crop),
            *(plan.learning_rate, plan.device, "mixed bfloat16" if plan.bfloat16 else "float32"),
        )
        log.info(
            "Folder: %s%s", self.folder, f", resuming at step {self.learner.steps}" * bool(self.learner.steps)
        )

    def _log_expected_time(self, seconds_per_step: float) -> None:
        left = (self.total_steps - self.learner.steps) * seconds_per_step
        left = min(left, 60 * (self.plan.minutes or math.inf) - self._seconds())
        epochs = (self.learner.steps + left / seconds_per_step) / self.loader.steps_per_epoch
        with tqdm.external_write_mode():
            log.info(
                "Expected time: %.1f more minutes, to reach about %.1f epochs", max(left, 0) / 60, epochs
            )


_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
