"""What fio's rates would mean for training. These are estimates, not measurements."""

import math
from collections.abc import Iterator, Mapping

from iopath_bench.data.record import FileSizes
from iopath_bench.storage.record import (
    AcceleratorsFed,
    CheckpointTimes,
    Pattern,
    StorageEstimates,
    StorageResult,
    Sweep,
    fastest,
)
from iopath_bench.storage.workloads import StorageWorkload

_SHARD_BYTES = 2**26  # from here on, opening a file is no part of its cost
_NEAR_THE_BEST_FRACTION = 0.9
_MIN_BULK_BYTES = 2**16


def estimate(
    results: list[StorageResult], workloads: Mapping[str, StorageWorkload], checkpoint_bytes: int
) -> StorageEstimates:
    """From the rates that the storage itself gave. Of several hosts, the slowest sets the pace."""
    by_host: dict[str | None, list[StorageResult]] = {}
    for result in filter(_is_a_basis, results):
        by_host.setdefault(result.host, []).append(result)
    basis = min(by_host.values(), key=_pace, default=[])
    load_s, save_s, parallel_save_s = (
        checkpoint_bytes / speed if (speed := _speed(basis, pattern)) else None
        for pattern in ("sequential-read", "checkpoint", "sequential-write")
    )
    return StorageEstimates(
        accelerators_fed=tuple(_accelerators_fed(workloads, basis)),
        checkpoint=CheckpointTimes(
            size_bytes=checkpoint_bytes,
            load_s=load_s,
            save_s=save_s,
            parallel_save_s=parallel_save_s,
        ),
        host=basis[0].host if len(by_host) > 1 else None,
    )


def _is_a_basis(result: StorageResult) -> bool:
    """Small writes that are each synced, as a database's log is, say nothing of a checkpoint."""
    is_a_log = result.sync_latency is not None and (result.request_bytes or 0) < _MIN_BULK_BYTES
    return not (result.from_memory or is_a_log)


def _speed(results: list[StorageResult], pattern: Pattern) -> float:
    return best.bytes_per_s if (best := fastest(results, pattern)) else 0


def _pace(results: list[StorageResult]) -> list[float]:
    return [_speed(results, one) or math.inf for one in ("sequential-read", "sequential-write")]


def _accelerators_fed(
    workloads: Mapping[str, StorageWorkload], results: list[StorageResult]
) -> Iterator[AcceleratorsFed]:
    for name, workload in workloads.items():
        supply = _supply_bytes_per_s(workload.sample_bytes * workload.samples_per_file, results)
        for accelerator, demand in workload.demand.items() if supply else ():
            demand_bytes_per_s = demand.samples_per_s * workload.sample_bytes
            yield AcceleratorsFed(
                workload=name,
                accelerator=accelerator,
                demand_bytes_per_s=demand_bytes_per_s,
                demand_source=demand.source,
                supply_bytes_per_s=supply,
                count=supply / demand_bytes_per_s,
            )


def _supply_bytes_per_s(file_bytes: int, results: list[StorageResult]) -> float:
    """A file costs what a small one was measured to, and the rest of its bytes at full speed."""
    stream, small = _speed(results, "sequential-read"), fastest(results, "small-files")
    if not (stream and small and small.read_iops and small.request_bytes):
        return stream if file_bytes >= _SHARD_BYTES else 0
    file_s = 1 / small.read_iops + max(0, file_bytes - small.request_bytes) / stream
    # The small files lie close together, so a disk that seeks shows it only in random reads.
    if (scattered := fastest(results, "random-read")) and scattered.read_iops:
        file_s = max(file_s, 1 / scattered.read_iops)
    return min(stream, file_bytes / file_s)


def sweep_of(sizes: FileSizes, results: list[StorageResult]) -> Sweep:
    finished, jobs = [one for one in results if one.complete], tuple(one.name for one in results)
    if not finished:
        return Sweep(sizes=sizes, jobs=jobs)
    best = max(finished, key=lambda result: result.bytes_per_s)
    near_best = _NEAR_THE_BEST_FRACTION * best.bytes_per_s
    knee = next(result for result in finished if result.bytes_per_s >= near_best)
    # A small file is read in whole pages, so it is the requests that stand for files.
    is_by_file = best.pattern == "small-files"
    files_per_s = (best.read_iops or 0) if is_by_file else best.bytes_per_s / sizes.mean_bytes
    return Sweep(
        sizes=sizes,
        jobs=jobs,
        enough_readers=None if knee is finished[-1] else knee.threads,
        bytes_per_s=files_per_s * sizes.mean_bytes,
        files_per_s=files_per_s,
    )


def has_levelled_off(results: list[StorageResult]) -> bool:
    """Two doublings in a row gained little. One alone could be noise."""
    rates = [result.bytes_per_s for result in results]
    return len(rates) > 2 and max(rates[:-2]) >= _NEAR_THE_BEST_FRACTION * max(rates[-2:])
