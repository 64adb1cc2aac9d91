"""The view of a node: its GPUs, their links, its disks and its CPUs, between two times."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.pipeline.record.job import DiskUse
from iopath_bench.report.findings import unfinished_headline
from iopath_bench.report.text import or_dash
from iopath_bench.report.view import Block, Facts, Headline, Table
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import DiskSample, GpuSample, NodeSample
from iopath_bench.system.sampling.totals import totals_by

_MAX_DISKS = 12
_CPU_MODES = {
    "user": "user_cpu_s",
    "system": "system_cpu_s",
    "I/O wait": "io_wait_s",
    "stolen": "stolen_cpu_s",
    "idle": "idle_cpu_s",
}


def node_view(record: Record) -> Iterator[Block]:
    timeline, machine = record.timeline, record.machine
    if timeline is None or machine is None or len(timeline.node) < 2:
        yield unfinished_headline(record)
        return
    first, last = timeline.node[0], timeline.node[-1]
    seconds = last.time_s - first.time_s
    yield Headline("pass", "NODE", f"{machine.hostname}: means over {units.duration(seconds)}.")
    yield Facts(list(_host_rows(first, last, machine)))
    if timeline.gpu:
        yield _gpu_table(timeline.gpu)
    yield from disk_table(_disk_uses(timeline.disks))


def _host_rows(first: NodeSample, last: NodeSample, machine: Machine) -> Iterator[tuple[str, str]]:
    times_s = {mode: last.since(first)[field] for mode, field in _CPU_MODES.items()}
    if (total_s := sum(times_s.values())) > 0:
        shares = (f"{units.percent(max(0, s) / total_s)} {name}" for name, s in times_s.items())
        yield "CPU", f"{units.count(machine.cpu_count or 0, 'CPU')}: {', '.join(shares)}"
    else:
        yield "CPU", "not counted by this kernel"
    available, cached = (
        or_dash(units.size, n) for n in (last.available_memory_bytes, last.cached_bytes)
    )
    yield "Memory", f"{units.size(machine.memory_bytes)}: {available} available, {cached} cached"
    if not machine.gpus:
        yield "GPU", "none" if machine.gpus is not None else "unknown: there is no NVIDIA driver"


def _gpu_table(samples: Sequence[GpuSample]) -> Table:
    def row(last: GpuSample) -> list[str]:
        def mean(field: str, say: Callable[[float], str]) -> str:
            values = [getattr(one, field) for one in samples if one.address == last.address]
            known = [value for value in values if value is not None]
            return say(fmean(known)) if known else "-"

        return [
            (last.address or "unknown").removeprefix("0000:"),
            mean("utilization_fraction", units.percent),
            mean("sm_activity_fraction", units.percent),
            or_dash(units.size, last.memory_used_bytes),
            mean("power_w", lambda watts: f"{watts:.0f} W"),
            str(last.link or "-"),
            mean("received_bytes_per_s", units.bandwidth),
            mean("sent_bytes_per_s", units.bandwidth),
        ]

    header = ["GPU", "busy", "SMs", "memory", "power", "link", "PCIe in", "PCIe out"]
    return Table(header, list(map(row, {one.address: one for one in samples}.values())))


def _disk_uses(samples: Sequence[DiskSample]) -> list[DiskUse]:
    totals = totals_by(samples, "name").items()
    uses = (DiskUse.over(one.elapsed_s, name, one.amounts) for name, one in totals if one.elapsed_s)
    shown = (use for use in uses if use.busy_fraction or not use.name.startswith("loop"))
    busiest = sorted(shown, key=lambda use: -use.busy_fraction)[:_MAX_DISKS]
    return sorted(busiest, key=lambda use: use.name)  # so that rows keep their places


def disk_table(disks: Sequence[DiskUse]) -> Iterator[Table]:
    rows = [
        [
            disk.name,
            units.number(round(disk.reads_per_s)),
            units.bandwidth(disk.read_bytes_per_s),
            or_dash(units.duration, disk.read_await_s),
            units.number(round(disk.writes_per_s)),
            units.bandwidth(disk.written_bytes_per_s),
            or_dash(units.duration, disk.write_await_s),
            units.percent(disk.busy_fraction),
        ]
        for disk in disks
    ]
    if rows:
        yield Table(
            ["disk", "reads/s", "read", "await", "writes/s", "written", "await", "busy"], rows
        )
