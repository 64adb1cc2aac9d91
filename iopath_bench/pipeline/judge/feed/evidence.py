"""Lines the timeline up with each trial's window."""

from collections.abc import Callable, Sequence
from statistics import fmean

from iopath_bench.pipeline.record.feed import Evidence, Trial
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import HostSample, Timeline


def evidence_for(
    trial: Trial, timeline: Timeline, machine: Machine, sample_bytes: int | None = None
) -> Evidence:
    """With `sample_bytes`, what the job asked of storage is worked out from its rate."""
    host = [sample for sample in timeline.host if trial.start_s <= sample.time_s <= trial.end_s]
    # A GPU sample looks back in time, so the first one inside the window still sees the warm-up.
    gpu = [sample for sample in timeline.gpu if trial.start_s <= sample.time_s <= trial.end_s][1:]
    job_cores = _per_second(host, lambda sample: sample.job_cpu_s)
    requested = _per_second(host, lambda sample: sample.job_requested_bytes)
    requested = sample_bytes * trial.samples_per_s if sample_bytes else requested
    busy_cores = _per_second(host, lambda sample: sample.busy_cpu_s)
    starts = [sample.workers_started for sample in host if sample.workers_started is not None]
    from_storage = _per_second(host, lambda sample: sample.job_storage_bytes)
    from_drives = _drive_bytes_per_s(trial, timeline)
    return Evidence(
        job_cores=job_cores,
        free_cores=free_cores(machine, job_cores, busy_cores),
        other_cores=None if busy_cores is None else max(0.0, busy_cores - (job_cores or 0)),
        stolen_cores=_per_second(host, lambda sample: sample.stolen_cpu_s),
        yardstick_s=mean([sample.yardstick_s for sample in host]),
        busy_worker_threads=mean([sample.busy_worker_threads for sample in host]),
        fewest_worker_cpus=min(filter(None, (s.fewest_worker_cpus for s in host)), default=None),
        workers_started=starts[-1] - starts[0] if starts else None,
        run_queue_cores=_per_second(host, lambda sample: sample.job_run_queue_s),
        storage_read_fraction=_share(from_storage, requested),
        drive_read_fraction=_share(from_drives, requested),
        gpu_utilization_fraction=mean([sample.utilization_fraction for sample in gpu]),
        sm_activity_fraction=mean([sample.sm_activity_fraction for sample in gpu]),
    )


def _share(part: float | None, whole: float | None) -> float | None:
    return min(1.0, part / whole) if whole and part is not None else None


def _drive_bytes_per_s(trial: Trial, timeline: Timeline) -> float | None:
    during = [one for one in timeline.disks if trial.start_s <= one.time_s <= trial.end_s]
    first, last = {one.name: one for one in reversed(during)}, {one.name: one for one in during}
    if not during or during[0].time_s == during[-1].time_s:
        return None
    read_bytes = sum(last[name].read_bytes - first[name].read_bytes for name in first)
    return read_bytes / (during[-1].time_s - during[0].time_s)


def _per_second(
    samples: Sequence[HostSample], total: Callable[[HostSample], float | None]
) -> float | None:
    if len(samples) < 2:
        return None
    first, last = total(samples[0]), total(samples[-1])
    if first is None or last is None:
        return None
    return (last - first) / (samples[-1].time_s - samples[0].time_s)


def free_cores(machine: Machine, job_cores: float | None, busy_cores: float | None) -> float | None:
    if job_cores is None:
        return None
    left_on_cpus = len(machine.allowed_cpus) - max(busy_cores or 0, job_cores)
    return max(0.0, min(left_on_cpus, machine.usable_cores - job_cores))


def mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
