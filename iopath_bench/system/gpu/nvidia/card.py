"""One GPU, as NVML shows it."""

import ctypes
from collections.abc import Callable
from typing import Any

import pynvml
from msgspec.structs import replace

from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.gpu.nvidia.calls import ask, call
from iopath_bench.system.gpu.nvidia.performance_monitor import PerformanceMonitor
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.record.pci import NVIDIA, SPEEDS_GTS, Link, normal_address
from iopath_bench.system.record.timeline import GpuSample, Throttle

_3D_CONTROLLER_CLASS = 0x0302
_LINK_RECOVERIES_FIELD = 169  # NVML_FI_DEV_PCIE_L0_TO_RECOVERY_COUNTER, which old bindings lack
_UNKNOWN_POWER_STATE = 32
_SAMPLE_WAIT_S = 2  # a later one is of no use, and would hold up the host's samples
# The member of a field's union, by its nvmlValueType_t.
_VALUE_MEMBERS = {0: "dVal", 1: "uiVal", 2: "ulVal", 4: "sllVal", 5: "siVal", 6: "usVal"}
# Being idle, and keeping pace with a display or with other cards, hold no work back.
_THROTTLE_BITS: dict[Throttle, int] = {
    "application-clocks": 0x2,
    "power-cap": 0x4,
    "hardware-slowdown": 0x8,
    "software-thermal": 0x20,
    "hardware-thermal": 0x40,
    "power-brake": 0x80,
}


