"""A /dev/shm that is too small for a DataLoader."""

from collections.abc import Iterator

from iopath_bench.audit.judge.host import parts_of, setup_finding
from iopath_bench.audit.settings import AuditSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record

CHECK = "host"


def findings(record: Record, settings: AuditSettings) -> Iterator[Finding]:
    host, _machine = parts_of(record)
    size = host.shared_memory_bytes
    if size is not None and size < settings.warn_shared_memory_bytes:
        yield setup_finding(
            "shared-memory",
            "/dev/shm",
            f"it holds {units.size(size)}, and a DataLoader passes its batches through it.",
            "enlarge it (Docker: --shm-size=8g; Kubernetes: a Memory emptyDir at /dev/shm).",
        )
