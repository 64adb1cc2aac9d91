"""The figures in fio's text for people, in its 2.x and 3.x layouts."""

import re
from dataclasses import dataclass, replace

from iopath_bench.storage.measure.fio_output.entries import Transfer, latency_from
from iopath_bench.storage.measure.fio_output.percentiles import ends_too_low, is_one_table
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
_SHARE = re.compile(rf"\bbw \(.*per=({_NUMBER})%")
_MEAN = re.compile(rf"\b(slat|clat|lat|sync) \((\w)sec\): min=.*?avg= *({_NUMBER})[,\s]")
_TIME = rf" *({_NUMBER})([kK]?) *,"
_RANGE = re.compile(rf"\b(clat|lat|sync) \((\w)sec\): min={_TIME} max={_TIME}")
_TABLE = re.compile(r"\b(slat|clat|lat|sync)( prio .*)? percentiles \((\w)sec\)")
_PERCENTILE = re.compile(rf"({_NUMBER})th=\[ *(\d{{1,15}})\]")
_UNITS_S = {"n": 1e-9, "u": 1e-6, "m": 1e-3}
_ROUNDING_FRACTION = 0.03
_WRONG_CARRY_FRACTION = 0.1


@dataclass(frozen=True)
class Total:
    """One direction of a whole group, with the least and the most of any of its jobs."""

    transfer: Transfer
    speeds: tuple[float, float] | None
    runtimes_s: tuple[float, float] | None

    def covers(self, job: Transfer) -> bool:
        """Whether the job can be one of this group's, and not one of another run."""
        slowest, fastest = self.speeds or (0, self.transfer.bytes_per_s or float("inf"))
        shortest_s, longest_s = self.runtimes_s or (0, float("inf"))
        low = slowest * (1 - _ROUNDING_FRACTION) - 1024
        high = fastest * (1 + _ROUNDING_FRACTION) + 1024
        is_as_fast = job.bytes_per_s is None or low <= job.bytes_per_s <= high
        return is_as_fast and (job.runtime_s is None or shortest_s <= job.runtime_s <= longest_s)


def transfer_in(line: str) -> Transfer:
    """From what follows `read: ` or `READ: `."""
    speed, iops, runtimes = _MAIN_SPEED.search(line), _IOPS.search(line), _RUNTIME.findall(line)
    is_cut = "mint=" in line and len(runtimes) < 2
    return Transfer(
        bytes_per_s=_better(_speeds(speed, line)) if speed else None,
        iops=float(iops[1]) * {"": 1, "k": 1e3, "m": 1e6}[iops[2].lower()] if iops else None,
        runtime_s=max(int(runtimes[-1]), 1) / 1000 if runtimes and not is_cut else None,
    )


def total_in(line: str) -> Total:
    runtimes = _RUNTIME_RANGE.search(line)
    ranges = [_speeds(match, line) for match in _SPEED_RANGE.finditer(line)]
    speeds = [_better(list(figures)) for figures in zip(*ranges, strict=True)]
    return Total(
        transfer_in(line),
        (speeds[0], speeds[1]) if speeds else None,
        (int(runtimes[1]) / 1000, max(int(runtimes[2]), 1) / 1000) if runtimes else None,
    )


def with_details(transfer: Transfer, lines: list[str], issued: int | None) -> Transfer:
    """The exact count of requests beats the printed IOPS, which has three digits."""
    iops, runtime_s = transfer.iops, transfer.runtime_s
    if issued and runtime_s:
        exact = issued / runtime_s
        is_near = iops is None or abs(exact - iops) <= max(_WRONG_CARRY_FRACTION * iops, 1)
        iops = exact if is_near else iops
    share = next(filter(None, map(_SHARE.search, lines)), None)
    share_percent = float(share[1]) if share else 0
    latency = latency_in(lines, count=(iops or 0) * (runtime_s or 0))
    return replace(transfer, iops=iops, latency=latency, share_percent=share_percent)


def latency_in(lines: list[str], count: float = 0) -> Latency | None:
    """A figure that comes twice is another direction's, whose first line was cut out."""
    means_s: dict[str, float] = {}
    tables: dict[str, dict[float, float]] = {}
    table: dict[float, float] = {}
    units_s: dict[str, float] = {}
    ranges_s: list[tuple[float, float, float]] = []
    for line in lines:
        mean, heading = _MEAN.search(line), _TABLE.search(line)
        if (mean and (mean[1] in means_s or tables)) or (heading and heading[0] in tables):
            break
        if mean:
            means_s[mean[1]] = float(mean[3]) * _UNITS_S.get(mean[2], 0)
        if span := _RANGE.search(line):
            ranges_s.append(_range_s(span))
        if heading:
            kind = heading[1] + (heading[2] or "")
            table = {} if kind in tables else tables.setdefault(kind, {})
            units_s.setdefault(kind, _UNITS_S.get(heading[3], 0))
        for share, value in _PERCENTILE.findall(line):
            if float(share) <= max(table, default=0):
                table = {}  # shares only rise within one table
            table[float(share)] = int(value)
    kind = next((kind for kind in ("sync", "lat", "clat") if tables.get(kind)), "")
    table, unit_s = tables.get(kind, {}), units_s.get(kind) or 1
    least = min((low / unit_s for low, _, _ in ranges_s), default=0)
    most = max((high / unit_s for _, high, _ in ranges_s), default=None)
    slowest = min(((high - step) / unit_s for _, high, step in ranges_s), default=0)
    is_sound = is_one_table(table, least, most, unit_s) and units_s.get(kind)
    if not is_sound or ends_too_low(table, count, slowest, unit_s):
        table = {}
    percentiles_s = {share: value * unit_s for share, value in table.items()}
    return latency_from(means_s.get("sync") or means_s.get("lat", 0), percentiles_s)


def _range_s(span: re.Match[str]) -> tuple[float, float, float]:
    """The least, the most, and the step that was added to it: fio rounds down."""
    least, most = (float(span[at]) * (1000 if span[at + 1] else 1) for at in (3, 5))
    unit_s = _UNITS_S.get(span[2], 0)
    step = 1000 if span[6] else 1
    return least * unit_s, (most + step) * unit_s, step * unit_s


def _speeds(match: re.Match[str], line: str) -> list[float]:
    """In the old layout, KB means KiB."""
    speeds = []
    for number, prefix, binary, unit in (match.groups()[:4], match.groups()[4:]):
        if number:
            base = 1024 if binary or line.startswith("io=") else 1000
            scale = base ** " KMGTP".index(prefix.upper() or " ")
            speeds.append(float(number) * scale / (8 if unit == "bit" else 1))
    return speeds


def _better(speeds: list[float]) -> float:
    """Of one speed in two units. Some versions drop the carry, and print 24.96 as 24.0."""
    return max(speeds) if max(speeds) > 1.005 * speeds[0] else speeds[0]
