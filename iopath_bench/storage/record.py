"""What fio measured, and what follows from it for training."""

from typing import Literal

from iopath_bench.core import units
from iopath_bench.core.structs import Frozen
from iopath_bench.data.record import FileSizes

Pattern = Literal["sequential-read", "random-read", "small-files", "sequential-write", "checkpoint"]
WRITE_PATTERNS: tuple[Pattern, ...] = ("sequential-write", "checkpoint")


class Latency(Frozen, frozen=True, kw_only=True):
    """Of one request. Where several jobs were reported apart, each figure is the worst job's."""

    mean_s: float | None = None
    p50_s: float | None = None
    p99_s: float | None = None
    p999_s: float | None = None


class StorageResult(Frozen, frozen=True, kw_only=True):
    """One fio group. An unused direction is 0; a figure that saved output lacks is `None`."""

    name: str
    complete: bool
    """False, with no rates, if it failed (see `error`) or saved output has no figures for it."""
    error: str | None = None
    host: str | None = None
    """Where saved output names its hosts."""
    missing: tuple[str, ...] = ()
    """What saved output does not show, in words."""
    read_bytes_per_s: float | None = None
    read_iops: float | None = None
    write_bytes_per_s: float | None = None
    write_iops: float | None = None
    mixed_bytes_per_s: float | None = None
    """Only where fio was told to add reads and writes up. The two directions are then `None`."""
    mixed_iops: float | None = None
    read_latency: Latency | None = None
    write_latency: Latency | None = None
    sync_latency: Latency | None = None
    """Of one fsync or fdatasync."""
    runtime_s: float | None = None
    from_memory: bool = False
    """Memory or a cache gave these rates, or may have. No estimate rests on them."""
    burst_bytes_per_s: float | None = None
    """The rate at first, where it fell and the job was run on. The other figures are from after."""
    samples_bytes_per_s: tuple[float, ...] = ()
    """The rate over each of the job's successive intervals."""
    variation_fraction: float | None = None
    """Steadiness: those samples' standard deviation, over their mean."""
    open_s: float | None = None
    """For one reader of small files: the time for each file that is spent outside its read."""
    storage_read_fraction: float | None = None
    """The share of the bytes read that the kernel fetched from a block device."""

    pattern: Pattern | None = None
    request_bytes: int | None = None
    depth: int | None = None
    threads: int | None = None
    engine: str | None = None
    direct: bool | None = None
    synced: bool = False
    """Its writes are known to have been synced within its runtime."""
    file_bytes: int | None = None
    """Of all the files that the job used."""
    file_count: int | None = None
    fio_version: str | None = None
    job_text: str | None = None

    @property
    def label(self) -> str:
        return f"{self.name} on {self.host}" if self.host else self.name

    @property
    def bytes_per_s(self) -> float:
        """Of both directions, less a write job's verifying reads; 0 for a failed run."""
        if self.pattern in WRITE_PATTERNS:
            return self.write_bytes_per_s or 0
        return self.mixed_bytes_per_s or (self.read_bytes_per_s or 0) + (
            self.write_bytes_per_s or 0
        )


class Sweep(Frozen, frozen=True, kw_only=True):
    """Reads shaped like a dataset, from more and more readers."""

    sizes: FileSizes
    jobs: tuple[str, ...] = ()
    """Its results' names in `storage[]`."""
    enough_readers: int | None = None
    """The fewest that came near the best rate; `None` where more readers still helped."""
    bytes_per_s: float | None = None
    files_per_s: float | None = None


class AcceleratorsFed(Frozen, frozen=True, kw_only=True):
    workload: str
    accelerator: str
    demand_bytes_per_s: float
    demand_source: str
    supply_bytes_per_s: float
    count: float


class CheckpointTimes(Frozen, frozen=True, kw_only=True):
    size_bytes: int
    load_s: float | None
    save_s: float | None
    """From one process, with fsync."""
    parallel_save_s: float | None


class StorageEstimates(Frozen, frozen=True, kw_only=True):
    """Worked out from fio's rates, and not measured."""

    accelerators_fed: tuple[AcceleratorsFed, ...]
    checkpoint: CheckpointTimes
    host: str | None = None
    """Of several hosts, the slowest, which these are for."""


def fastest(results: list[StorageResult], pattern: Pattern) -> StorageResult | None:
    matching = (result for result in results if result.complete and result.pattern == pattern)
    return max(matching, key=lambda result: result.bytes_per_s, default=None)


def main_rates(results: list[StorageResult]) -> dict[str, float | None]:
    """Large sequential reads, small random ones, and sequential writes."""
    read, random = fastest(results, "sequential-read"), fastest(results, "random-read")
    write = fastest(results, "sequential-write")
    return {
        "read_bytes_per_s": read.read_bytes_per_s if read else None,
        "read_iops": random.read_iops if random else None,
        "write_bytes_per_s": write.write_bytes_per_s if write else None,
    }


def rates_in_words(results: list[StorageResult]) -> str:
    parts = []
    if result := fastest(results, "sequential-read"):
        parts.append(f"{units.bandwidth(result.bytes_per_s)} sequential")
    if (result := fastest(results, "random-read")) and result.read_iops:
        parts.append(f"{units.number(result.read_iops)} random reads/s")
    if (result := fastest(results, "small-files")) and result.read_iops:
        parts.append(f"{units.number(result.read_iops)} small files/s")
    return ", ".join(parts)
