"""What a module in `vendors/` provides. It overrides what its driver can tell, and leaves the rest.

It makes each call to its driver through `calls.call`, which gives that call a timeout.
"""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple, Protocol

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


class Condition(NamedTuple):
    """These are fields of a sample too, for the GPU that a run trains on."""

    temperature_c: float | None = None
    power_state: int | None = None
    throttles: tuple[Throttle, ...] | None = None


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

    def shares_host_memory(self) -> bool:
        """Of the first GPU."""

    def copier(self, ordinal: int, size_bytes: int) -> AbstractContextManager[Callable[[], None]]:
        """Gives a function that makes one host-to-device copy from pinned memory."""


class Driver(NamedTuple):
    """A vendor's driver, as it was when it was opened."""

    cards: "list[Card] | None" = None
    """`None` where the library is missing, or the driver does not answer."""
    version: str | None = None
    health: GpuDriver = GpuDriver()
    """Without its cards and its logged errors."""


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

    def open_driver(self) -> Driver:
        raise NotImplementedError

    def runtime(self) -> Runtime:
        raise MeasurementError(f"iopath cannot copy to {self.name}'s GPUs.")


class Card:
    def __init__(self, vendor: Vendor, address: str | None) -> None:
        self.vendor, self.address = vendor, address

    def describe(self) -> Gpu:
        raise NotImplementedError

    def reader(self, waits_for_traffic: bool) -> Callable[[float], GpuSample]:
        """A function from the time to a sample, which `sampler` calls within one timeout."""
        raise NotImplementedError

    def health(self) -> GpuHealth:
        return GpuHealth(address=self.address, name=self.describe().name)

    def link(self) -> CardLink:
        return CardLink()

    def uuid(self) -> str | None:
        """As a framework gives it."""
        return None

    def process_ids(self) -> list[int]:
        """As the host numbers them, which a container's own may not match."""
        return []

    def condition(self) -> Condition:
        return Condition()

    def locked_clocks(self, megahertz: int) -> AbstractContextManager[None]:
        """It raises `MeasurementError` with the reason why it could not."""
        raise MeasurementError(f"iopath cannot set {self.vendor.name}'s GPUs to {megahertz} MHz")

    # The rest is built on the above, and is the same for every vendor.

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
            unread: dict[str, Any] = dict.fromkeys(GpuSample.GAUGES)
            return GpuSample(time_s=time_s, address=self.address, **unread)

        return sample

    def with_condition(self, sample: GpuSample) -> GpuSample:
        with suppress(TimeoutError):
            return replace(sample, **call(self.condition, _SAMPLE_WAIT_S)._asdict())
        return sample
