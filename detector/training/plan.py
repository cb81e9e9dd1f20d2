"""Resolving the user's options, the data and the device into the settings of a training run."""

import math
from dataclasses import dataclass

import torch

from rgbd_data.detector import settings
from rgbd_data.detector.data.sets import TrainingData
from rgbd_data.detector.model.batch import STRIDE
from rgbd_data.detector.settings import (
    DEFAULT_BACKBONES,
    PAPER,
    PAPER_SCHEDULES,
    Augmentation,
    ModelConfig,
    Streams,
    Training,
)
from rgbd_data.errors import InputError
from rgbd_data.runtime.devices import torch_device
from rgbd_data.runtime.precision import reduced_precision

CPU_MINUTES = 30
DEFAULT_EPOCHS = 40
MIN_PICTURES = 40_000  # that a default schedule passes over, however small the set; a tenth, to fine-tune
SHARD_CROPS = {"cpu": 8, "cuda": 64}
_CPU_THREADS = 2  # of a lone process, each of which takes a shard
PAPER_BATCH = 16
LEARNING_RATE = 4e-3
FINE_TUNING = 0.25  # of that rate


@dataclass(frozen=True)
class Plan:
    config: ModelConfig
    device: str
    bfloat16: bool
    crop: int
    batch: int
    shards: int  # parts of a batch, each made and learnt from on its own
    epochs: int | None
    minutes: float | None
    steps: int | None
    learning_rate: float
    paper_optimiser: bool  # Adam at a constant rate
    augmentation: Augmentation | None
    mirror: bool
    pretrained: bool
    seed: int


def make_plan(options: Training, data: TrainingData, start: ModelConfig | None, processes: int = 1) -> Plan:
    """Check the options and fill in their defaults. `start` is the config of the checkpoint to fine-tune."""
    _check(options)
    device = torch_device(options.device)
    kind = torch.device(device).type
    config = _model_config(options, data, start, kind)
    paper = config.model == PAPER
    crop = options.crop or (config.size if paper or not options.augment else data.crop(config.size))
    schedule = options.schedule
    if paper and schedule is None:
        schedule = "synthetic" if data.generated else "sunrgbd"
    usual_epochs = max(DEFAULT_EPOCHS, math.ceil(MIN_PICTURES / (10 if start else 1) / len(data.epoch)))
    epochs, rate = PAPER_SCHEDULES[schedule] if schedule else (usual_epochs, LEARNING_RATE)
    minutes = options.minutes
    if kind == "cpu" and not (options.epochs or options.minutes or options.steps or options.schedule):
        minutes = CPU_MINUTES
    usual_batch = SHARD_CROPS[kind] * max(processes, _CPU_THREADS if kind == "cpu" else 1)
    batch = options.batch or (PAPER_BATCH if paper else usual_batch)
    if processes > 1 and batch < 2 * processes:
        raise InputError(f"--batch {batch}: each of the {processes} processes needs at least 2 crops")
    alone = _CPU_THREADS if kind == "cpu" and batch >= 8 else 1
    return Plan(
        config,
        device,
        has_bfloat16(kind),
        crop=max(math.ceil(crop / STRIDE), 2) * STRIDE,
        batch=batch,
        shards=processes if processes > 1 else alone,
        epochs=options.epochs or (None if options.minutes or options.steps else epochs),
        minutes=minutes,
        steps=options.steps,
        learning_rate=options.learning_rate or rate * (FINE_TUNING if start and not schedule else 1),
        paper_optimiser=schedule is not None,
        augmentation=options.augmentation if options.augment else None,
        mirror=options.mirror,
        pretrained=options.pretrained and not paper,
        seed=options.seed,
    )


def _model_config(
    options: Training, data: TrainingData, start: ModelConfig | None, device_kind: str
) -> ModelConfig:
    depth = data.depth() if options.input == "rgbd" else "none"
    if start is None:
        model = options.model or DEFAULT_BACKBONES[device_kind]
        size = options.size or (settings.PAPER_SIZE if model == PAPER else data.size())
        streams, scaling = options.streams or Streams(), "never" if model == PAPER else data.focal_scaling()
        focal_ratio, masks = data.focal_ratio() or 1.0, model != PAPER and data.has_masks()
        return ModelConfig(model, data.classes, size, depth, streams, focal_ratio, scaling, masks)
    if options.model not in (None, start.model) or options.streams not in (None, start.streams):
        raise InputError(
            f"{options.init}: holds the model {start.model} with {start.streams}; "
            "leave out --model and the stream options when fine-tuning"
        )
    size = options.size or (start.size if start.model == PAPER else data.size())
    focal_ratio = data.focal_ratio() or start.focal_ratio
    scaling = "never" if start.model == PAPER else data.focal_scaling()
    masks = start.model != PAPER and data.has_masks()
    return ModelConfig(start.model, data.classes, size, depth, start.streams, focal_ratio, scaling, masks)


def has_bfloat16(device_kind: str) -> bool:
    """Whether the hardware has it. Emulated bfloat16 is slower than float32."""
    if device_kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return reduced_precision("cpu") is torch.bfloat16


def _check(options: Training) -> None:
    streams = options.streams or Streams()
    choices = [
        ("input", options.input, ("rgbd", "rgb")),
        ("schedule", options.schedule or "nyu", tuple(PAPER_SCHEDULES)),
        ("operator", streams.operator, settings.OPERATORS),
        ("rbf", streams.rbf, settings.RBFS),
        ("fusion", streams.fusion, settings.FUSIONS),
        ("kernel-size", streams.kernel_size, (1, 3, 5, 7, 9, 11)),
    ]
    for name, value, allowed in choices:
        if value not in allowed:
            raise InputError(f"--{name} {value}: must be one of {', '.join(map(str, allowed))}")
    amounts = {
        name: getattr(options, name)
        for name in ("epochs", "minutes", "steps", "learning_rate", "batch", "crop", "size")
    }
    for name, amount in (amounts | {"gamma": streams.gamma}).items():
        if amount is not None and not 0 < amount < math.inf:
            raise InputError(f"--{name.replace('_', '-')} {amount}: must be a positive number")
