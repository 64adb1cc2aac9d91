"""What NVIDIA's driver says of each card's health. It only reads."""

import time

from msgspec.structs import replace

from iopath_bench.system.gpu.interface import Card
from iopath_bench.system.gpu.vendors.nvidia import nvml
from iopath_bench.system.record.gpu import FabricFault, GpuHealth
from iopath_bench.system.record.timeline import Throttle, unusual

# nvml.h's own numbers: the binding's names for them vary between its releases.
_CORRECTED, _UNCORRECTED = 0, 1
_SINCE_LOADING, _LIFETIME = 0, 1
_SLOWDOWN_THRESHOLD = 1
_REMAP_PENDING_FIELD, _REMAP_FAILURE_FIELD = 144, 145
_SLOWDOWN_T_LIMIT_FIELD = 194
_RECOVERY_ACTION_FIELD = 230
_MEMORY_INFO_V2 = 0x02000028  # its `used` leaves out what the driver reserves
_SHARED_COMPUTE_MODE = 0
_FABRIC_IN_PROGRESS, _FABRIC_COMPLETED = 2, 3
_FABRIC_UNHEALTHY, _FABRIC_LIMITED = 2, 3
# Each is two bits of the health mask, which read 1 for true, 2 for false and 0 for unsupported.
_FABRIC_SHIFTS: dict[FabricFault, int] = {
    "degraded-bandwidth": 0,
    "route-recovery": 2,
    "route-unhealthy": 4,
    "access-timeout-recovery": 6,
}
_CONFIGURATION_SHIFT, _CONFIGURATION_IS_CORRECT = 8, 1  # four bits; a higher value names a fault
_NVLINK_IS_UP = (1, 2)  # active, or asleep; 3 is trained, with its traffic stopped
_BROKEN_QUERY = {10, 999}  # TIMEOUT and UNKNOWN, unlike what a card only does not offer
_MAX_NVLINKS = 64
_MAX_IDLE_MEMORY_BYTES = 100_000_000  # a CUDA context alone takes more
_ABSOLUTE_LIMITS_C = range(40, 150)
_RECHECKS, _RECHECK_AFTER_S = 3, 0.15


def card_health(card: Card, device: nvml.Device) -> GpuHealth:
    awaits_repair, failed_repair = _memory_repair(device)
    has_joined, fabric_faults = _fabric(device)
    nvlinks = _nvlink_states(device)
    processes = device.ask("ComputeRunningProcesses")
    action, repairs = device.field(_RECOVERY_ACTION_FIELD), device.ask("RepairStatus")
    condition = card.condition()
    health = GpuHealth(
        address=card.address,
        name=device.text("Name"),
        uuid=device.text("UUID"),
        serial=device.text("Serial"),
        vbios=device.text("VbiosVersion"),
        has_ecc_on=_is_on(device.ask("EccMode")),
        corrected_errors=device.ask("TotalEccErrors", _CORRECTED, _SINCE_LOADING),
        uncorrected_errors=device.ask("TotalEccErrors", _UNCORRECTED, _SINCE_LOADING),
        lifetime_uncorrected_errors=device.ask("TotalEccErrors", _UNCORRECTED, _LIFETIME),
        awaits_memory_repair=None if awaits_repair is None else bool(awaits_repair),
        failed_memory_repair=None if failed_repair is None else bool(failed_repair),
        asks_for_a_reset=None
        if (action, repairs) == (None, None)
        else any([action, *(repairs or ())]),
        has_joined_its_fabric=has_joined,
        fabric_faults=fabric_faults,
        nvlinks=len(nvlinks) or None,
        active_nvlinks=sum(state in _NVLINK_IS_UP for state in nvlinks) if nvlinks else None,
        throttles=_lasting_throttles(card, condition.throttles),
        temperature_c=condition.temperature_c,
        slowdown_temperature_c=_slowdown_temperature_c(device, condition.temperature_c),
        power_state=condition.power_state,
        power_limit_w=nvml.scaled(device.ask("EnforcedPowerLimit"), 1e-3),
        default_power_limit_w=nvml.scaled(device.ask("PowerManagementDefaultLimit"), 1e-3),
        has_mig_on=_is_on(device.ask("MigMode")),
        process_count=None if processes is None else len(processes),
        is_free=_is_free(device, processes),
    )
    is_lost, is_broken = (bool(device.errors & codes) for codes in (nvml.LOST, _BROKEN_QUERY))
    return replace(health, is_lost=is_lost, has_broken_queries=is_broken)


