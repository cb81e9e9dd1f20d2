from types import SimpleNamespace

import pytest
import torch

from rgbd_data.errors import InputError
from rgbd_data.runtime import devices


@pytest.fixture
def driver(monkeypatch):
    """NVIDIA's library, with GPUs of 24 and 8 GB."""

    def answer(reference, value):
        reference._obj.value = value
        return 0

    library = SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGetCount=lambda count: answer(count, 2),
        cuDeviceGet=answer,
        cuDeviceTotalMem_v2=lambda size, gpu: answer(size, (24, 8)[gpu.value] * 10**9),
    )
    monkeypatch.setattr(devices, "nvidia_driver", lambda: library)
    return library


def test_the_driver_tells_of_the_gpus_unless_it_fails_to_start(driver):
    assert (devices.visible_gpus(), devices.gpu_memory()) == (["cuda:0", "cuda:1"], 8 * 10**9)
    driver.cuInit = lambda flags: 100
    assert devices.visible_gpus() == []


@pytest.mark.parametrize(
    ("available", "capability", "cause"),
    [(False, (9, 0), "no usable CUDA GPU"), (True, (6, 1), "as old as sm_61"), (True, (8, 9), None)],
)
def test_pytorch_gets_only_a_gpu_that_it_can_drive(driver, monkeypatch, caplog, available, capability, cause):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert devices.torch_device() == ("cpu" if cause else "cuda")
    if cause:
        assert cause in caplog.text and "pip install" in caplog.text
        with pytest.raises(InputError, match=cause):
            devices.torch_device("cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_on_a_gpu_the_driver_and_pytorch_agree():
    sizes = [torch.cuda.get_device_properties(gpu).total_memory for gpu in devices.visible_gpus()]
    assert len(sizes) == torch.cuda.device_count()
    assert min(sizes) == pytest.approx(devices.gpu_memory(), rel=0.05)
