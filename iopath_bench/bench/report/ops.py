import math
from collections.abc import Callable, Iterator, Sequence

from iopath_bench.bench.catalog.roofs import Roofs, roofs_of
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.report.tables import ending, flops_unit
from iopath_bench.core import units
from iopath_bench.core.findings import Status
from iopath_bench.report.text import or_dash
from iopath_bench.report.view import Block, Facts, Mark, Plot, Table

TITLE = "Operators"
_BOUNDS = ("compute", "memory", "launch")


def view(cases: Sequence[OpCase]) -> Iterator[Block]:
    roofs, shown = roofs_of(cases), [case for case in cases if case.attempts]
    yield from _roofline([case for case in cases if case.flops_per_s and case.bound], roofs)
    unit, scale = flops_unit(cases)
    header = ["", "time", "launch", "GB/s", unit, *["peak"] * roofs.are_vendors, "bound"]
    if shown:
        rows = [_row(case, roofs.are_vendors, scale) for case in shown]
        statuses: list[Status | None] = [
            "fail" if case.is_correct is False else None for case in shown
        ]
        yield Table(header, rows, text_columns=1, statuses=statuses)
    if notes := list(_notes(cases)):
        yield Facts(notes)


def _row(case: OpCase, has_peaks: bool, scale: float) -> list[str]:
    spread = "" if case.spread_fraction is None else f" ±{case.spread_fraction:.0%}"
    return [
        case.label,
        or_dash(units.duration, case.latency_s) + spread,
        or_dash(units.duration, case.launch_s),
        or_dash(lambda rate: units.number(rate / 1e9), case.bytes_per_s),
        or_dash(lambda rate: units.number(rate / scale), case.flops_per_s),
        *[or_dash(units.percent, case.peak_fraction)] * has_peaks,
        "wrong" if case.is_correct is False else ending(case) or case.bound or "-",
    ]


def _notes(cases: Sequence[OpCase]) -> Iterator[tuple[str, str]]:
    times_s = {(one.op, one.dtype, one.shape): one.latency_s for one in cases}
    for (op, *rest), fused_s in times_s.items():
        if (
            op == "chain_fused"
            and fused_s
            and (apart_s := times_s.get(("chain_unfused", rest[0], rest[1])))
        ):
            yield (
                "Fusing",
                f"silu(a) · b + c, {' '.join(rest)}: {apart_s / fused_s:.2f} times as fast",
            )
    for case in cases:
        if case.bus_bytes and case.latency_s and case.bound == "link":
            yield "Bus", f"{case.label}: {units.bandwidth(case.bus_bytes / case.latency_s)}"
    if checked := sum(case.is_correct is True for case in cases):
        yield "Checked", f"{units.count(checked, 'result')} agreed with a float64 reference"


def _roofline(cases: list[OpCase], roofs: Roofs) -> Iterator[Plot]:
    """Both axes are logarithmic, and end on powers of ten."""
    bandwidth, tops = roofs.bytes_per_s, roofs.flops_per_s
    points = [
        ((case.flops_per_s or 0) / (case.bytes_per_s or 1), case.flops_per_s or 0) for case in cases
    ]
    if not (points and bandwidth and tops):
        return
    xs, across = _axis([*(x for x, _ in points), *(top / bandwidth for top in tops.values())])
    ys, up = _axis([*(y for _, y in points), *tops.values(), 10.0 ** xs[0] * bandwidth])

    def mark(x: float, y: float, label: str = "", group: int = 0) -> Mark:
        return Mark(across(x), up(y), label, group)

    left, right, highest = 10.0 ** xs[0], 10.0 ** xs[-1], max(tops.values())
    names = {top: ", ".join(dtype for dtype in tops if tops[dtype] == top) for top in tops.values()}
    source = "the vendor's peaks" if roofs.are_vendors else "the best of this run"
    yield Plot(
        title=f"Roofline: GFLOPS against FLOPs for each byte. The roofs are {source}; the slope is "
        f"{units.bandwidth(bandwidth)}.",
        x_ticks=[Mark(across(10.0**n), 0, _power(n)) for n in xs],
        y_ticks=[Mark(0, up(10.0**n), _power(n - 9)) for n in ys],
        lines=[
            (mark(left, left * bandwidth), mark(highest / bandwidth, highest)),
            *((mark(top / bandwidth, top), mark(right, top, name)) for top, name in names.items()),
        ],
        points=[
            mark(x, y, f"{case.label}: {units.flops(y)}", _BOUNDS.index(str(case.bound)))
            for (x, y), case in zip(points, cases, strict=True)
        ],
        groups=[f"{bound}-bound" for bound in _BOUNDS],
    )


def _axis(values: list[float]) -> tuple[range, Callable[[float], float]]:
    low = math.floor(math.log10(min(values)))
    high = max(math.ceil(math.log10(max(values))), low + 1)
    return range(low, high + 1), lambda value: (math.log10(value) - low) / (high - low)


def _power(exponent: int) -> str:
    if exponent < 3:
        return f"{10.0**exponent:.{max(0, -exponent)}f}"
    return f"{10 ** (exponent % 3)}{'kMGTPE'[min(exponent // 3 - 1, 5)]}"
