"""How much was read from block devices, and so not from a cache."""

import resource
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from iopath_bench.system.attributes import SYSFS
from iopath_bench.system.record.volume import Volume

_BLOCK_BYTES = 512  # the unit of ru_inblock


def disk_counters() -> dict[str, Any]:
    """psutil's, by sysfs's names. A sandbox may show none, or lines that psutil refuses."""
    with suppress(OSError, ValueError, NotImplementedError):
        disks = psutil.disk_io_counters(perdisk=True, nowrap=False)
        return {name.replace("/", "!"): disk for name, disk in disks.items()}
    return {}


def drive_names(volume: Volume) -> list[str]:
    if volume.filesystem == "zfs":  # sysfs does not say which drives a pool lies on
        return [device.parent.name for device in SYSFS.glob("block/*/device")]
    # A zvol counts the ARC's hits as reads.
    return [drive.name for drive in volume.drives if not drive.name.startswith("zd")]


def count_reads(volume: Volume | None) -> Callable[[], int]:
    """Returns a function that gives the bytes fetched since, for children that have ended.

    The kernel charges a read to the thread that submits it, which can be one of its own workers,
    as with io_uring on md RAID. A device's counter misses none, but is not always there to read.
    """
    is_zfs = volume is not None and volume.filesystem == "zfs"
    tops = volume.layers if volume else ()
    names = [next((one.name for one in top.walk() if one.number), "") for top in tops]
    names = drive_names(volume) if volume and is_zfs else names

    def totals() -> tuple[int, int]:
        # Some versions of ZFS charge a process for reads that the ARC served.
        blocks = 0 if is_zfs else resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
        counted = sum(disk.read_bytes for name, disk in disk_counters().items() if name in names)
        return blocks * _BLOCK_BYTES, counted

    before = totals()
    return lambda: max(now - earlier for now, earlier in zip(totals(), before, strict=True))
