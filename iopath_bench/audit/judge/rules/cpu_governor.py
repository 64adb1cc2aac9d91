"""A governor that holds the cores' clocks back."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import parts_of, setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record

CHECK = "host"
# Under these drivers, "powersave" follows the load. Under any other it holds the lowest clock.
_SELF_GOVERNING_DRIVERS = ("intel_pstate", "amd-pstate-epp")


def findings(record: Record, _: AuditSettings) -> Iterator[Finding]:
    host, _machine = parts_of(record)
    if slower := [name for name in host.governors or () if name != "performance"]:
        is_held_low = "powersave" in slower and host.frequency_driver not in _SELF_GOVERNING_DRIVERS
        effect = "holds the cores at their lowest clock" if is_held_low else "lets clocks lag load"
        yield setup_finding(
            "governor",
            "CPU governor",
            f"{units.series(slower)} {effect}.",
            "run `cpupower frequency-set -g performance`.",
            "warn" if is_held_low else "pass",
        )
