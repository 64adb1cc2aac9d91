"""The one way from samples to rates and means. It reads no clock, file or device."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, Protocol, Self, TypeVar

from msgspec.structs import replace

from iopath_bench.system.record.evidence import Evidence, free_cores
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import Sample, Timed, Timeline

S = TypeVar("S", bound=Sample)


class Window(Protocol):
    @property
    def start_s(self) -> float: ...
    @property
    def end_s(self) -> float: ...


class Totals:
    """Amounts added up over any number of intervals, which need not adjoin."""

    def __init__(self) -> None:
        self.elapsed_s = 0.0
        self.amounts: dict[str, Any] = {}
        self._known_s: dict[str, float] = {}  # a failed reading must not count as a 0

    def add(self, seconds: float, amounts: Mapping[str, float]) -> None:
        self.elapsed_s += seconds
        for name, amount in amounts.items():
            self.amounts[name] = self.amounts.get(name, 0) + amount
            self._known_s[name] = self._known_s.get(name, 0) + seconds

    def update(self, other: Self) -> None:
        self.elapsed_s += other.elapsed_s
        for name, amount in other.amounts.items():
            self.amounts[name] = self.amounts.get(name, 0) + amount
            self._known_s[name] = self._known_s.get(name, 0) + other._known_s[name]

    def per_second(self, name: str) -> float | None:
        """A counter's rate, or a gauge's mean."""
        return self.amounts[name] / seconds if (seconds := self._known_s.get(name)) else None


def during(samples: Iterable[S], *trials: Window) -> list[S]:
    return [one for one in samples if any(t.start_s <= one.time_s <= t.end_s for t in trials)]


def totals_of(samples: list[S], *trials: Window) -> Totals:
    """Of one series, within those trials or, with none, throughout.

    A gauge looks back in time, so a trial's first sample, which still sees the warm-up, only
    marks the start.
    """
    totals = Totals()
    for series in [during(samples, trial) for trial in trials] or [samples]:
        for earlier, later in pairwise(series):
            totals.add(later.time_s - earlier.time_s, later.since(earlier))
    return totals


def totals_by(samples: Iterable[S], field: str, *trials: Window) -> dict[Any, Totals]:
    """Of several devices' series, which that field tells apart."""
    series = defaultdict(list)
    for sample in samples:
        series[getattr(sample, field)].append(sample)
    return {key: totals_of(own, *trials) for key, own in series.items()}


def host_evidence(host: Totals, machine: Machine) -> Evidence:
    job_cores, busy_cores = host.per_second("job_cpu_s"), host.per_second("busy_cpu_s")
    # Over all of the time, or one short-lived child's threads would pass for a worker's pool.
    thread_s = host.amounts.get("busy_worker_threads")
    return Evidence(
        job_cores=job_cores,
        free_cores=free_cores(machine, job_cores, busy_cores),
        other_cores=None if busy_cores is None else max(0.0, busy_cores - (job_cores or 0)),
        stolen_cores=host.per_second("stolen_cpu_s"),
        cpu_reference_s=host.per_second("cpu_reference_s"),
        run_queue_cores=host.per_second("job_run_queue_s"),
        busy_worker_threads=thread_s and thread_s / host.elapsed_s,
        workers_started=host.amounts.get("workers_started"),
        storage_read_fraction=_share(
            host.per_second("job_storage_bytes"), host.per_second("job_requested_bytes")
        ),
    )


def evidence_for(
    trial: Timed, timeline: Timeline, machine: Machine, sample_bytes: int | None = None
) -> Evidence:
    """A memory map's reads are not counted as requests: `sample_bytes` gives them by the rate."""
    host, gpu, drives = totals_of(timeline.host, trial), Totals(), None
    for card in totals_by(timeline.gpu, "address", trial).values():
        gpu.update(card)
    for disk in totals_by(timeline.disks, "name", trial).values():
        if (rate := disk.per_second("read_bytes")) is not None:
            drives = (drives or 0) + rate
    requested = host.per_second("job_requested_bytes")
    requested = sample_bytes * trial.samples_per_s if sample_bytes else requested
    worker_cpus = (sample.fewest_worker_cpus for sample in during(timeline.host, trial))
    return replace(
        host_evidence(host, machine),
        fewest_worker_cpus=min(filter(None, worker_cpus), default=None),
        storage_read_fraction=_share(host.per_second("job_storage_bytes"), requested),
        drive_read_fraction=_share(drives, requested),
        gpu_utilization_fraction=gpu.per_second("utilization_fraction"),
        sm_activity_fraction=gpu.per_second("sm_activity_fraction"),
    )


def _share(part: float | None, whole: float | None) -> float | None:
    return min(1.0, part / whole) if whole and part is not None else None
