"""The figures in the lines of fio's normal output, in its 2.x and 3.x layouts."""

import math
import re

from iopath_bench.storage.measure.fio.output import sections
from iopath_bench.storage.measure.fio.output.sections import Transfer
from iopath_bench.storage.record import Latency

_NUMBER = r"(?<![\d.])\d{1,15}(?:\.\d{1,9})?"
# A client prints its sum with no unit: `BW=600Mi (629M)(…`.
_SPEED = rf"({_NUMBER}) ?([kKMGTP]?)(i?)(?:(B|bit) ?/s|(?<=[kKMGTPi])(?= \(\d|\)\())"
_MAIN_SPEED = re.compile(rf"\b(?:BW|bw|aggrb)= ?{_SPEED}(?: ?\({_SPEED})?")
_SPEED_RANGE = re.compile(rf"{_SPEED}(?:-|, maxb=){_SPEED}")
# With nothing after it, not even a newline, `IOPS=42` may be what a cut left of `IOPS=42.0k`.
_IOPS = re.compile(rf"\biops= ?({_NUMBER})([kM]|(?=,(?!\d)|\s))", re.IGNORECASE)
_RUNTIME = re.compile(r"(?<!\d)(\d{1,12})msec")
_RUNTIME_RANGE = re.compile(r"(?:run|mint)=(\d{1,12})(?:-|msec, maxt=)(\d{1,12})msec")
_MEAN = re.compile(rf"\b(slat|clat|lat|sync) \(([num])sec\): min=.*?avg= *({_NUMBER})[,\s]")
_TIME = rf" *({_NUMBER})([kK]?) *,"
_RANGE = re.compile(rf"\b(?:clat|lat|sync) \(([num])sec\): min={_TIME} max={_TIME}")
_TABLE = re.compile(r"\b((?:slat|clat|lat|sync)(?: prio .*)?) percentiles \(([num])sec\)")
_PERCENTILE = re.compile(rf"({_NUMBER})th=\[ *(\d{{1,15}})\]")
_UNITS_S = {"n": 1e-9, "u": 1e-6, "m": 1e-3}
_RANGE_SLACK_FRACTION = 0.03


def transfer_in(line: str) -> Transfer:
    """From what follows `read: ` or `READ: `."""
    speed, iops, runtimes = _MAIN_SPEED.search(line), _IOPS.search(line), _RUNTIME.findall(line)
    is_cut = "mint=" in line and len(runtimes) < 2
    return Transfer(
        bytes_per_s=_better(_speeds(speed, line)) if speed else None,
        iops=float(iops[1]) * {"": 1, "k": 1e3, "m": 1e6}[iops[2].lower()] if iops else None,
        runtime_s=max(int(runtimes[-1]), 1) / 1000 if runtimes and not is_cut else None,
    )


def is_within(total: str, job: Transfer) -> bool:
    """Whether a job lies between the slowest and fastest of a line of totals, as its own do."""
    ranges = zip(*(_speeds(match, total) for match in _SPEED_RANGE.finditer(total)), strict=True)
    slowest, fastest = list(map(_better, ranges)) or (0, transfer_in(total).bytes_per_s or math.inf)
    low, high = slowest * (1 - _RANGE_SLACK_FRACTION), fastest * (1 + _RANGE_SLACK_FRACTION)
    is_as_fast = job.bytes_per_s is None or low - 1024 <= job.bytes_per_s <= high + 1024
    if not (job.runtime_s and (runtimes := _RUNTIME_RANGE.search(total))):
        return is_as_fast
    return is_as_fast and int(runtimes[1]) <= round(1000 * job.runtime_s) <= max(
        int(runtimes[2]), 1
    )


def _speeds(match: re.Match[str], line: str) -> tuple[float, ...]:
    """In the old layout, KB means KiB."""
    speeds = []
    for number, prefix, binary, unit in (match.groups()[:4], match.groups()[4:]):
        if number:
            base = 1024 if binary or line.startswith("io=") else 1000
            scale = base ** " KMGTP".index(prefix.upper() or " ")
            speeds.append(float(number) * scale / (8 if unit == "bit" else 1))
    return tuple(speeds)


def _better(speeds: tuple[float, ...]) -> float:
    """Of one speed in two units. Some versions drop the carry, and print 24.96 as 24.0."""
    return max(speeds) if max(speeds) > 1.005 * speeds[0] else speeds[0]


def latency_in(lines: list[str], request_count: float = 0) -> Latency | None:
    """A figure that is out of order is another direction's, whose first line was cut out."""
    before, *tables = _TABLE.split("".join(lines))
    means_s: dict[str, float] = {}
    for mean in _MEAN.finditer(before):
        if mean[1] in means_s:
            before, tables = before[: mean.start()], []
            break
        means_s[mean[1]] = float(mean[3]) * _UNITS_S[mean[2]]
    table_s, unit_s = _table_in(tables)
    # fio rounds down, to a step of one unit or a thousand.
    ranges_s = [
        [float(time) * (step_s := _UNITS_S[unit] * (1000 if k else 1)), step_s]
        for unit, *times in _RANGE.findall(before)
        for time, k in (times[:2], times[2:])
    ]
    min_s = min((time_s for time_s, _ in ranges_s), default=0)
    max_s = max(map(sum, ranges_s), default=math.inf)
    # Of few enough requests, the last percentile is the slowest one.
    last_percent, last_s = max(table_s.items(), default=(0, 0))
    slowest_s = min((time_s for time_s, _ in ranges_s[1::2]), default=0)
    is_the_slowest = 0 < request_count * (100 - last_percent) / 100 < 0.5
    ends_too_low = is_the_slowest and last_s < sections.bucket_floor_s(slowest_s, unit_s)
    if ends_too_low or not sections.is_one_table(table_s, min_s, max_s, unit_s):
        table_s = {}
    return sections.latency_from(means_s.get("sync") or means_s.get("lat", 0), table_s)


def _table_in(tables: list[str]) -> tuple[dict[float, float], float]:
    """From each table's kind, unit and lines. That of the total time is best, and comes last."""
    table_s, unit_s, seen = dict[float, float](), 0.0, set[str]()
    for kind, unit, lines in zip(tables[::3], tables[1::3], tables[2::3], strict=True):
        if kind in seen:
            break
        seen.add(kind)
        own, *others = _MEAN.split(lines)
        if kind in ("clat", "lat", "sync"):
            cells = [(float(percent), int(time)) for percent, time in _PERCENTILE.findall(own)]
            rising = sections.split(cells, lambda cell, row: cell[0] <= row[-1][0])[:1]
            unit_s = _UNITS_S[unit]
            table_s = {percent: time * unit_s for row in rising for percent, time in row}
        if others:
            break
    return table_s, unit_s
