"""What a module in `vendors/` provides. It overrides what its driver can tell, and leaves the rest.

It makes each call to its driver through `calls.call`, which gives that call a timeout.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.findings import Finding
from iopath_bench.system.gpu.calls import call
from iopath_bench.system.record.gpu import GpuDriver, GpuHealth, Xid
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.record.pci import Link
from iopath_bench.system.record.timeline import GpuSample, Throttle

_SAMPLE_WAIT_S = 2  # a later one is of no use, and would hold up the host's samples


class CardLink(NamedTuple):
    current: Link | None = None
    advertised: Link | None = None
    """Its width may be the card's or the slot's, so it says nothing of the port."""
    supported_gts: float | None = None
    error_counts: dict[str, int] | None = None


class ErrorLog(NamedTuple):
    """How a driver reports errors in the kernel's log."""

    pattern: str
    """A regular expression for one message, from its start."""
    tally: Callable[[list[tuple[re.Match[str], float | None]]], list[Xid]]
    """From its matches, oldest first, each with its age in seconds where that is known."""
    finding: Callable[[Xid, float], Finding]
    """From an error, and the age up to which it counts as recent."""


class Runtime(Protocol):
    """What a worker needs of a GPU without a framework. A failure raises `MeasurementError`."""

    def device_count(self) -> int: ...

    def address(self, ordinal: int) -> str | None: ...

    def shares_host_memory(self, ordinal: int) -> bool: ...

    def copier(self, ordinal: int, size_bytes: int) -> AbstractContextManager[Callable[[], None]]:
        """Gives a function that makes one host-to-device copy from pinned memory."""


class Vendor:
    name: str
    pci_id: int
    library: str
    tool: str
    """The program in which a user can look at the cards."""
    device_file: str
    """It exists where the driver is loaded."""
    compute_file: str | None = None
    """A process opens it to compute, but not to monitor."""
    visible_devices_variable: str
    error_log: ErrorLog | None = None

    def cards(self) -> "list[Card] | None":
        """`None` where the library is missing, or the driver does not answer."""
        raise NotImplementedError

    def driver_version(self) -> str | None:
        return None

    def driver_health(self) -> GpuDriver:
        """Without its cards and its logged errors."""
        return GpuDriver()

    def runtime(self) -> Runtime:
        raise MeasurementError(f"iopath cannot copy to {self.name}'s GPUs.")


class Card:
    def __init__(self, vendor: Vendor, address: str | None) -> None:
        self.vendor, self.address = vendor, address

    def name(self) -> str | None:
        return None

    def memory_bytes(self) -> int | None:
        return None

    def reader(self, waits_for_traffic: bool) -> Callable[[float], GpuSample]:
        """A function from the time to a sample, which `sampler` calls within one timeout."""
        raise NotImplementedError

    def health(self) -> GpuHealth:
        return GpuHealth(address=self.address, name=self.name())

    def link(self) -> CardLink:
        return CardLink()

    def uuid(self) -> str | None:
        """As a framework gives it."""
        return None

    def process_ids(self) -> list[int]:
        """As the host numbers them, which a container's own may not match."""
        return []

    def temperature_c(self) -> float | None:
        return None

    def power_state(self) -> int | None:
        return None

    def throttles(self) -> tuple[Throttle, ...] | None:
        return None

    def lock_clocks(self, megahertz: int) -> str | None:
        """Returns why it could not."""
        return f"iopath cannot set {self.vendor.name}'s GPUs to {megahertz} MHz"

    def unlock_clocks(self) -> None:
        pass

    # The rest is built on the above, and is the same for every vendor.

    def describe(self) -> Gpu:
        return Gpu(address=self.address, name=self.name(), memory_bytes=self.memory_bytes())

    def other_process_count(self) -> int | None:
        """Beside one worker. By number, as a container's process ids are not the driver's."""
        users = self.process_ids()
        return len(users) - 1 if users else None

    def sampler(self, *, waits_for_traffic: bool = False) -> Callable[[float], GpuSample]:
        """A function of the time, to be called no more often than every 100 ms.

        Some cards tell their PCIe traffic only by counting it for 20 ms each way.
        """
        read = self.reader(waits_for_traffic)

        def sample(time_s: float) -> GpuSample:
            with suppress(TimeoutError):
                return call(lambda: read(time_s), _SAMPLE_WAIT_S)
            return GpuSample(
                time_s=time_s,
                address=self.address,
                utilization_fraction=None,
                sm_activity_fraction=None,
                power_w=None,
                sm_clock_hz=None,
            )

        return sample

    def with_condition(self, sample: GpuSample) -> GpuSample:
        def read() -> GpuSample:
            return replace(
                sample,
                temperature_c=self.temperature_c(),
                power_state=self.power_state(),
                throttles=self.throttles(),
            )

        with suppress(TimeoutError):
            return call(read, _SAMPLE_WAIT_S)
        return sample
