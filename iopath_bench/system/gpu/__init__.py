"""This machine's GPUs, whoever made them. No vendor's library is loaded until a card is asked for.

Whatever a card or its driver cannot report in time is `None`, never 0.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.findings import Finding
from iopath_bench.system.gpu.calls import TIMEOUT_VARIABLE, has_timed_out
from iopath_bench.system.gpu.interface import Card, Driver, Runtime, Vendor
from iopath_bench.system.gpu.vendors import all_vendors
from iopath_bench.system.record.gpu import GpuDriver, Xid

__all__ = ["TIMEOUT_VARIABLE", "Card", "all_vendors"]

OFF_SWITCH = "IOPATH_NO_NVML"
_ROCM_DEVICE_FILE = "/dev/kfd"  # frameworks train on these cards, though no module here reads them


@cache
def driver() -> Driver:
    """With every vendor's cards. The rest is of the first vendor that has any."""
    if os.environ.get(OFF_SWITCH):
        return Driver(health=GpuDriver(error=f"{OFF_SWITCH} is set"))
    drivers = {vendor: vendor.open_driver() for vendor in all_vendors()}
    if found := [card for one in drivers.values() for card in one.cards or ()]:
        return drivers[found[0].vendor]._replace(cards=found)
    return drivers[_installed_vendor()]


def cards() -> list[Card] | None:
    """`None` where no driver answers. The visible-devices variable hides none of them."""
    return driver().cards


def addresses() -> list[str]:
    return [card.address for card in cards() or () if card.address]


def card_at(address: str) -> Card | None:
    return next((card for card in cards() or () if card.address == address), None)


def read_health(errors: tuple[Xid, ...] | None) -> GpuDriver:
    """`errors` are those of `error_log`, which is read first, in case the driver hangs."""
    healths = tuple(card.health() for card in cards() or ())
    return replace(driver().health, cards=healths, xids=errors)


def timeout_findings() -> Iterator[Finding]:
    if has_timed_out():
        vendor = _installed_vendor()
        yield Finding(
            id="run.nvml-timeout",
            status="unknown",
            subject="GPU figures",
            message=f"not measured: {vendor.name}'s driver ({vendor.library}) timed out, so some "
            "or all are missing.",
            fix=f"see `dmesg`, or run `iopath audit`. If it is only slow, set {TIMEOUT_VARIABLE}.",
            advisory=True,
        )


def has_device_file() -> bool:
    """It shows a GPU even where the vendor's library is broken."""
    files = [*(vendor.device_file for vendor in all_vendors()), _ROCM_DEVICE_FILE]
    return any(map(os.path.exists, files))


def is_computing(pid: int) -> bool:
    """Whether the process has opened a GPU to compute on it, and not only to monitor it."""
    files = {vendor.compute_file for vendor in all_vendors()}
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        return any(os.readlink(entry.path) in files for entry in entries)
    return False


def visible_devices_variable() -> str:
    return _installed_vendor().visible_devices_variable


def visible_gpus(gpu_count: int, environment: Mapping[str, str] = os.environ) -> list[str]:
    """As the visible-devices variable names them."""
    listed = environment.get(visible_devices_variable())
    if listed is None:
        return [str(index) for index in range(gpu_count)]
    return [name.strip() for name in listed.split(",") if name.strip()]


def runtime() -> Runtime:
    """For a worker. It raises `MeasurementError` where there is none that starts."""
    return _installed_vendor().runtime()


def current_address(index: int = 0) -> str | None:
    """For a worker: a GPU among those it sees. A card with no module here trains all the same."""
    with suppress(MeasurementError):
        return runtime().address(index)
    return None


def shares_host_memory() -> bool:
    """For a worker: whether the first GPU that it sees has no memory of its own."""
    with suppress(MeasurementError):
        return runtime().shares_host_memory()
    return False


def _installed_vendor() -> Vendor:
    """Without asking any driver."""
    vendors = all_vendors()
    return next((one for one in vendors if os.path.exists(one.device_file)), vendors[0])
