"""Ranks what a profiler saw, whichever framework's it was."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from iopath_bench.bench.record.models import Kernel

TRACED_STEPS = 3
_MAX_LISTED = 10


def top_kernels(calls: Iterable[tuple[str, float]]) -> tuple[Kernel, ...]:
    """From the name and the duration of every call in the traced steps."""
    times, counts = defaultdict[str, float](float), Counter[str]()
    for name, duration in calls:
        times[name] += duration
        counts[name] += 1
    total = sum(times.values())
    return tuple(
        Kernel(name=name, calls=counts[name] // TRACED_STEPS, time_fraction=times[name] / total)
        for name in sorted(times, key=times.__getitem__, reverse=True)[:_MAX_LISTED]
        if total
    )
