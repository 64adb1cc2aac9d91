"""A clock that nothing keeps in sync."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import parts_of, setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record

CHECK = "host"


def findings(record: Record, _: AuditSettings) -> Iterator[Finding]:
    host, _machine = parts_of(record)
    return clock_findings(host.is_clock_synced)


def clock_findings(is_synced: bool | None) -> Iterator[Finding]:
    if is_synced is False:
        message = "nothing keeps it in sync, so nodes' logs and traces will not line up."
        yield setup_finding("clock", "clock", message, "run chrony, with `rtcsync`, or timesyncd.")
