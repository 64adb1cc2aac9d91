from types import SimpleNamespace

import pynvml
import pytest

from iopath_bench.bench.measure import op_sweep
from iopath_bench.system.gpu.vendors.nvidia import VENDOR, driver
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


def test_a_sample_gains_the_cards_condition_by_an_old_drivers_calls(old_card, monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetTemperature", lambda *_: 71)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetPerformanceState", lambda _: 2)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons", lambda _: 0x5)
    sample = old_card.with_condition(old_card.sampler()(1.0))
    assert (sample.temperature_c, sample.power_state, sample.throttles) == (71, 2, ("power-cap",))
    assert op_sweep._as_it_ended(old_card).highest_temperature_c == 71


def test_cards_that_will_not_open_are_counted(old_card, monkeypatch):
    def handle_at(index):
        if index:
            codes = (pynvml.NVML_ERROR_NO_PERMISSION, pynvml.NVML_ERROR_GPU_IS_LOST)
            raise pynvml.NVMLError(codes[index - 1])
        return object()

    monkeypatch.setattr(driver, "DRIVER_FILES", ())
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", lambda: 3)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetHandleByIndex", handle_at)
    monkeypatch.setattr(pynvml, "nvmlSystemGetDriverVersion", lambda: b"550.54")
    monkeypatch.setattr(pynvml, "nvmlSystemGetCudaDriverVersion", lambda: 12_040)
    cards, version, health = VENDOR.open_driver()
    assert ([card.address for card in cards], version) == ([old_card.address], "550.54")
    assert (health.cuda_version, health.unopened_count, health.lost_count) == ("12.4", 2, 1)
