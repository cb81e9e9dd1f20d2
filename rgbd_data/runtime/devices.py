"""CPU cores, GPUs and memory."""

import ctypes
import functools
import logging
import os
import re

import joblib
import numpy as np

from rgbd_data.errors import InputError

log = logging.getLogger(__name__)
_INSTALL = "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/"
_NEW_BUILD, _OLD_BUILD = _INSTALL + "cu130", _INSTALL + "cu126"  # the old one drives older GPUs and drivers


def usable_cores() -> int:
    """Cores that this process may use, after affinity and container quotas."""
    return joblib.cpu_count()


def nvidia_driver() -> ctypes.CDLL | None:
    """The driver's own library, which tells of the GPUs with no PyTorch and no CUDA context."""
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None


def visible_gpus() -> list[str]:
    return [f"cuda:{index}" for index in range(len(_gpu_sizes()))]


def gpu_memory() -> int:
    """The bytes of the smallest GPU; a low guess where NVIDIA's driver knows of none."""
    return min(_gpu_sizes(), default=6 * 10**9)


def _gpu_sizes() -> list[int]:
    """The bytes of each visible GPU. The driver's functions return 0 on success."""
    driver, count, gpu, size = nvidia_driver(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    sizes = []
    for index in range(count.value):
        if driver.cuDeviceGet(ctypes.byref(gpu), index) or driver.cuDeviceTotalMem_v2(
            ctypes.byref(size), gpu
        ):
            break
        sizes.append(size.value)
    return sizes


def torch_device(name: str = "auto") -> str:
    """Check a `--device` value; `auto` gives `cuda` where PyTorch can use it, else `cpu`."""
    if name == "cpu":
        return name
    import torch

    if name not in ("auto", "cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))):
        raise InputError(f"--device {name}: no such device here; use auto, cpu, cuda or cuda:N")
    device = "cuda" if name == "auto" else name
    if (fault := _torch_fault(device)) is None:
        return device
    if name != "auto":
        raise InputError(f"--device {name}: {fault}; or use --device cpu")
    if visible_gpus():
        _warn_once(f"Networks run on the CPU: {fault}")
    return "cpu"


def _torch_fault(device: str) -> str | None:
    import torch

    if not torch.cuda.is_available():
        build = _OLD_BUILD if torch.version.cuda else _NEW_BUILD
        cure = f"for a build that does, run `{build}`" if visible_gpus() else "check NVIDIA's driver"
        return f"PyTorch {torch.__version__} finds no usable CUDA GPU; {cure}"
    built_for = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    major, minor = torch.cuda.get_device_capability(device)
    if 10 * major + minor < min(built_for, default=0):
        return (
            f"PyTorch {torch.__version__} has no code for a GPU as old as sm_{major}{minor}; "
            f"for a build that has, run `{_OLD_BUILD}`"
        )
    return None


@functools.cache
def _warn_once(message: str) -> None:
    log.warning(message)


def keep_freed_memory() -> None:
    """glibc gives large freed blocks back, and faulting them in again takes a third of a frame's time.

    Once it has seen a block of nearly 32 MB freed, it keeps twice that much. Other allocators are unaffected.
    """
    np.empty(31 << 20, np.uint8)
