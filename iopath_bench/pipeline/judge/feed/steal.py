"""Tells the CPU time that a hypervisor takes from the job from what it charges to idle CPUs."""

from msgspec.structs import replace

from iopath_bench.pipeline.record.feed import Feed, Trial
from iopath_bench.system.record.evidence import free_cores
from iopath_bench.system.record.machine import Machine

_MAX_CORES_FOR_A_WORKER = 1.2  # beyond that it has threads, and may leave no CPU idle


def without_idle_steal(feed: Feed, machine: Machine) -> Feed:
    """An idle CPU is charged steal each time that it waits to wake, which ends once it has work.

    What would last is the share that the workers miss when they run flat out, on every CPU.
    """
    decode, cpus = feed.trial("decode"), len(machine.allowed_cpus)
    workers = min(max(1, feed.workers) * feed.rank_count / feed.node_count, machine.usable_cores)
    running = decode.evidence.job_cores if decode else None
    if running is None or running > _MAX_CORES_FOR_A_WORKER * workers:
        return feed
    lasting_cores = max(0, 1 - running / workers) * cpus

    def discounted(trial: Trial) -> Trial:
        seen = trial.evidence
        stolen, job = seen.stolen_cores or 0, seen.job_cores or 0
        idle_cpus = cpus - max(workers, job)
        while_waking = min(stolen - lasting_cores, idle_cpus)
        if trial.name not in ("decode", "delivered") or while_waking <= 0 or seen.idle_steal_cores:
            return trial
        others = max(0, (seen.other_cores or 0) - while_waking)
        evidence = replace(
            seen,
            idle_steal_cores=while_waking,
            stolen_cores=stolen - while_waking,
            other_cores=others,
            free_cores=free_cores(machine, job, job + others),
        )
        return replace(trial, evidence=evidence)

    return replace(feed, trials=tuple(map(discounted, feed.trials)))
