"""The operators' table, and their roofline."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from iopath_bench.bench.kinds.ops.judge import Roofs, roofs_of
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.tables import column, ending, flops_unit, table
from iopath_bench.core import units
from iopath_bench.report.view import Block, Facts, Mark, Plot

_BOUNDS = ("compute", "memory", "launch")


def view(cases: Sequence[OpCase]) -> Iterator[Block]:
    yield from _roofline([one for one in cases if one.flops_per_s and one.bound], roofs_of(cases))
    unit, scale = flops_unit(cases[0])
    columns = {
        "time": _time,
        "launch": column("launch_s", units.duration),
        "GB/s": column("bytes_per_s", lambda rate: units.number(rate / 1e9)),
        unit: column("flops_per_s", lambda rate: units.number(rate / scale)),
        "peak": column("peak_fraction", units.percent),
    }
    if shown := [case for case in cases if case.attempts]:
        drawn = table("", [(case.label, case, _bound(case)) for case in shown], columns, "bound")
        yield replace(drawn, statuses=["fail" if c.is_correct is False else None for c in shown])
    if notes := list(_notes(cases)):
        yield Facts(notes)


def _time(case: OpCase) -> str | None:
    spread = "" if case.spread_fraction is None else f" ±{case.spread_fraction:.0%}"
    return units.duration(case.latency_s) + spread if case.latency_s else None


def _bound(case: OpCase) -> str:
    return "wrong" if case.is_correct is False else ending(case) or case.bound or "-"


def _notes(cases: Sequence[OpCase]) -> Iterator[tuple[str, str]]:
    fused, unfused = (
        {f"{c.dtype} {c.shape}": c.latency_s for c in cases if c.op == op and c.latency_s}
        for op in ("chain_fused", "chain_unfused")
    )
    for name in (one for one in fused if one in unfused):
        yield "Fusing", f"silu(a) · b + c, {name}: {unfused[name] / fused[name]:.2f} times as fast"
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
        title=f"Roofline: GFLOPS against FLOPs per byte. The roofs are {source}; the slope is "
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
