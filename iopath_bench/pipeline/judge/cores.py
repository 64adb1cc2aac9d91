"""Whether a job had cores to spare."""

from msgspec.structs import replace

from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.system.record.evidence import Evidence, free_cores
from iopath_bench.system.record.machine import Machine

# Workers hand batches over through pipes and locks, so even a saturated job leaves a little idle.
MIN_FREE_FRACTION = 0.15
_MIN_RUNNABLE_FRACTION = 0.6
_MAX_CORES_FOR_A_WORKER = 1.2  # beyond that it has threads, and may leave no CPU idle


def cores_are_full(seen: Evidence, machine: Machine, threads: int = 1) -> bool:
    """No core is free, and the job wanted one: other load does not slow a job that only waits."""
    usable = machine.usable_cores
    if seen.free_cores is None or seen.free_cores >= MIN_FREE_FRACTION * usable:
        return False
    if seen.job_cores is None or seen.run_queue_cores is None:
        return True
    return seen.job_cores + seen.run_queue_cores >= _MIN_RUNNABLE_FRACTION * min(threads, usable)


def is_cpu_bound(trial: Trial, machine: Machine) -> bool:
    return cores_are_full(trial.evidence, machine, trial.readers or 1)


def with_free_cores(seen: Evidence, machine: Machine) -> Evidence:
    busy_cores = (seen.job_cores or 0) + (seen.other_cores or 0)
    return replace(seen, free_cores=free_cores(machine, seen.job_cores, busy_cores))


def without_idle_steal(
    seen: Evidence, machine: Machine, workers: float, running: float
) -> Evidence:
    """A hypervisor charges an idle CPU steal each time it waits to wake, until it has work.

    What would last is the share of a core that the workers miss, on every CPU. They are
    `workers` on this node, and use `running` cores when they never rest.
    """
    cpus, workers = len(machine.allowed_cpus), min(workers, machine.usable_cores)
    if not workers or running > _MAX_CORES_FOR_A_WORKER * workers or seen.idle_steal_cores:
        return seen
    stolen, lasting = seen.stolen_cores or 0, max(0, 1 - running / workers) * cpus
    idle_steal = min(stolen - lasting, cpus - max(workers, seen.job_cores or 0))
    if idle_steal <= 0:
        return seen
    others = max(0, (seen.other_cores or 0) - idle_steal)
    seen = replace(
        seen, idle_steal_cores=idle_steal, stolen_cores=stolen - idle_steal, other_cores=others
    )
    return with_free_cores(seen, machine)
