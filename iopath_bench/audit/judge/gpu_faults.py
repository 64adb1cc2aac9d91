"""What is wrong with one GPU: its memory, its NVLinks, its clocks or its temperature."""

from collections.abc import Iterator

from iopath_bench.audit.judge.nvlink import fabric_faults, nvlink_faults
from iopath_bench.audit.judge.outcomes import Fault
from iopath_bench.audit.judge.presence import gpus_on_the_bus, has_nvswitches
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Status
from iopath_bench.core.record import Record
from iopath_bench.system.record.gpu import GpuHealth
from iopath_bench.system.record.pci import NVIDIA
from iopath_bench.system.record.timeline import GpuSample, Throttle

_COOLING = "check its fans, its heat sink and the air that reaches it."
RESET = "reboot; if it happens again, reseat or replace it."
_POWER = "check its power cables and the power supplies."
# The power cap is absent: any card reaches it under a full load.
_THROTTLES: dict[Throttle, tuple[Status, str, str]] = {
    "hardware-thermal": ("fail", "hardware thermal slowdown throttles it", _COOLING),
    "power-brake": ("fail", "the system's power brake throttles it", _POWER),
    "hardware-slowdown": (
        "fail",
        "a hardware slowdown (temperature or power) throttles it",
        _POWER,
    ),
    "software-thermal": ("warn", "software thermal slowdown throttles it", _COOLING),
    "application-clocks": ("warn", "its clocks are set low", "undo that: `nvidia-smi -rac -rgc`."),
}
_SLOWEST_WORKING_STATE = 2  # GeForce cards compute in P2
_LASTING_FRACTION = 0.1  # a change of clocks can show as a hardware slowdown for a moment


def faults_of(
    card: GpuHealth,
    peers: tuple[GpuHealth, ...],
    busy: list[GpuSample],
    record: Record,
    settings: AuditSettings,
) -> Iterator[Fault]:
    if card.is_lost:
        yield Fault("gpu.lost", "fail", "the driver has lost it, or must reset it.", RESET)
        return
    yield from _readiness(card, peers)
    yield from _memory(card, settings)
    gpu_count = max(len(peers), sum(gpu.vendor_id == NVIDIA for gpu in gpus_on_the_bus(record)))
    yield from fabric_faults(card, gpu_count)
    yield from nvlink_faults(card, peers, gpu_count, has_nvswitches(record))
    yield from _throttles(card, busy)
    yield from _temperature(card, busy, settings)
    yield from _power(card, busy)
    if card.process_count:
        message = f"{card.process_count} other process(es) used it, so its rates may read low."
        yield Fault(
            "gpu.in-use", "warn", message, "see `nvidia-smi`, and audit it when it is idle."
        )
    if card.has_mig_on:
        message = "it is split by MIG, so a job gets only a part of it."
        yield Fault("gpu.mig", "pass", message, "to train on whole GPUs: `nvidia-smi -mig 0`.")


def _readiness(card: GpuHealth, peers: tuple[GpuHealth, ...]) -> Iterator[Fault]:
    twins = [peer for peer in peers if peer.name == card.name or card.name is None]
    lacks_readings = any(
        getattr(card, field) is None and any(getattr(twin, field) is not None for twin in twins)
        for field in ("has_ecc_on", "temperature_c", "throttles", "nvlinks")
    )
    if card.has_broken_queries or (lacks_readings and not card.has_mig_on):
        message = "the driver could not report all of its health figures."
        yield Fault("gpu.unreadable", "unknown", message, "see `nvidia-smi -q` and `dmesg`.")
    if card.asks_for_a_reset:
        yield Fault("gpu.needs-reset", "fail", "the driver asks for a reset or a reboot.", RESET)


def _memory(card: GpuHealth, settings: AuditSettings) -> Iterator[Fault]:
    if card.failed_memory_repair:
        message = "it has bad memory that it could not replace."
        yield Fault("gpu.memory-failed", "fail", message, "send it back.")
    if card.awaits_memory_repair:
        message = "bad memory stays in use until it is reset."
        yield Fault("gpu.memory-repair", "fail", message, "reset it or reboot, and audit again.")
    if card.uncorrected_errors:
        errors = units.count(card.uncorrected_errors, "uncorrected memory error")
        fix = "reset it or reboot. If they return, send it back."
        yield Fault("gpu.ecc-errors", "fail", f"{errors} since the driver was loaded.", fix)
    elif card.lifetime_uncorrected_errors:
        errors = units.count(card.lifetime_uncorrected_errors, "uncorrected memory error")
        fix = "a repaired row does no harm, but a new card should have none."
        yield Fault(
            "gpu.ecc-history",
            "warn",
            f"{errors} in its life, and none since the driver was loaded.",
            fix,
        )
    if (card.corrected_errors or 0) >= settings.warn_corrected_errors:
        errors = units.count(card.corrected_errors or 0, "corrected memory error")
        fix = "they harm no result, but may come before ones that do."
        yield Fault("gpu.ecc-corrected", "warn", f"{errors} since the driver was loaded.", fix)
    if card.has_ecc_on is False:
        message = "ECC is off, so memory errors go unseen."
        status: Status = "fail" if settings.expect.ecc else "warn"
        yield Fault("gpu.ecc-off", status, message, "run `nvidia-smi -e 1`, and reboot.")
    elif card.has_ecc_on is None and settings.expect.ecc:
        message = "ECC is expected, and it does not say that it has any."
        yield Fault("gpu.ecc-off", "unknown", message, "check the card's model against the order.")


def _throttles(card: GpuHealth, busy: list[GpuSample]) -> Iterator[Fault]:
    seen: dict[Throttle, str] = dict.fromkeys(card.throttles or (), "at rest")
    for throttle in _THROTTLES if busy else ():
        share = sum(throttle in (sample.throttles or ()) for sample in busy) / len(busy)
        if share >= _LASTING_FRACTION:
            seen[throttle] = f"for {units.percent(share)} of the time under load"
    if seen.keys() & {"hardware-thermal", "power-brake"}:  # each sets the general reason too
        seen.pop("hardware-slowdown", None)
    for throttle, (status, what, fix) in _THROTTLES.items():
        if throttle in seen:
            yield Fault("gpu.throttled", status, f"{what}, {seen[throttle]}.", fix)


def _temperature(
    card: GpuHealth, busy: list[GpuSample], settings: AuditSettings
) -> Iterator[Fault]:
    readings = [card.temperature_c, *(sample.temperature_c for sample in busy)]
    hottest, limit = max(filter(None, readings), default=None), card.slowdown_temperature_c
    if hottest and limit and hottest >= limit - settings.warn_temperature_margin_c:
        message = f"it reached {hottest:.0f} °C, and is throttled at {limit:.0f} °C."
        yield Fault("gpu.hot", "warn", message, _COOLING)


def _power(card: GpuHealth, busy: list[GpuSample]) -> Iterator[Fault]:
    limit, usual = card.power_limit_w, card.default_power_limit_w
    if limit and usual and limit < usual:
        message = f"its power limit is {limit:.0f} W, of the usual {usual:.0f} W."
        fix = f"unless that is meant: `nvidia-smi -pl {usual:.0f}`."
        yield Fault("gpu.power-limit", "warn", message, fix)
    states = [sample.power_state for sample in busy if sample.power_state is not None]
    if states and min(states) > _SLOWEST_WORKING_STATE:
        yield Fault("gpu.power-state", "fail", f"it stayed in P{min(states)} under load.", _POWER)
