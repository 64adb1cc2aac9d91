"""Uneven memory among NUMA nodes. Those without CPUs are left out: they are GPU or CXL memory."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import parts_of, setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record

CHECK = "host"
_EVEN_FRACTION = 0.9


def findings(record: Record, _: AuditSettings) -> Iterator[Finding]:
    host, _machine = parts_of(record)
    sizes = {
        node.number: node.memory_bytes
        for node in host.numa_nodes or ()
        if node.cpu_count and node.memory_bytes is not None
    }
    for number, size in sizes.items():
        if size < _EVEN_FRACTION * (most := max(sizes.values())):
            yield setup_finding(
                "numa",
                f"NUMA node {number}",
                f"it has {units.size(size)} of memory, and another {units.size(most)}.",
                "look for a memory module that is missing, misplaced or switched off.",
            )
