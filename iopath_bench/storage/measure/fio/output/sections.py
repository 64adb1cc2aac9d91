"""What every format is read into: reports, of groups, of jobs, of transfers.

A format puts in only what it is sure of. Whatever is absent is unknown, and never zero.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from iopath_bench.storage.record import Latency

ALL_CLIENTS = "All clients"  # the job in which a client adds up its servers' jobs
UNNAMED = "unnamed job"
WAYS = ("read", "write")
DIRECTIONS = (*WAYS, "trim", "mixed")
_ONE_WAY = {"read": "read", "randread": "read", "write": "write", "randwrite": "write"}  # by `rw`
CUT_MARK = re.compile(r"\.\.\.|…|(?i:\b(?:snip|truncated|omitted)\w*)")
ROUNDING_FRACTION = 0.01
CLOCK_SLACK_S = 2  # headings give whole seconds
NO_DATA = "a job moved no data"

# What a result may lack and still have rates. Each completes "the output does not show …".
ERROR_CODES = "whether a job ended with an error"
OTHER_JOBS = "whether more jobs ran with it"
IN_TURN = "whether its jobs, which are added up here, ran together or in turn (wait_for)"
DOUBTS = (ERROR_CODES, OTHER_JOBS, IN_TURN)

_RAMP_SLACK_S = 5  # a request can begin during the ramp
_MIN_SAMPLED_S = 1
_BUCKET_FRACTION = 0.15  # real tables end up to 6% past the slowest request, and text is rounded
_LAST_BUCKET_S = 16  # anything slower is counted there

_T = TypeVar("_T")


class Transfer(Struct, frozen=True):
    """One direction of a job, or of a group."""

    bytes_per_s: float | None = None
    iops: float | None = None
    runtime_s: float | None = None
    latency: Latency | None = None
    share_percent: float = 0
    """Of its group's bandwidth, by fio's samples; 0 if unknown."""

    @property
    def is_idle(self) -> bool:
        return self.bytes_per_s == 0 and not self.iops


UNKNOWN, IDLE = Transfer(), Transfer(bytes_per_s=0, iops=0)


class Job(Struct, frozen=True, kw_only=True):
    name: str = UNNAMED
    count: int | None = None
    """How many it stands for: more than one under `group_reporting`."""
    transfers: Mapping[str, Transfer] = {}
    sync_latency: Latency | None = None
    error: str | None = None
    options: Mapping[str, str] = {}
    missing: tuple[str, ...] = ()

    @property
    def active(self) -> dict[str, Transfer]:
        return {way: one for way, one in self.transfers.items() if not one.is_idle}

    @property
    def knows_both_ways(self) -> bool:
        return "mixed" in self.transfers or {*WAYS} <= self.transfers.keys()

    @property
    def only_way(self) -> str | None:
        return _ONE_WAY.get(self.options.get("rw", ""))

    @property
    def has_stray_writes(self) -> bool:
        """Reads in a job that only writes are those that verify it."""
        return self.only_way == "read" and "write" in self.active

    @property
    def runtime_s(self) -> float:
        return max((one.runtime_s or 0 for one in self.active.values()), default=0)

    @property
    def byte_count(self) -> int:
        moved = ((one.bytes_per_s or 0) * (one.runtime_s or 0) for one in self.active.values())
        return round(sum(moved))


class Group(Struct, frozen=True):
    """Jobs that surely ran together. Where a format is in doubt, it keeps them apart."""

    number: int | None
    jobs: Sequence[Job]
    is_whole: bool | None = None
    """Whether those are all of its jobs; `None` if the format cannot tell."""
    totals: Mapping[str, Transfer] = {}
    """fio's own sums, by direction, which only normal output has."""
    planned: Sequence[Job] = ()
    """Its jobs as the run's banner announced them."""
    doubts: tuple[str, ...] = ()
    """What else the output does not show of it."""

    @property
    def names(self) -> list[str]:
        return [job.name for job in (*self.planned, *self.jobs) if job.name != UNNAMED]

    @property
    def name(self) -> str:
        return next(iter(self.names), UNNAMED if self.number is None else f"group {self.number}")


class Report(Struct, frozen=True):
    """What fio printed at one moment."""

    groups: Sequence[Group]
    position: int = 0
    version: str | None = None
    is_whole: bool = False
    """Every job of the run is there, with its error code."""
    time_s: float | None = None
    follows_gap: bool = True
    """Something stands between it and the report before."""
    error: str | None = None
    """What spoils every group."""

    @property
    def jobs(self) -> list[Job]:
        return [job for group in self.groups for job in group.jobs]

    @property
    def byte_count(self) -> int:
        return sum(job.byte_count for job in self.jobs)

    @property
    def runtime_s(self) -> float:
        """Of all its jobs together, so it grows while any of them runs."""
        return sum(job.runtime_s for job in self.jobs)