def as_text(value: str | bytes | None) -> str | None:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class Card:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.errors: set[int] = set()
        """The codes of all its queries that have failed."""
        bus_id = as_text(ask(lambda: pynvml.nvmlDeviceGetPciInfo(handle).busId))
        self.address = normal_address(bus_id or "")

    def describe(self) -> Gpu:
        return Gpu(
            address=self.address,
            name=self.ask_text("Name"),
            memory_bytes=getattr(self.ask("MemoryInfo"), "total", None),
        )

    def pci_device(self) -> PciDevice:
        """Its maximum width may be the card's or the slot's, so it says nothing of the port."""
        current, advertised = self._link("Curr"), self._link("Max")
        is_known = current is not None and advertised is not None
        counts = {
            "replay": self.ask("PcieReplayCounter"),
            "recovery": self.field(_LINK_RECOVERIES_FIELD),
        }
        return PciDevice(
            address=self.address or "",
            name=self.ask_text("Name") or "",
            class_code=_3D_CONTROLLER_CLASS,
            vendor_id=NVIDIA,
            unreadable=None if is_known else "not-shown",
            current=current if is_known else None,
            advertised=advertised,
            supported_gts=_speed_gts(self.ask("GpuMaxPcieLinkGeneration")),
            error_counts={kind: n for kind, n in counts.items() if n is not None} or None,
        )

    def _link(self, which: str) -> Link | None:
        gts = _speed_gts(self.ask(f"{which}PcieLinkGeneration"))
        width = self.ask(f"{which}PcieLinkWidth")
        return Link(gts, width) if gts and width else None

    def field(self, number: int) -> int | None:
        """The call succeeds as a whole, and each field has its own result and type."""
        [answer] = self.ask("FieldValues", [number]) or [None]
        if answer is None or answer.nvmlReturn != pynvml.NVML_SUCCESS:
            return None
        return int(getattr(answer.value, _VALUE_MEMBERS.get(answer.valueType, "ullVal")))

    def struct(self, what: str, struct_type: str) -> Any:
        """From a call that fills one in. Old drivers and bindings lack these, and give `None`."""

        def fill() -> Any:
            struct = getattr(pynvml, struct_type)()
            getattr(pynvml, f"nvmlDeviceGet{what}")(self._handle, ctypes.byref(struct))
            return struct

        return ask(fill)

    def uuid(self) -> str | None:
        """As CUDA gives it."""
        uuid = self.ask_text("UUID")
        return uuid and uuid.removeprefix("GPU-")

    def process_ids(self) -> list[int]:
        """As the host numbers them, which a container's own may not match."""
        return [process.pid for process in self.ask("ComputeRunningProcesses") or ()]

    def other_process_count(self) -> int | None:
        """Beside one worker. By number, as a container's process ids are not the driver's."""
        users = self.process_ids()
        return len(users) - 1 if users else None

    def throttles(self) -> tuple[Throttle, ...] | None:
        bits = self.ask("CurrentClocksEventReasons")  # from driver 535
        bits = self.ask("CurrentClocksThrottleReasons") if bits is None else bits
        if bits is None:
            return None
        return tuple(name for name, bit in _THROTTLE_BITS.items() if bits & bit)

    def temperature_c(self) -> float | None:
        degrees = self.ask("TemperatureV", pynvml.NVML_TEMPERATURE_GPU)  # the other is deprecated
        return scaled(degrees or self.ask("Temperature", pynvml.NVML_TEMPERATURE_GPU), 1)

    def power_state(self) -> int | None:
        state: int | None = self.ask("PerformanceState")
        return None if state == _UNKNOWN_POWER_STATE else state

    def lock_clocks(self, megahertz: int) -> str | None:
        """Returns why it could not."""
        try:
            call(lambda: pynvml.nvmlDeviceSetGpuLockedClocks(self._handle, megahertz, megahertz))
        except pynvml.NVMLError as error:
            return str(error)
        return None

    def unlock_clocks(self) -> None:
        ask(lambda: pynvml.nvmlDeviceResetGpuLockedClocks(self._handle))

    def with_condition(self, sample: GpuSample) -> GpuSample:
        def read() -> GpuSample:
            return replace(
                sample,
                temperature_c=self.temperature_c(),
                power_state=self.power_state(),
                throttles=self.throttles(),
            )

        return ask(read, wait_s=_SAMPLE_WAIT_S) or sample

    def sampler(self, *, waits_for_traffic: bool = False) -> Callable[[float], GpuSample]:
        """A function of the time, to be called no more often than every 100 ms.

        Before Hopper, a card's PCIe traffic is known only by counting it for 20 ms each way.
        """
        monitor = PerformanceMonitor(self._handle)

        def traffic(way: str) -> float | None:
            monitored = scaled(monitor.since_before(f"PCIE_{way}_PER_SEC"), 2**20)
            if monitored is not None or not waits_for_traffic:
                return monitored
            counter = getattr(pynvml, f"NVML_PCIE_UTIL_{way}_BYTES")
            return scaled(self.ask("PcieThroughput", counter), 1000)

        def read(time_s: float) -> GpuSample:
            monitor.read()
            return GpuSample(
                time_s=time_s,
                address=self.address,
                utilization_fraction=scaled(
                    getattr(self.ask("UtilizationRates"), "gpu", None), 0.01
                ),
                sm_activity_fraction=scaled(monitor.since_before("SM_UTIL", most=100), 0.01),
                power_w=scaled(self.ask("PowerUsage"), 1e-3),
                sm_clock_hz=scaled(self.ask("ClockInfo", pynvml.NVML_CLOCK_SM), 1e6),
                memory_used_bytes=getattr(self.ask("MemoryInfo"), "used", None),
                received_bytes_per_s=traffic("RX"),
                sent_bytes_per_s=traffic("TX"),
                link=self._link("Curr") if waits_for_traffic else None,
            )

        def sample(time_s: float) -> GpuSample:
            # All its calls go to NVML's thread together, so the timeout costs one hand-over.
            return ask(lambda: read(time_s), wait_s=_SAMPLE_WAIT_S) or GpuSample(
                time_s=time_s,
                address=self.address,
                utilization_fraction=None,
                sm_activity_fraction=None,
                power_w=None,
                sm_clock_hz=None,
            )

        return sample

    def ask(self, what: str, *arguments: object, is_optional: bool = False) -> Any:
        """Calls `nvmlDeviceGet<what>`. The failure of an optional call is not kept in `errors`."""
        name, errors = f"nvmlDeviceGet{what}", None if is_optional else self.errors
        return ask(lambda: getattr(pynvml, name)(self._handle, *arguments), errors)

    def ask_text(self, what: str) -> str | None:
        return as_text(self.ask(what))


def _speed_gts(generation: int | None) -> float | None:
    return SPEEDS_GTS[generation - 1] if generation and generation <= len(SPEEDS_GTS) else None


def scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else round(value * factor, 4)
