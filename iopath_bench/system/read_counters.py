"""How much was read from block devices, and so not from a cache."""

import resource
from collections.abc import Callable
from pathlib import Path

from iopath_bench.pcie.measure.sysfs import LIVE
from iopath_bench.system import attributes
from iopath_bench.system.record.volume import Volume

_SECTOR_BYTES = 512  # also the unit of ru_inblock
_SECTORS_READ = 2  # its place in a device's `stat`


def count_reads(volume: Volume | None, sysfs: Path = LIVE) -> Callable[[], int]:
    """Returns a function that gives the bytes fetched since, for children that have ended.

    The kernel charges a read to the thread that submits it, which can be one of its own workers,
    as with io_uring on md RAID. A device's counter misses none, but is not always there to read.
    """
    is_zfs = volume is not None and volume.filesystem == "zfs"
    devices = _all_drives(sysfs) if is_zfs else _top_devices(volume, sysfs)
    charged_before, sectors_before = _charged_sectors(), _device_sectors(devices)

    def fetched_bytes() -> int:
        # Some versions of ZFS charge a process for reads that the ARC served.
        charged = 0 if is_zfs else _charged_sectors() - charged_before
        return max(charged, _device_sectors(devices) - sectors_before) * _SECTOR_BYTES

    return fetched_bytes


def _all_drives(sysfs: Path) -> list[Path]:
    """sysfs does not say which of them a ZFS pool lies on."""
    return [one for one in attributes.children(sysfs / "block") if (one / "device").exists()]


def _top_devices(volume: Volume | None, sysfs: Path) -> list[Path]:
    tops = volume.layers if volume else ()
    numbers = (next((one.number for one in top.walk() if one.number), None) for top in tops)
    return [sysfs / "dev/block" / number for number in numbers if number]


def _device_sectors(devices: list[Path]) -> int:
    counters = ((attributes.read(device / "stat") or "").split() for device in devices)
    return sum(int(fields[_SECTORS_READ]) for fields in counters if fields)


def _charged_sectors() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
