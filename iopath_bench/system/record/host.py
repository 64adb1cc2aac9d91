"""How the host is set up."""

from iopath_bench.core.structs import Frozen
from iopath_bench.system.record.volume import HugePages


class NumaNode(Frozen, frozen=True, kw_only=True):
    number: int
    cpu_count: int
    memory_bytes: int | None


class Host(Frozen, frozen=True, kw_only=True):
    governors: tuple[str, ...] | None
    frequency_driver: str | None
    numa_nodes: tuple[NumaNode, ...] | None
    shared_memory_bytes: int | None
    huge_pages: HugePages
    is_clock_synced: bool | None
    versions: dict[str, str]
    """Of those programs and libraries that are installed."""
