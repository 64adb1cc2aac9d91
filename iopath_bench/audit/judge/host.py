"""Is the host set up for training?

Its findings come from `rules/`. Set-up is not broken hardware, so none of them fails.
"""

from iopath_bench.audit.judge.outcomes import Judged
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.system.record.host import Host
from iopath_bench.system.record.machine import Machine


def judge(record: Record, _settings: AuditSettings, _found: list[Finding]) -> Judged:
    host, machine = host_of(record)
    clock = {True: "clock in sync", False: "clock not in sync", None: "clock sync unknown"}
    parts = [
        units.count(machine.cpu_count or len(machine.allowed_cpus), "CPU"),
        units.size(machine.memory_bytes),
        units.count(len(host.numa_nodes), "NUMA node") if host.numa_nodes else "NUMA unknown",
        f"governor {units.series(list(host.governors))}" if host.governors else "governor unknown",
        clock[host.is_clock_synced],
    ]
    return Judged(f"{', '.join(parts)}.", [])


def host_of(record: Record) -> tuple[Host, Machine]:
    """Both are there once this check has run."""
    assert record.host is not None
    assert record.machine is not None
    return record.host, record.machine
