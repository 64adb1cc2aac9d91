"""The whole node's counters: its CPUs, memory and disks."""

import os
import time
import zlib
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import Any

import psutil

from iopath_bench.system import attributes
from iopath_bench.system.read_counters import disk_counters
from iopath_bench.system.record.timeline import DiskSample, NodeSample

CpuTimes = dict[int, Any]
"""psutil's, by the CPU's number."""

_REFERENCE_TEXT = b"".join(b"%d" % (number * number) for number in range(1500))


def cpu_times() -> CpuTimes:
    with suppress(OSError):  # as under systemd's ProcSubset=pid
        times = psutil.cpu_times(percpu=True)
        return dict(zip(_cpu_numbers(len(times)), times, strict=True))
    return {}


@cache
def _cpu_numbers(count: int) -> list[int]:
    """psutil lists only the online CPUs, and drops their numbers."""
    online = attributes.read_cpu_list("/sys/devices/system/cpu/online")
    return online if len(online) == count else list(range(count))


def cpu_use(before: CpuTimes, now: CpuTimes, cpus: Collection[int]) -> dict[str, float]:
    """Anyone's use of those CPUs, a hypervisor's too. Nothing in sandboxes that show only zeros."""
    pairs = [(before[cpu], now[cpu]) for cpu in cpus if cpu in before and any(now.get(cpu, ()))]
    stolen_s = max(0, sum(later.steal - earlier.steal for earlier, later in pairs))
    used_s = max(0, sum(_used_s(later) - _used_s(earlier) for earlier, later in pairs))
    return {"busy_cpu_s": used_s + stolen_s, "stolen_cpu_s": stolen_s} if pairs else {}


def _used_s(cpu: Any) -> float:
    return float(cpu.user + cpu.nice + cpu.system + cpu.irq + cpu.softirq)


def cpu_reference_s() -> float | None:
    """The CPU time of a fixed piece of work, as a shared host's cores change speed unannounced.

    It is a few tenths of a millisecond, so `None` where the clock is too coarse.
    """
    zlib.compress(_REFERENCE_TEXT)  # into the caches
    began_s = time.thread_time()
    zlib.compress(_REFERENCE_TEXT)
    return round(time.thread_time() - began_s, 7) or None


def node_sample(time_s: float, cpus: CpuTimes) -> NodeSample:
    def total_s(*columns: str) -> float:
        return round(sum(getattr(cpu, name) for cpu in cpus.values() for name in columns), 2)

    memory = psutil.virtual_memory()
    return NodeSample(
        time_s=time_s,
        user_cpu_s=total_s("user", "nice"),
        system_cpu_s=total_s("system", "irq", "softirq"),
        io_wait_s=total_s("iowait"),
        stolen_cpu_s=total_s("steal"),
        idle_cpu_s=total_s("idle"),
        available_memory_bytes=memory.available,
        cached_bytes=memory.cached,
    )


def disk_samples(time_s: float) -> list[DiskSample]:
    """Of whole devices that have ever been used."""
    return [
        DiskSample(
            time_s=time_s,
            name=name,
            reads=disk.read_count,
            read_bytes=disk.read_bytes,
            read_wait_s=disk.read_time / 1000,
            writes=disk.write_count,
            written_bytes=disk.write_bytes,
            write_wait_s=disk.write_time / 1000,
            busy_s=disk.busy_time / 1000,
        )
        for name, disk in disk_counters().items()
        if (disk.read_count or disk.write_count) and os.path.exists(f"/sys/block/{name}")
    ]
