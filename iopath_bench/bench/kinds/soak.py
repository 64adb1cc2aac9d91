"""Training for a long time: how each series drifts, and which drifts are faults."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np
from msgspec.structs import replace
from scipy.stats import linregress  # not on first use, which would be while a soak is timed

from iopath_bench.bench.judge import common_findings
from iopath_bench.bench.kinds.model_kind import model_kind
from iopath_bench.bench.matrix import Grid
from iopath_bench.bench.measure.attempt import Attempt
from iopath_bench.bench.record.models import Slope, SoakCase, SoakPoint
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.bench.tables import MEMORY, case_table, rate
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.statistics import critical_t
from iopath_bench.core.structs import Interval
from iopath_bench.report import columns
from iopath_bench.report.view import Block, Series, Table, TimeChart

_SERIES: dict[str, tuple[str, Callable[[float], str]]] = {
    "samples_per_s": ("samples/s", units.number),
    "temperature_c": ("temperature", "{:.1f} °C".format),
    "power_w": ("power", "{:,.0f} W".format),
    "throttled_fraction": ("throttled", units.percent),
    "host_memory_bytes": ("host memory", units.size),
    "device_memory_bytes": ("GPU memory", units.size),
}
_HOUR_S = 3600
_SETTLING_FRACTION = 0.1
# Neighbouring points are correlated, so the line is fitted to a few long blocks of them.
_MIN_BLOCKS, _MAX_BLOCKS = 5, 12
_MIN_DECAY_FRACTION = 0.05
_MIN_THROTTLED_FRACTION = 0.01


def _cases(grid: Grid) -> Iterator[SoakCase]:
    planned_s = [grid.settings.soak_s]
    return grid.training_cases(SoakCase, batch_size=grid.batch_sizes, planned_s=planned_s)


def _measure(runner: Runner, case: SoakCase) -> SoakCase:
    attempt, so_far = Attempt(runner, case), replace(case, attempts=1)

    def add(point: SoakPoint) -> None:
        nonlocal so_far
        seen = attempt.telemetry()
        point = replace(
            point,
            temperature_c=seen.highest_temperature_c,
            power_w=seen.power_w,
            throttled_fraction=attempt.throttled_fraction(),
            cpu_reference_s=seen.cpu_reference_s,
        )
        attempt.forget_samples()  # days of them would fill the memory
        runner.keep(so_far := replace(so_far, points=(*so_far.points, point), telemetry=seen))

    ended = attempt.run(on_point=add)
    return replace(ended, points=so_far.points, telemetry=so_far.telemetry)


def _with_slopes(case: SoakCase) -> SoakCase:
    if not case.points:
        return case
    slopes = tuple(filter(None, (_slope(_settled(case), series) for series in _SERIES)))
    return replace(case, samples_per_s=fmean(p.samples_per_s for p in case.points), slopes=slopes)


def _settled(case: SoakCase) -> Sequence[SoakPoint]:
    """A card warms up, and caches fill, at the start of any run."""
    return case.points[math.ceil(_SETTLING_FRACTION * len(case.points)) :]


def _slope(points: Sequence[SoakPoint], series: str) -> Slope | None:
    known = [(p.time_s / _HOUR_S, y) for p in points if (y := getattr(p, series)) is not None]
    count = min(len(known), _MAX_BLOCKS)
    if count < _MIN_BLOCKS:
        return None
    blocks = np.split(np.array(known), [len(known) * n // count for n in range(1, count)])
    hours, values = np.transpose([block.mean(axis=0) for block in blocks])
    fit = linregress(hours, values)
    error = float(np.nan_to_num(fit.stderr))  # scipy gives NaN for a constant series
    slope, margin = float(fit.slope), critical_t(0.05, count - 2) * error
    interval = Interval(slope - margin, slope + margin)
    return Slope(series=series, mean=fmean(values), per_hour=slope, interval=interval)


def _findings(case: SoakCase, settings: BenchSettings) -> Iterator[Finding]:
    if case.points and not case.has_run:
        lasted = units.duration(case.points[-1].time_s)
        message = f"it died after {lasted}: {case.error or case.skipped}"
        yield Finding("bench.died", "fail", case.subject, message)
    else:  # the temperature has a slope of its own
        yield from (one for one in common_findings(case, settings) if one.id != "bench.temperature")
    if case.slopes:
        yield from _drifts(case, settings)
    elif case.has_run or case.points:
        message = "it took too few steps to show a trend."
        yield Finding("soak.too-short", "unknown", case.label, message, "give a longer --duration.")


def _drifts(case: SoakCase, settings: BenchSettings) -> Iterator[Finding]:
    slopes, points = {slope.series: slope for slope in case.slopes}, _settled(case)
    for series in ("host_memory_bytes", "device_memory_bytes"):
        if (slope := slopes.get(series)) and _leaks(points, series, settings.leak_bytes):
            low, high = (units.size(max(0, x)) for x in (slope.interval.low, slope.interval.high))
            growth = f"{units.size(slope.per_hour)} an hour ({low} to {high})"
            message = f"{_SERIES[series][0]} grows by {growth}."
            fix = "look for tensors that are kept from step to step, such as a loss with its graph."
            yield Finding("soak.leak", "fail", case.label, message, fix)
    speed = slopes["samples_per_s"]
    fall = -speed.per_hour * _hours(points) / speed.mean
    if speed.interval.high < 0 and fall >= _MIN_DECAY_FRACTION:
        message = f"its rate fell by {units.percent(fall)} over the run."
        yield Finding("soak.decay", "warn", case.label, message, _cause_of_decay(points))
    if (slope := slopes.get("throttled_fraction")) and slope.mean >= _MIN_THROTTLED_FRACTION:
        message = f"the GPU was throttled for {units.percent(slope.mean)} of the time."
        fix = "check its cooling and its power supply."
        yield Finding("soak.throttled", "warn", case.label, message, fix)


def _hours(points: Sequence[SoakPoint]) -> float:
    return (points[-1].time_s - points[0].time_s) / _HOUR_S


def _leaks(points: Sequence[SoakPoint], series: str, min_bytes: int) -> bool:
    """It must grow in each half: one step up, as when a cache fills, is no leak."""
    middle = len(points) // 2
    halves = [points[:middle], points[middle:]] if middle >= _MIN_BLOCKS else [points]
    return all(
        (slope := _slope(half, series)) is not None
        and slope.interval.low * _hours(half) >= min_bytes / len(halves)
        for half in halves
    )


def _cause_of_decay(points: Sequence[SoakPoint]) -> str:
    for series, cause in (
        ("temperature_c", "the GPU grew hotter meanwhile: check its cooling."),
        ("cpu_reference_s", "the CPU slowed meanwhile: check its cooling, and other tenants."),
    ):
        if (slope := _slope(points, series)) and slope.interval.low > 0:
            return cause
    return "look for other load that began meanwhile, and run it again."


def _view(cases: list[SoakCase]) -> Iterator[Block]:
    yield case_table(cases, {"samples/s": rate, "memory": MEMORY})
    for case in (one for one in cases if one.slopes):
        known = [slope for slope in case.slopes if slope.series in _SERIES]
        yield Table(["drift", "mean", "each hour", "95% interval"], list(map(_row, known)))
        span_s = case.points[-1].time_s
        title = f"{case.label}, over {units.duration(span_s)}"
        yield TimeChart(title, [_series(case, slope.series) for slope in known], span_s)


def _row(slope: Slope) -> list[str]:
    name, to_text = _SERIES[slope.series]
    changes = (slope.per_hour, slope.interval.low, slope.interval.high)
    per_hour, low, high = (f"{'-' if one < 0 else '+'}{to_text(abs(one))}" for one in changes)
    return [name, to_text(slope.mean), per_hour, f"{low} to {high}"]


def _series(case: SoakCase, field: str) -> Series:
    name, to_text = _SERIES[field]
    points = ((point.time_s, getattr(point, field)) for point in case.points)
    means = columns.looking_back(columns.means(0, case.points[-1].time_s, points))
    top = max(filter(None, means), default=1)
    return Series(name, [value and value / top for value in means], f"0 to {to_text(top)}")


KIND = model_kind(
    "Soak",
    cases=_cases,
    supports=["simulations"],
    measure=_measure,
    conclude=lambda cases: map(_with_slopes, cases),
    findings=_findings,
    view=_view,
)
