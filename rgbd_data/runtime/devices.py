"""CPU cores, GPUs and memory."""

import joblib
import numpy as np

from rgbd_data.errors import InputError


def usable_cores() -> int:
    """Cores that this process may use, after affinity and container quotas."""
    return joblib.cpu_count()


def visible_gpus() -> list[str]:
    import torch

    return [f"cuda:{index}" for index in range(torch.cuda.device_count())]


def gpu_memory() -> int:
    """The bytes of the smallest GPU. A build of PyTorch without CUDA cannot tell, and guesses low."""
    import torch

    return min(
        (torch.cuda.get_device_properties(gpu).total_memory for gpu in visible_gpus()), default=6 * 10**9
    )


def torch_device(name: str = "auto") -> str:
    """Check a `--device` value; `auto` gives `cuda` where PyTorch can use it, else `cpu`."""
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if name not in ("cpu", "cuda", *visible_gpus()):
        raise InputError(f"--device {name}: no such device here; use auto, cpu, cuda or cuda:N")
    if name != "cpu" and not torch.cuda.is_available():
        raise InputError(f"--device {name}: PyTorch finds no usable CUDA GPU; use --device cpu")
    return name


def keep_freed_memory() -> None:
    """glibc gives large freed blocks back, and faulting them in again takes a third of a frame's time.

    Once it has seen a block of nearly 32 MB freed, it keeps twice that much. Other allocators are unaffected.
    """
    np.empty(31 << 20, np.uint8)
