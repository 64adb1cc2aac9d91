"""One GPU, as NVML shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pynvml

from iopath_bench.core.errors import MeasurementError
from iopath_bench.system.gpu.interface import Card, CardLink, Condition, Vendor
from iopath_bench.system.gpu.vendors.nvidia import nvml
from iopath_bench.system.gpu.vendors.nvidia.health import card_health
from iopath_bench.system.gpu.vendors.nvidia.nvml import scaled
from iopath_bench.system.gpu.vendors.nvidia.performance_monitor import PerformanceMonitor
from iopath_bench.system.record.gpu import GpuHealth
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.record.pci import Link, normal_address, speed_of
from iopath_bench.system.record.timeline import GpuSample, Throttle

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


class NvmlCard(Card):
    def __init__(self, vendor: Vendor, handle: Any) -> None:
        bus_id = nvml.as_text(nvml.ask(lambda: pynvml.nvmlDeviceGetPciInfo(handle).busId))
        super().__init__(vendor, normal_address(bus_id or ""))
        self.device = nvml.Device(handle)

    def describe(self) -> Gpu:
        memory_bytes = getattr(self.device.ask("MemoryInfo"), "total", None)
        return Gpu(address=self.address, name=self.device.text("Name"), memory_bytes=memory_bytes)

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

    def condition(self) -> Condition:
        ask, sensor = self.device.ask, pynvml.NVML_TEMPERATURE_GPU
        degrees = ask("TemperatureV", sensor) or ask("Temperature", sensor)  # new, then old
        state, bits = ask("PerformanceState"), ask("CurrentClocksEventReasons")  # from driver 535
        bits = ask("CurrentClocksThrottleReasons") if bits is None else bits
        throttles = tuple(name for name, bit in _THROTTLE_BITS.items() if (bits or 0) & bit)
        return Condition(
            temperature_c=scaled(degrees, 1),
            power_state=None if state == _UNKNOWN_POWER_STATE else state,
            throttles=None if bits is None else throttles,
        )

    @contextmanager
    def locked_clocks(self, megahertz: int) -> Iterator[None]:
        handle, errors = self.device.handle, list[int]()
        lock = pynvml.nvmlDeviceSetGpuLockedClocks
        nvml.ask(lambda: lock(handle, megahertz, megahertz), errors.append)
        if errors:
            raise MeasurementError(str(pynvml.NVMLError(errors[0])))
        try:
            yield
        finally:
            nvml.ask(lambda: pynvml.nvmlDeviceResetGpuLockedClocks(handle))
