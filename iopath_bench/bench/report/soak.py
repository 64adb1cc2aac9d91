from collections.abc import Callable, Iterator, Sequence

from iopath_bench.bench.record.models import Slope, SoakCase, label_of
from iopath_bench.bench.report.tables import case_table, column, rate
from iopath_bench.core import units
from iopath_bench.report import columns
from iopath_bench.report.view import Block, Series, Table, TimeChart

TITLE = "Soak"
_SERIES: dict[str, tuple[str, Callable[[float], str]]] = {
    "samples_per_s": ("samples/s", units.number),
    "temperature_c": ("heat", lambda degrees: f"{degrees:.1f} °C"),
    "power_w": ("power", lambda watts: f"{watts:,.0f} W"),
    "throttled_fraction": ("throttled", units.percent),
    "host_memory_bytes": ("host memory", units.size),
    "device_memory_bytes": ("GPU memory", units.size),
}


def view(cases: Sequence[SoakCase]) -> Iterator[Block]:
    yield case_table(cases, {"samples/s": rate, "memory": column("peak_memory_bytes", units.size)})
    for case in (one for one in cases if one.slopes):
        known = [slope for slope in case.slopes if slope.series in _SERIES]
        yield Table(["drift", "mean", "each hour", "95% interval"], list(map(_row, known)))
        span_s = case.points[-1].time_s
        title = f"{label_of(case)}, over {units.duration(span_s)}"
        yield TimeChart(title, [_series(case, slope.series) for slope in known], span_s)


def _row(slope: Slope) -> list[str]:
    name, say = _SERIES[slope.series]

    def signed(value: float) -> str:
        return f"{'-' if value < 0 else '+'}{say(abs(value))}"

    interval = f"{signed(slope.interval.low)} to {signed(slope.interval.high)}"
    return [name, say(slope.mean), signed(slope.per_hour), interval]


def _series(case: SoakCase, field: str) -> Series:
    name, say = _SERIES[field]
    points = ((point.time_s, getattr(point, field)) for point in case.points)
    means = columns.looking_back(columns.means(0, case.points[-1].time_s, points))
    top = max(filter(None, means), default=1)
    return Series(name, [value and value / top for value in means], f"0 to {say(top)}")
