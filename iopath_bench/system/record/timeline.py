"""Raw samples. Every `time_s` in a record counts from the start of its run, on one clock."""

from collections.abc import Iterable
from typing import ClassVar, Literal, Self

import msgspec

from iopath_bench.core.structs import Frozen, Interval
from iopath_bench.system.record.pci import Link

Phase = Literal["start-up", "steady", "epoch-boundary", "checkpoint", "evaluation"]
SpanKind = Literal["wait", "work", "save"]
Throttle = Literal[
    "application-clocks",
    "power-cap",
    "hardware-slowdown",
    "software-thermal",
    "hardware-thermal",
    "power-brake",
]


def unusual(throttles: Iterable[Throttle] | None) -> list[Throttle]:
    """A healthy GPU under full load sits at its power cap."""
    return [reason for reason in throttles or () if reason != "power-cap"]


class Sample(Frozen, frozen=True, kw_only=True):
    COUNTERS: ClassVar[tuple[str, ...]] = ()
    """The fields that are running totals."""
    GAUGES: ClassVar[tuple[str, ...]] = ()
    """Those that stand for the time since the sample before, and can be averaged."""

    time_s: float

    def since(self, earlier: Self) -> dict[str, float]:
        """Each counter's growth (0 if it wrapped), and each gauge times the seconds between."""
        seconds, amounts = self.time_s - earlier.time_s, {}
        for name in self.COUNTERS:
            before, now = getattr(earlier, name), getattr(self, name)
            if before is not None and now is not None:
                amounts[name] = max(0, now - before)
        for name in self.GAUGES:
            if (value := getattr(self, name)) is not None:
                amounts[name] = value * seconds
        return amounts


class HostSample(Sample, frozen=True, kw_only=True):
    """Running totals. "Job" is the measured process and all its descendants."""

    COUNTERS = (
        *("job_cpu_s", "job_run_queue_s", "job_requested_bytes", "job_storage_bytes"),
        *("busy_cpu_s", "stolen_cpu_s", "throttled_s", "workers_started"),
    )
    GAUGES = ("cpu_reference_s", "busy_worker_threads")

    job_cpu_s: float
    job_run_queue_s: float | None
    job_requested_bytes: int | None
    job_storage_bytes: int | None
    """The part of what was requested that the page cache could not serve."""
    busy_cpu_s: float | None
    """Anyone's use of the CPUs that the job may run on."""
    stolen_cpu_s: float | None = None
    """The part of that which a hypervisor gave to other guests."""
    throttled_s: float | None
    cpu_reference_s: float | None = msgspec.field(default=None, name="yardstick_s")
    """Not a total: the CPU time of a fixed piece of work, which shows the cores' speed."""
    workers_started: int | None = None
    busy_worker_threads: int | None = None
    """Not a total: since the last sample, in the loader process that had the most."""
    fewest_worker_cpus: int | None = None


class GpuSample(Sample, frozen=True, kw_only=True):
    GAUGES = (
        *("utilization_fraction", "sm_activity_fraction", "power_w", "sm_clock_hz"),
        *("received_bytes_per_s", "sent_bytes_per_s"),
    )

    utilization_fraction: float | None
    sm_activity_fraction: float | None
    power_w: float | None
    sm_clock_hz: float | None
    address: str | None = None
    memory_used_bytes: int | None = None
    received_bytes_per_s: float | None = None
    """Over PCIe, as is what it sent."""
    sent_bytes_per_s: float | None = None
    link: Link | None = None
    temperature_c: float | None = None
    power_state: int | None = None
    throttles: tuple[Throttle, ...] | None = None


class NodeSample(Sample, frozen=True, kw_only=True):
    """Running totals over all CPUs, and the memory as it stood."""

    COUNTERS = ("user_cpu_s", "system_cpu_s", "io_wait_s", "stolen_cpu_s", "idle_cpu_s")

    user_cpu_s: float
    system_cpu_s: float
    io_wait_s: float
    stolen_cpu_s: float
    idle_cpu_s: float
    available_memory_bytes: int | None
    cached_bytes: int | None


class DiskSample(Sample, frozen=True, kw_only=True):
    """Running totals of everyone's use of one block device."""

    COUNTERS = (
        *("reads", "read_bytes", "read_wait_s"),
        *("writes", "written_bytes", "write_wait_s", "busy_s"),
    )

    name: str
    reads: int
    read_bytes: int
    read_wait_s: float
    writes: int
    written_bytes: int
    write_wait_s: float
    busy_s: float


class ProgressSample(Sample, frozen=True, kw_only=True):
    """Running totals of one training process, over all phases."""

    COUNTERS = ("samples", "wait_s")

    pid: int
    samples: int
    wait_s: float


class Span(Frozen, frozen=True, kw_only=True):
    """A stretch of a training thread's time. `work` is whatever it did between the others."""

    pid: int
    kind: SpanKind
    phase: Phase
    start_s: float
    end_s: float
    samples: int | None = None


class Timeline(Frozen, frozen=True, kw_only=True):
    host: list[HostSample]
    gpu: list[GpuSample]
    node: list[NodeSample] = msgspec.field(default_factory=list)
    disks: list[DiskSample] = msgspec.field(default_factory=list)
    progress: list[ProgressSample] = msgspec.field(default_factory=list)
    spans: list[Span] = msgspec.field(default_factory=list)
    """Of a long job: the first, the last, and the longest between them."""


class Step(Frozen, frozen=True, kw_only=True):
    time_s: float
    """When the step ended."""
    samples: int
    wait_s: float | None
    """Time inside `next(loader)`, which is not the time lost."""


class Timed(Frozen, frozen=True, kw_only=True):
    """One timed window, after its warm-up."""

    start_s: float
    samples_per_s: float
    interval: Interval | None
    """`None` where the window held too few rounds to tell."""
    steps: list[Step]

    @property
    def end_s(self) -> float:
        return self.steps[-1].time_s

    @property
    def margin_fraction(self) -> float | None:
        return self.interval.high / self.samples_per_s - 1 if self.interval else None
