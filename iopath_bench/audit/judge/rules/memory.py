"""Memory that training cannot use well: huge pages, uneven NUMA nodes and a small /dev/shm."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import host_of
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.core.record import Record
from iopath_bench.system.record.host import NumaNode
from iopath_bench.system.record.volume import HugePages

CHECK = "host"
_MAX_RESERVED_FRACTION = 0.1
_EVEN_FRACTION = 0.9


def findings(record: Record, settings: AuditSettings) -> Iterator[Finding]:
    host, machine = host_of(record)
    yield from _huge_pages(host.huge_pages, machine.memory_bytes)
    yield from _uneven_numa_nodes(host.numa_nodes or ())
    size = host.shared_memory_bytes
    if size is not None and size < settings.warn_shared_memory_bytes:
        message = f"it holds {units.size(size)}, and a DataLoader passes its batches through it."
        fix = "enlarge it (Docker: --shm-size=8g; Kubernetes: a Memory emptyDir at /dev/shm)."
        yield Finding("setup.shared-memory", "warn", "/dev/shm", message, fix)


def _huge_pages(pages: HugePages, memory_bytes: int) -> Iterator[Finding]:
    if (reserved := pages.reserved_bytes or 0) >= _MAX_RESERVED_FRACTION * memory_bytes:
        message = f"{units.size(reserved)} is reserved, so the page cache cannot use it."
        fix = "unless a program here uses them, lower vm.nr_hugepages."
        yield Finding("setup.huge-pages", "warn", "huge pages", message, fix)
    if pages.transparent == "never":
        message = "transparent huge pages are off, so large buffers take more page faults."
        fix = "write madvise to /sys/kernel/mm/transparent_hugepage/enabled."
        yield note("setup.transparent-huge-pages", "huge pages", message, fix)


def _uneven_numa_nodes(nodes: tuple[NumaNode, ...]) -> Iterator[Finding]:
    """Nodes without CPUs are left out: they are GPU or CXL memory."""
    sizes = {
        node.number: node.memory_bytes
        for node in nodes
        if node.cpu_count and node.memory_bytes is not None
    }
    for number, size in sizes.items():
        if size < _EVEN_FRACTION * (largest := max(sizes.values())):
            message = f"it has {units.size(size)} of memory, and another {units.size(largest)}."
            fix = "look for a memory module that is missing, misplaced or switched off."
            yield Finding("setup.numa", "warn", f"NUMA node {number}", message, fix)
