"""Finds the files that a loader skipped, and the few that took far longer than the rest."""

import statistics
from collections.abc import Sequence

from iopath_bench.data.reference.contract import Batches
from iopath_bench.pipeline.messages import FilesRead
from iopath_bench.pipeline.record.feed import SlowTail

_TIMES_THE_MEDIAN = 10
_EXAMPLES = 3


def files_read(paths: Sequence[str], batches: Batches, samples_made: int) -> FilesRead:
    unreadable = [paths[index] for index in batches.unreadable()]
    tried = min(len(paths), len(unreadable) + samples_made)
    return FilesRead(unreadable, len(unreadable) / tried, slow_tail(paths, batches.sample_cpu_s()))


def slow_tail(paths: Sequence[str], cpu_s: Sequence[float]) -> SlowTail | None:
    """By CPU time, which waiting for storage does not touch. Files never read have 0."""
    timed = [(cost, path) for cost, path in zip(cpu_s, paths, strict=False) if cost]
    if not timed:
        return None
    median_s = statistics.median(cost for cost, _ in timed)
    slow = sorted((one for one in timed if one[0] > _TIMES_THE_MEDIAN * median_s), reverse=True)
    return SlowTail(
        median_s=median_s,
        slowest_s=max(timed)[0],
        sample_fraction=len(slow) / len(timed),
        time_fraction=sum(cost for cost, _ in slow) / sum(cost for cost, _ in timed),
        examples=tuple(path for _, path in slow[:_EXAMPLES]),
    )
