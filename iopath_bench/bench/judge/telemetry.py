"""Lines the samples of the host and the GPU up with a case's timed windows."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from iopath_bench.bench.record.cases import Telemetry
from iopath_bench.pipeline.judge.feed.evidence import evidence_for, mean
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.timeline import GpuSample, Throttle, Timeline, unusual

_LASTING_FRACTION = 0.1


def telemetry_for(trials: Sequence[Trial], timeline: Timeline, machine: Machine) -> Telemetry:
    gpu = _during(trials, timeline.gpu)
    evidence = [evidence_for(trial, timeline, machine) for trial in trials]
    degrees = [sample.temperature_c for sample in gpu if sample.temperature_c is not None]
    yardsticks_s = [one.yardstick_s for one in evidence if one.yardstick_s]
    return Telemetry(
        utilization_fraction=mean([sample.utilization_fraction for sample in gpu]),
        memory_used_bytes=max(filter(None, (s.memory_used_bytes for s in gpu)), default=None),
        lowest_temperature_c=min(degrees, default=None),
        highest_temperature_c=max(degrees, default=None),
        power_w=mean([sample.power_w for sample in gpu]),
        sm_clock_hz=mean([sample.sm_clock_hz for sample in gpu]),
        throttles=_lasting_throttles(gpu),
        job_cores=mean([one.job_cores for one in evidence]),
        other_cores=mean([one.other_cores for one in evidence]),
        yardstick_s=mean(yardsticks_s),
        yardstick_spread_fraction=(
            (max(yardsticks_s) - min(yardsticks_s)) / fmean(yardsticks_s) if yardsticks_s else None
        ),
    )


def throttled_fraction(trial: Trial, timeline: Timeline) -> float | None:
    """By anything but the power cap, which any card reaches under a full load."""
    known = (one.throttles for one in _during([trial], timeline.gpu) if one.throttles is not None)
    return mean([bool(unusual(reasons)) for reasons in known])


def _during(trials: Sequence[Trial], samples: Iterable[GpuSample]) -> list[GpuSample]:
    return [s for s in samples if any(trial.start_s <= s.time_s <= trial.end_s for trial in trials)]


def _lasting_throttles(samples: list[GpuSample]) -> tuple[Throttle, ...] | None:
    known = [sample.throttles for sample in samples if sample.throttles is not None]
    seen = [reason for reasons in known for reason in reasons]
    lasting = (
        one for one in sorted(set(seen)) if seen.count(one) >= _LASTING_FRACTION * len(known)
    )
    return tuple(lasting) if known else None
