"""Huge pages that take much memory, or are off."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import parts_of, setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record

CHECK = "host"
_MUCH_MEMORY_FRACTION = 0.1


def findings(record: Record, _: AuditSettings) -> Iterator[Finding]:
    host, machine = parts_of(record)
    reserved = host.huge_pages.reserved_bytes or 0
    if reserved >= _MUCH_MEMORY_FRACTION * machine.memory_bytes:
        yield setup_finding(
            "huge-pages",
            "huge pages",
            f"{units.size(reserved)} is reserved, and lost to the page cache.",
            "unless a program here uses them, lower vm.nr_hugepages.",
        )
    if host.huge_pages.transparent == "never":
        yield setup_finding(
            "transparent-huge-pages",
            "huge pages",
            "transparent ones are off, so large buffers take more page faults.",
            "write madvise to /sys/kernel/mm/transparent_hugepage/enabled.",
            "pass",
        )
