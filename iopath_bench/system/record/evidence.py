"""What the host and the GPU did while something was being timed."""

import msgspec

from iopath_bench.core.structs import Frozen
from iopath_bench.system.record.machine import Machine


class Evidence(Frozen, frozen=True, kw_only=True):
    """The timeline's means over one trial."""

    job_cores: float | None = None
    free_cores: float | None = None
    """Cores that the job was allowed to use, and that nobody used."""
    other_cores: float | None = None
    """Other programs' use of the job's CPUs, and a hypervisor's."""
    stolen_cores: float | None = None
    """The hypervisor's part of that."""
    idle_steal_cores: float | None = None
    """Steal that was charged to idle CPUs. It counts as free, and not in the two above."""
    cpu_reference_s: float | None = msgspec.field(default=None, name="yardstick_s")
    run_queue_cores: float | None = None
    busy_worker_threads: float | None = None
    """In the loader process that had the most."""
    fewest_worker_cpus: int | None = None
    workers_started: int | None = None
    storage_read_fraction: float | None = None
    drive_read_fraction: float | None = None
    """What the data's drives read for anyone, as a share of what the job asked for."""
    gpu_utilization_fraction: float | None = None
    sm_activity_fraction: float | None = None


def free_cores(machine: Machine, job_cores: float | None, busy_cores: float | None) -> float | None:
    if job_cores is None:
        return None
    left_on_cpus = len(machine.allowed_cpus) - max(busy_cores or 0, job_cores)
    return max(0.0, min(left_on_cpus, machine.usable_cores - job_cores))
