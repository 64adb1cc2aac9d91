"""What holds the CPUs back: a governor, a quota or an affinity."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import host_of
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.core.record import Record

CHECK = "host"
# Under these drivers, "powersave" follows the load. Under any other it holds the lowest clock.
_SELF_GOVERNING_DRIVERS = ("intel_pstate", "amd-pstate-epp")


def findings(record: Record, _: AuditSettings) -> Iterator[Finding]:
    host, machine = host_of(record)
    if slower := [name for name in host.governors or () if name != "performance"]:
        names, fix = units.series(slower), "run `cpupower frequency-set -g performance`."
        if "powersave" in slower and host.frequency_driver not in _SELF_GOVERNING_DRIVERS:
            message = f"{names} holds the cores at their lowest clock."
            yield Finding("setup.governor", "warn", "CPU governor", message, fix)
        else:
            message = f"{names} raises the clocks only after the load has risen."
            yield note("setup.governor", "CPU governor", message, fix)
    if machine.cpu_count and machine.usable_cores < machine.cpu_count:
        is_quota = machine.usable_cores < len(machine.allowed_cpus)
        yield Finding(
            "setup.cpu-quota" if is_quota else "setup.affinity",
            "warn",
            "CPUs",
            f"{'a cgroup quota' if is_quota else 'its affinity'} gives this audit "
            f"{units.number(machine.usable_cores)} of the {machine.cpu_count}.",
            "if training runs under it too, raise it; otherwise audit with the whole node.",
        )
