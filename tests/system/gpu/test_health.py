"""Through the real binding, with a stand-in for the C library. The numbers are from nvml.h."""

import pynvml
import pytest

from iopath_bench.system.gpu.vendors.nvidia import VENDOR
from iopath_bench.system.gpu.vendors.nvidia.card import NvmlCard

SOUND_MASK = 0b0001_10_10_10_10
FABRIC_V2, FABRIC_V3 = 0x02000024, 0x03000028


def fills(*, version=None, **fields):
    """A function whose last argument points to a struct or a number."""

    def function(*arguments):
        struct = arguments[-1]._obj
        if version and struct.version != version:
            return pynvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH
        for name, value in fields.items():
            assert hasattr(struct, name)
            setattr(struct, name, value)
        return pynvml.NVML_SUCCESS

    return function


def field_values(values):
    def function(_handle, _count, answers):
        for answer in answers._obj:
            answer.nvmlReturn = 0 if answer.fieldId in values else pynvml.NVML_ERROR_NOT_SUPPORTED
            answer.valueType = pynvml.NVML_VALUE_TYPE_SIGNED_INT
            answer.value.siVal = values.get(answer.fieldId, 0)
        return pynvml.NVML_SUCCESS

    return function


@pytest.fixture
def health(monkeypatch):
    def read(**functions):
        def look_up(name):
            absent = lambda *_: pynvml.NVML_ERROR_NOT_SUPPORTED  # noqa: E731
            return functions.get(name.removeprefix("nvmlDeviceGet"), absent)

        monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", look_up)
        monkeypatch.setattr(pynvml, "_LoadNvmlLibrary", lambda: None)
        return NvmlCard(VENDOR, None).health()

    return read


@pytest.mark.parametrize("version", [FABRIC_V2, FABRIC_V3])
@pytest.mark.parametrize(
    ("mask", "faults"),
    [
        (SOUND_MASK, ()),
        (0, None),
        (0b0001_10_10_10_01, ("degraded-bandwidth",)),
        (0b0001_10_01_01_10, ("route-recovery", "route-unhealthy")),
        (0b0101_01_10_10_10, ("access-timeout-recovery", "incorrect-configuration")),
    ],
)
def test_the_fabric_health_mask(health, version, mask, faults):
    card = health(GpuFabricInfoV=fills(version=version, state=3, healthMask=mask))
    assert (card.has_joined_its_fabric, card.fabric_faults) == (True, faults)


def test_the_fabrics_summary_and_its_oldest_call(health):
    unwell = fills(version=FABRIC_V3, state=3, healthMask=SOUND_MASK, healthSummary=2)
    assert health(GpuFabricInfoV=unwell).fabric_faults == ("unhealthy",)
    assert health(GpuFabricInfo=fills(state=2)).has_joined_its_fabric is False
    assert health(GpuFabricInfoV=fills(state=0, healthSummary=2)).fabric_faults is None


def test_the_slowdown_temperature_from_t_limit(health):
    """GetTemperatureThreshold is to lose this limit from Ada on. On an H100, 194 is -2."""
    newer = {
        "TemperatureV": fills(temperature=31),
        "MarginTemperature": fills(marginTemperature=56),
        "FieldValues": field_values({194: -2}),
    }
    assert health(**newer).slowdown_temperature_c == 89
    assert health(**newer, TemperatureThreshold=fills(value=92)).slowdown_temperature_c == 92
    assert health().slowdown_temperature_c is None


@pytest.mark.parametrize(
    ("functions", "expected"),
    [
        ({}, (None, None)),
        ({"RemappedRows_v2": fills(corrActiveRemaps=3)}, (False, False)),
        ({"RemappedRows_v2": fills(bPending=1)}, (True, False)),
        ({"RemappedRows": fills(value=1)}, (False, True)),
        ({"FieldValues": field_values({144: 0, 145: 1})}, (False, True)),
        ({"UnrepairableMemoryFlag_v1": fills(unrepairableMemory=1)}, (None, True)),
    ],
)
def test_row_remapping_by_whichever_call_the_driver_has(health, functions, expected):
    card = health(**functions)
    assert (card.awaits_memory_repair, card.failed_memory_repair) == expected


@pytest.mark.parametrize(
    ("used_bytes", "mode", "is_free"), [(2**20, 0, True), (5 * 10**8, 0, False), (0, 3, False)]
)
def test_a_gpu_is_free_with_no_memory_in_use_and_in_the_shared_mode(
    health, used_bytes, mode, is_free
):
    card = health(
        ComputeRunningProcesses_v3=lambda *_: pynvml.NVML_SUCCESS,
        MemoryInfo_v2=fills(version=pynvml.nvmlMemory_v2, used=used_bytes),
        ComputeMode=fills(value=mode),
    )
    assert card.is_free is is_free


def test_a_newer_call_that_breaks_does_not_make_the_gpu_unreadable(health):
    newer = ("GpuFabricInfoV", "RemappedRows_v2", "MarginTemperature", "UnrepairableMemoryFlag_v1")
    card = health(**dict.fromkeys(newer, lambda *_: pynvml.NVML_ERROR_UNKNOWN))
    assert not card.has_broken_queries
