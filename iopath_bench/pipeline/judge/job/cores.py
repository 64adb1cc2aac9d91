"""The cores that a watched job could still have."""

from iopath_bench.pipeline.judge.job.loading import loading_of
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.system.record.evidence import free_cores
from iopath_bench.system.record.machine import Machine

_MAX_CORES_FOR_A_WORKER = 1.25  # more shows that other threads were counted with the workers


def cores_left(feed: JobFeed, machine: Machine) -> float | None:
    seen = feed.evidence
    taken = max(0, (seen.other_cores or 0) - _stolen_while_waking(feed, machine))
    return free_cores(machine, seen.job_cores, taken + (seen.job_cores or 0))


def _stolen_while_waking(feed: JobFeed, machine: Machine) -> float:
    """An idle CPU is charged steal each time it waits to wake, which ends once it has work.

    What would last is at most the share that the workers miss now, on every CPU.
    """
    if not (feed.evidence.stolen_cores and feed.ranks and feed.judged_s):
        return 0
    loading = loading_of(feed, feed.worst_rank)
    if not loading.workers or loading.running > _MAX_CORES_FOR_A_WORKER * loading.workers:
        return 0
    missed_fraction = max(0, 1 - loading.running / loading.workers)
    return max(0, feed.evidence.stolen_cores - missed_fraction * len(machine.allowed_cpus))
