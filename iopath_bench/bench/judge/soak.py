"""How each of a soak's series drifts, and which drifts are faults."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, linear_regression

from msgspec.structs import replace

from iopath_bench.bench.record.models import Slope, SoakCase, SoakPoint, label_of
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.core.statistics import critical_t
from iopath_bench.core.structs import Interval

SERIES = (
    *("samples_per_s", "temperature_c", "power_w", "throttled_fraction"),
    *("host_memory_bytes", "device_memory_bytes"),
)
_HOUR_S = 3600
_SETTLING_FRACTION = 0.1
# Neighbouring points are correlated, so the line is fitted to a few long blocks of them.
_MAX_BLOCKS, _MIN_BLOCKS = 12, 5
_DECAYED_FRACTION = 0.05
_THROTTLED_FRACTION = 0.01


def with_slopes(case: SoakCase) -> SoakCase:
    if not case.points:
        return case
    slopes = (_slope(_settled(case), series) for series in SERIES)
    rate = fmean(point.samples_per_s for point in case.points)
    return replace(case, samples_per_s=rate, slopes=tuple(filter(None, slopes)))


def _settled(case: SoakCase) -> Sequence[SoakPoint]:
    """A card warms up, and caches fill, at the start of any run."""
    return case.points[math.ceil(_SETTLING_FRACTION * len(case.points)) :]


def _slope(points: Sequence[SoakPoint], series: str) -> Slope | None:
    known = [
        (p.time_s / _HOUR_S, value) for p in points if (value := getattr(p, series)) is not None
    ]
    count = min(len(known), _MAX_BLOCKS)
    if count < _MIN_BLOCKS:
        return None
    blocks = [known[len(known) * n // count : len(known) * (n + 1) // count] for n in range(count)]
    hours, values = ([fmean(pair[side] for pair in block) for block in blocks] for side in (0, 1))
    slope, intercept = linear_regression(hours, values)
    misses = sum(
        (value - intercept - slope * hour) ** 2 for hour, value in zip(hours, values, strict=True)
    )
    error = math.sqrt(misses / (count - 2) / sum((hour - fmean(hours)) ** 2 for hour in hours))
    margin = critical_t(0.05, count - 2) * error
    return Slope(
        series=series,
        mean=fmean(values),
        per_hour=slope,
        interval=Interval(slope - margin, slope + margin),
    )


def soak_findings(case: SoakCase, settings: BenchSettings) -> Iterator[Finding]:
    def finding(name: str, status: Status, message: str, fix: str) -> Finding:
        subject = label_of(case)
        return Finding(id=f"soak.{name}", status=status, subject=subject, message=message, fix=fix)

    slopes, points = {slope.series: slope for slope in case.slopes}, _settled(case)
    if not slopes:
        message = "it took too few steps to show a trend."
        yield finding("too-short", "unknown", message, "give a longer --duration.")
        return
    for series, place in (("host_memory_bytes", "host"), ("device_memory_bytes", "GPU")):
        if series in slopes and _leaks(points, series, settings.leak_bytes):
            slope = slopes[series]
            low, high = (
                units.size(max(0, end)) for end in (slope.interval.low, slope.interval.high)
            )
            message = (
                f"{place} memory grows by {units.size(slope.per_hour)} an hour ({low} to {high})."
            )
            fix = "look for tensors that are kept from step to step, such as a loss with its graph."
            yield finding("leak", "fail", message, fix)
    rate = slopes["samples_per_s"]
    fall = -rate.per_hour * _hours(points) / rate.mean
    if rate.interval.high < 0 and fall >= _DECAYED_FRACTION:
        message = f"its rate fell by {units.percent(fall)} over the run."
        yield finding("decay", "warn", message, _why_it_decayed(points, slopes))
    if (throttled := slopes.get("throttled_fraction")) and throttled.mean >= _THROTTLED_FRACTION:
        message = f"heat or power slowed the GPU for {units.percent(throttled.mean)} of the time."
        yield finding("throttled", "warn", message, "check its cooling and its power supply.")


def _hours(points: Sequence[SoakPoint]) -> float:
    return (points[-1].time_s - points[0].time_s) / _HOUR_S


def _leaks(points: Sequence[SoakPoint], series: str, least_bytes: int) -> bool:
    """It must grow in each half: one step up, as when a cache fills, is no leak."""
    middle = len(points) // 2
    halves = [points[:middle], points[middle:]] if middle >= _MIN_BLOCKS else [points]
    return all(
        (slope := _slope(half, series)) is not None
        and slope.interval.low * _hours(half) >= least_bytes / len(halves)
        for half in halves
    )


def _why_it_decayed(points: Sequence[SoakPoint], slopes: dict[str, Slope]) -> str:
    heat, cores = slopes.get("temperature_c"), _slope(points, "yardstick_s")
    if heat and heat.interval.low > 0:
        return "the GPU grew hotter meanwhile: check its cooling."
    if cores and cores.interval.low > 0:
        return "the CPU's cores slowed meanwhile: look for heat, or for a neighbour on the host."
    return "look for other load that began meanwhile, and soak it again."