def _memory_repair(device: nvml.Device) -> tuple[int | None, int | None]:
    """Whether one is pending, and whether one failed. Before Ampere, cards retire whole pages."""
    if rows := device.struct("RemappedRows_v2", "c_nvmlRemappedRowsInfo_v2_t"):
        pending, failed = rows.bPending, rows.bfailureOccurred
    elif counts := device.ask("RemappedRows"):
        _, _, pending, failed = counts
    else:
        pending, failed = device.field(_REMAP_PENDING_FIELD), device.field(_REMAP_FAILURE_FIELD)
    return (
        device.ask("RetiredPagesPendingStatus") if pending is None else pending,
        device.ask("UnrepairableMemoryFlag_v1", is_optional=True) or failed,
    )


def _fabric(device: nvml.Device) -> tuple[bool | None, tuple[FabricFault, ...] | None]:
    """Whether it has joined, and what is wrong. On an NVSwitch board, CUDA waits for the first."""
    fabric = (
        device.struct("GpuFabricInfoV", "c_nvmlGpuFabricInfo_v3_t")
        or device.struct("GpuFabricInfoV", "c_nvmlGpuFabricInfoV_t")
        or device.struct("GpuFabricInfo", "c_nvmlGpuFabricInfo_t")
    )
    if fabric is None or fabric.state not in (_FABRIC_IN_PROGRESS, _FABRIC_COMPLETED):
        return None, None
    has_joined = fabric.state == _FABRIC_COMPLETED and not fabric.status
    mask, summary = getattr(fabric, "healthMask", 0), getattr(fabric, "healthSummary", 0)
    faults = [fault for fault, shift in _FABRIC_SHIFTS.items() if mask >> shift & 0b11 == 1]
    if mask >> _CONFIGURATION_SHIFT & 0b1111 > _CONFIGURATION_IS_CORRECT:
        faults.append("incorrect-configuration")
    if not faults and summary in (_FABRIC_UNHEALTHY, _FABRIC_LIMITED):
        faults.append("unhealthy" if summary == _FABRIC_UNHEALTHY else "degraded-bandwidth")
    return has_joined, tuple(faults) if mask or summary else None


def _slowdown_temperature_c(device: nvml.Device, now_c: float | None) -> float | None:
    """From Ada on, the absolute limit is being dropped for "T.Limit": the degrees still left."""
    absolute: int | None = device.ask("TemperatureThreshold", _SLOWDOWN_THRESHOLD)
    if absolute in _ABSOLUTE_LIMITS_C:
        return absolute
    margin: int | None = device.ask("MarginTemperature", is_optional=True)
    if margin is None or now_c is None:
        return None
    return now_c + margin - (device.field(_SLOWDOWN_T_LIMIT_FIELD) or 0)


def _is_free(device: nvml.Device, processes: list[object] | None) -> bool | None:
    """A container may not be shown other containers' processes, but it sees their memory."""
    memory = device.ask("MemoryInfo", _MEMORY_INFO_V2, is_optional=True)
    mode = device.ask("ComputeMode", is_optional=True)
    if processes is None or memory is None or mode is None:
        return None
    return not processes and memory.used < _MAX_IDLE_MEMORY_BYTES and mode == _SHARED_COMPUTE_MODE


def _lasting_throttles(
    card: Card, lasting: tuple[Throttle, ...] | None
) -> tuple[Throttle, ...] | None:
    """A change of clocks can show as a hardware slowdown for a moment."""
    for _ in range(_RECHECKS):
        if lasting and unusual(lasting):
            time.sleep(_RECHECK_AFTER_S)
            now = card.condition().throttles or ()
            lasting = tuple(reason for reason in lasting if reason in now)
    return lasting


def _nvlink_states(device: nvml.Device) -> list[int]:
    """A number that the card does not have gives an error, and some cards' numbers have gaps."""
    states = (device.ask("NvLinkState", link) for link in range(_MAX_NVLINKS))
    return [state for state in states if state is not None]


def _is_on(now_and_pending: list[int] | None) -> bool | None:
    return None if now_and_pending is None else bool(now_and_pending[0])
