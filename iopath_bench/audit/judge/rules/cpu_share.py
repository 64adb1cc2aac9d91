"""A quota or an affinity that keeps CPUs from the audit, and perhaps from training."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import parts_of, setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record

CHECK = "host"


def findings(record: Record, _: AuditSettings) -> Iterator[Finding]:
    _host, machine = parts_of(record)
    if machine.cpu_count and machine.usable_cores < machine.cpu_count:
        is_quota = machine.usable_cores < len(machine.allowed_cpus)
        yield setup_finding(
            "cpu-quota" if is_quota else "affinity",
            "CPUs",
            f"{'a cgroup quota' if is_quota else 'its affinity'} gives this audit "
            f"{units.number(machine.usable_cores)} of the {machine.cpu_count}.",
            "if training runs under it too, raise it; otherwise audit with the whole node.",
        )
