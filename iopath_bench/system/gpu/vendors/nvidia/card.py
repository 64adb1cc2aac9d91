"""One GPU, as NVML shows it."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import pynvml

from iopath_bench.system.gpu.calls import after_a_canary, has_timed_out
from iopath_bench.system.gpu.interface import Card, CardLink, Vendor
from iopath_bench.system.gpu.vendors.nvidia import nvml
from iopath_bench.system.gpu.vendors.nvidia.health import card_health
from iopath_bench.system.gpu.vendors.nvidia.nvml import scaled
from iopath_bench.system.gpu.vendors.nvidia.performance_monitor import PerformanceMonitor
from iopath_bench.system.record.gpu import GpuHealth
from iopath_bench.system.record.pci import Link, normal_address, speed_of
from iopath_bench.system.record.timeline import GpuSample, Throttle

DRIVER_FILES = ("/dev/nvidiactl", "/proc/driver/nvidia")
_CANARY = """
import contextlib, os, pynvml
with contextlib.suppress(Exception):
    pynvml.nvmlInit()
    for index in range(pynvml.nvmlDeviceGetCount()):
        os.write(1, b"next\\n")
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(index))
os.write(1, b"done\\n")
os.read(0, 1)
"""
_LINK_RECOVERIES_FIELD = 169  # NVML_FI_DEV_PCIE_L0_TO_RECOVERY_COUNTER, which old bindings lack
_UNKNOWN_POWER_STATE = 32
# Being idle, and keeping pace with a display or with other cards, hold no work back.
_THROTTLE_BITS: dict[Throttle, int] = {
    "application-clocks": 0x2,
    "power-cap": 0x4,
    "hardware-slowdown": 0x8,
    "software-thermal": 0x20,
    "hardware-thermal": 0x40,
    "power-brake": 0x80,
}


def open_cards(vendor: Vendor) -> list[Card] | None:
    with after_a_canary(_CANARY) if any(map(os.path.exists, DRIVER_FILES)) else nullcontext():
        count = nvml.card_count()
        handles = map(nvml.handle_at, range(count or 0))
        found: list[Card] = [NvmlCard(vendor, handle) for handle in handles if handle is not None]
    return None if count is None or has_timed_out() else found


class NvmlCard(Card):
    def __init__(self, vendor: Vendor, handle: Any) -> None:
        bus_id = nvml.as_text(nvml.ask(lambda: pynvml.nvmlDeviceGetPciInfo(handle).busId))
        super().__init__(vendor, normal_address(bus_id or ""))
        self.device = nvml.Device(handle)

    def name(self) -> str | None:
        return self.device.text("Name")

    def memory_bytes(self) -> int | None:
        return getattr(self.device.ask("MemoryInfo"), "total", None)

    def reader(self, waits_for_traffic: bool) -> Callable[[float], GpuSample]:
        monitor, ask = PerformanceMonitor(self.device.handle), self.device.ask

        def traffic(way: str) -> float | None:
            monitored = scaled(monitor.since_before(f"PCIE_{way}_PER_SEC"), 2**20)
            if monitored is not None or not waits_for_traffic:
                return monitored
            counter = getattr(pynvml, f"NVML_PCIE_UTIL_{way}_BYTES")
            return scaled(ask("PcieThroughput", counter), 1000)  # before Hopper, the only way

        def read(time_s: float) -> GpuSample:
            monitor.read()
            return GpuSample(
                time_s=time_s,
                address=self.address,
                utilization_fraction=scaled(getattr(ask("UtilizationRates"), "gpu", None), 0.01),
                sm_activity_fraction=scaled(monitor.since_before("SM_UTIL", maximum=100), 0.01),
                power_w=scaled(ask("PowerUsage"), 1e-3),
                sm_clock_hz=scaled(ask("ClockInfo", pynvml.NVML_CLOCK_SM), 1e6),
                memory_used_bytes=getattr(ask("MemoryInfo"), "used", None),
                received_bytes_per_s=traffic("RX"),
                sent_bytes_per_s=traffic("TX"),
                link=self._link("Curr") if waits_for_traffic else None,
            )

        return read

    def health(self) -> GpuHealth:
        return card_health(self, self.device)

    def link(self) -> CardLink:
        current, advertised = self._link("Curr"), self._link("Max")
        counts = {
            "replay": self.device.ask("PcieReplayCounter"),
            "recovery": self.device.field(_LINK_RECOVERIES_FIELD),
        }
        return CardLink(
            current=current,
            advertised=advertised,
            supported_gts=speed_of(self.device.ask("GpuMaxPcieLinkGeneration")),
            error_counts={kind: n for kind, n in counts.items() if n is not None} or None,
        )

    def _link(self, which: str) -> Link | None:
        gts = speed_of(self.device.ask(f"{which}PcieLinkGeneration"))
        width = self.device.ask(f"{which}PcieLinkWidth")
        return Link(gts, width) if gts and width else None

    def uuid(self) -> str | None:
        uuid = self.device.text("UUID")
        return uuid and uuid.removeprefix("GPU-")

    def process_ids(self) -> list[int]:
        return [process.pid for process in self.device.ask("ComputeRunningProcesses") or ()]

    def temperature_c(self) -> float | None:
        ask, sensor = self.device.ask, pynvml.NVML_TEMPERATURE_GPU
        return scaled(ask("TemperatureV", sensor) or ask("Temperature", sensor), 1)  # new, then old

    def power_state(self) -> int | None:
        state: int | None = self.device.ask("PerformanceState")
        return None if state == _UNKNOWN_POWER_STATE else state

    def throttles(self) -> tuple[Throttle, ...] | None:
        bits = self.device.ask("CurrentClocksEventReasons")  # from driver 535
        bits = self.device.ask("CurrentClocksThrottleReasons") if bits is None else bits
        if bits is None:
            return None
        return tuple(name for name, bit in _THROTTLE_BITS.items() if bits & bit)

    def lock_clocks(self, megahertz: int) -> str | None:
        handle = self.device.handle
        try:
            nvml.call(lambda: pynvml.nvmlDeviceSetGpuLockedClocks(handle, megahertz, megahertz))
        except pynvml.NVMLError as error:
            return str(error)
        return None

    def unlock_clocks(self) -> None:
        nvml.ask(lambda: pynvml.nvmlDeviceResetGpuLockedClocks(self.device.handle))
