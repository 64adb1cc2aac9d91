from types import SimpleNamespace

import pynvml
import pytest

from iopath_bench.system.gpu.vendors.nvidia import VENDOR
from iopath_bench.system.gpu.vendors.nvidia.card import NvmlCard


def unsupported(*_arguments):
    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


@pytest.fixture
def old_card(monkeypatch):
    answers = {
        "nvmlDeviceGetPciInfo": lambda _: SimpleNamespace(busId=b"0000000F:3B:00.0"),
        "nvmlDeviceGetName": lambda _: b"Tesla V100",
        "nvmlDeviceGetMemoryInfo": unsupported,
        "nvmlDeviceGetUtilizationRates": unsupported,
        "nvmlDeviceGetPowerUsage": lambda _: 250_000,
        "nvmlDeviceGetClockInfo": unsupported,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    monkeypatch.delattr(pynvml, "nvmlGpmQueryDeviceSupport")
    return NvmlCard(VENDOR, object())


def test_names_are_normalised(old_card):
    gpu = old_card.describe()
    assert (gpu.address, gpu.name, gpu.memory_bytes) == ("000f:3b:00.0", "Tesla V100", None)


def test_what_a_card_cannot_report_is_none(old_card):
    sample = old_card.sampler()(1.0)
    assert (sample.utilization_fraction, sample.sm_activity_fraction) == (None, None)
    assert sample.power_w == 250
