"""Is the host set up for training? Its findings come from `rules/`."""

from iopath_bench.audit.judge.judged import Judged
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.core.record import Record
from iopath_bench.system.record.host import Host
from iopath_bench.system.record.machine import Machine


def judge(record: Record, _settings: AuditSettings, _found: list[Finding]) -> Judged:
    host, machine = parts_of(record)
    clock = {True: "clock in sync", False: "clock not in sync", None: "clock sync unknown"}
    parts = [
        units.count(machine.cpu_count or len(machine.allowed_cpus), "CPU"),
        units.size(machine.memory_bytes),
        units.count(len(host.numa_nodes), "NUMA node") if host.numa_nodes else "NUMA unknown",
        f"governor {units.series(list(host.governors))}" if host.governors else "governor unknown",
        clock[host.is_clock_synced],
    ]
    return Judged(f"{', '.join(parts)}.", [])


def parts_of(record: Record) -> tuple[Host, Machine]:
    """Both are there once this check has run."""
    assert record.host is not None
    assert record.machine is not None
    return record.host, record.machine


def setup_finding(
    name: str, subject: str, message: str, fix: str, status: Status = "warn"
) -> Finding:
    """A host's set-up is not broken hardware, so none of these fails. One that passes is advice."""
    return Finding(
        id=f"setup.{name}",
        status=status,
        subject=subject,
        message=message,
        fix=fix,
        advisory=status == "pass",
    )