def split(items: Iterable[_T], begins: Callable[[_T, list[_T]], object]) -> list[list[_T]]:
    """Into stretches. `begins` is asked of each item, with the stretch that it would join."""
    stretches: list[list[_T]] = []
    for item in items:
        if not stretches or begins(item, stretches[-1]):
            stretches.append([])
        stretches[-1].append(item)
    return stretches


def shared_options(jobs: Sequence[Job]) -> dict[str, str]:
    options = jobs[0].options.items() if jobs else ()
    return {key: value for key, value in options if all(j.options.get(key) == value for j in jobs)}


def moving(jobs: Iterable[Job], way: str) -> list[Transfer]:
    return [job.active[way] for job in jobs if way in job.active]


def added_up(jobs: Iterable[Job], *ways: str) -> Transfer:
    """All the bytes over the longest runtime. Adding rates would count jobs that ended early."""
    parts = [job.active[way] for job in jobs for way in ways if way in job.active]
    runtimes_s = [part.runtime_s or 0 for part in parts]

    def rate(rates: list[float | None]) -> float | None:
        if len(rates) == 1 or None in rates or not all(runtimes_s):
            return rates[0] if len(rates) == 1 else None
        return sum((r or 0) * s for r, s in zip(rates, runtimes_s, strict=True)) / max(runtimes_s)

    if not parts:
        return IDLE
    speed, iops = rate([one.bytes_per_s for one in parts]), rate([one.iops for one in parts])
    return Transfer(speed, iops, max(runtimes_s) or None, worst(list(map(_plausible, parts))))


def add_up_to(jobs: Sequence[Job], totals: Mapping[str, Transfer]) -> bool:
    return all(
        math.isclose(added_up(jobs, way).bytes_per_s or 0, speed, rel_tol=ROUNDING_FRACTION)
        for way, total in totals.items()
        if (speed := total.bytes_per_s)
    )


def share_percent(jobs: Sequence[Job]) -> float | None:
    """How much of their group's bandwidth these jobs make up."""
    estimates = []
    for parts in (moving(jobs, way) for way in DIRECTIONS):
        sampled = [p for p in parts if p.share_percent and (p.runtime_s or 0) >= _MIN_SAMPLED_S]
        if sampled:  # the others are taken to have as much each
            estimates.append(sum(p.share_percent for p in sampled) * len(parts) / len(sampled))
    return max(estimates, default=None)


def _plausible(part: Transfer) -> Latency | None:
    """With some io_uring options, fio reports requests that took longer than the whole job."""
    median_s = (part.latency and part.latency.p50_s) or 0
    return None if part.runtime_s and median_s > part.runtime_s + _RAMP_SLACK_S else part.latency


def worst(latencies: Sequence[Latency | None]) -> Latency | None:
    """Percentiles cannot be averaged, and a job that lacks one may have been the worst."""
    columns = zip(*(astuple(one or Latency()) for one in latencies), strict=True)
    mean_s, *percentiles_s = [max(one) if all(one) else 0 for one in columns] or [0]
    return latency_from(mean_s, dict(zip((50, 99, 99.9), percentiles_s, strict=False)))


def latency_from(mean_s: float, table_s: Mapping[float, float]) -> Latency | None:
    """Figures that fio did not collect read as 0."""
    p50, p99, p999 = (table_s.get(percent) or None for percent in (50, 99, 99.9))
    latency = Latency(mean_s=mean_s or None, p50_s=p50, p99_s=p99, p999_s=p999)
    return None if latency == Latency() else latency


def is_one_table(table_s: Mapping[float, float], min_s: float, max_s: float, unit_s: float) -> bool:
    """A cut can join two tables of percentiles. One rises, from the least time to the most."""
    times_s = [time_s for percent, time_s in sorted(table_s.items()) if percent]  # fio 2 pads
    low_s, high_s = bucket_floor_s(min_s, unit_s), max_s * (1 + _BUCKET_FRACTION) + unit_s
    return all(one <= other for one, other in pairwise([low_s, *times_s, high_s]))


def bucket_floor_s(time_s: float, unit_s: float) -> float:
    """The least that a table can give for a request of this time."""
    return min(time_s * (1 - _BUCKET_FRACTION), _LAST_BUCKET_S) - unit_s


def seconds(option: str | None) -> float:
    """From a time as fio's options take it, such as `30`, `500ms` or `2m`; else 0."""
    match = re.fullmatch(r"(\d{1,12})(us|ms|s|m|h|d|)(?:ec|in)?", (option or "").strip().lower())
    scales = {"us": 1e-6, "ms": 1e-3, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
    return int(match[1]) * scales[match[2]] if match else 0
