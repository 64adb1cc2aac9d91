"""The whole node's counters: its CPUs, memory and disks."""

import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from iopath_bench.system import attributes
from iopath_bench.system.record.timeline import DiskSample, NodeSample
from iopath_bench.system.sampling.process_tree import TICKS_PER_S

_SECTOR_BYTES = 512  # in /proc/diskstats, whatever the device's own


class CpuTimes(NamedTuple):
    user_s: float = 0
    system_s: float = 0
    io_wait_s: float = 0
    stolen_s: float = 0
    idle_s: float = 0

    @property
    def busy_s(self) -> float:
        """Not free, whoever used it: a hypervisor too."""
        return self.user_s + self.system_s + self.stolen_s


def read_cpus() -> dict[int, CpuTimes]:
    cpus = {}
    for line in (attributes.read("/proc/stat") or "").splitlines():
        name, *columns = line.split(maxsplit=9)
        if name.startswith("cpu") and name[3:].isdigit():
            user, nice, system, idle, io_wait, irq, softirq, stolen = map(int, columns[:8])
            ticks = (user + nice, system + irq + softirq, io_wait, stolen, idle)
            cpus[int(name[3:])] = CpuTimes(*(count / TICKS_PER_S for count in ticks))
    return cpus


def total_of(cpus: dict[int, CpuTimes], chosen: Collection[int]) -> CpuTimes | None:
    """`None` in the sandboxes that show nothing but zeros."""
    total = _added(times for number, times in cpus.items() if number in chosen)
    return total if any(total) else None


def _added(times: Iterable[CpuTimes]) -> CpuTimes:
    return CpuTimes(*(round(sum(column), 2) for column in zip(*times, strict=True)))


def node_sample(time_s: float, cpus: dict[int, CpuTimes]) -> NodeSample:
    total, memory = _added(cpus.values()), attributes.read_meminfo()
    return NodeSample(
        time_s=time_s,
        user_cpu_s=total.user_s,
        system_cpu_s=total.system_s,
        io_wait_s=total.io_wait_s,
        stolen_cpu_s=total.stolen_s,
        idle_cpu_s=total.idle_s,
        available_memory_bytes=memory.get("MemAvailable"),
        cached_bytes=memory.get("Cached"),
    )


def disk_samples(time_s: float) -> list[DiskSample]:
    """Of whole devices that have ever been used. The columns are the kernel's iostats.rst."""
    whole = set(os.listdir("/sys/block")) if os.path.isdir("/sys/block") else set()
    rows = (line.split()[2:14] for line in (attributes.read("/proc/diskstats") or "").splitlines())
    return [
        DiskSample(
            time_s=time_s,
            name=row[0],
            reads=int(row[1]),
            read_bytes=int(row[3]) * _SECTOR_BYTES,
            read_wait_s=int(row[4]) / 1000,
            writes=int(row[5]),
            written_bytes=int(row[7]) * _SECTOR_BYTES,
            write_wait_s=int(row[8]) / 1000,
            busy_s=int(row[10]) / 1000,
        )
        for row in rows
        if len(row) == 12 and row[0].replace("/", "!") in whole and (row[1], row[5]) != ("0", "0")
    ]
