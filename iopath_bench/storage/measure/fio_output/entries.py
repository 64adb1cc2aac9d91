"""What the three formats have in common."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from msgspec.structs import astuple

from iopath_bench.core import units
from iopath_bench.storage.record import Latency

# The entry that a client adds to its servers' own. It takes in all groups, as if they had run
# together, and has the last one's number: so it is true only where that is 0.
SUM_OF_CLIENTS = "All clients"
UNNAMED = "unnamed job"
ERROR_CODES = "whether a job ended with an error"
OTHER_JOBS = "whether more jobs ran with it"
IN_TURN = "whether its jobs, which are added up here, ran together or in turn (wait_for)"
ONE_WAY = {"read": "read", "randread": "read", "write": "write", "randwrite": "write"}
CUT_MARK = re.compile(r"\.\.\.|…|(?i:\b(?:snip|truncated|omitted)\w*)")
_SLACK_S = 5  # a request can begin during the ramp
_MIN_SAMPLED_S = 1
_MIN_EXACT_FRACTION = 0.98
_MIN_WHOLE_PERCENT = 80  # shares come from samples, so they add up only roughly


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """One direction of one entry. `None` is a figure that the output lacks."""

    bytes_per_s: float | None = None
    iops: float | None = None
    runtime_s: float | None = None
    latency: Latency | None = None
    share_percent: float = 0
    """Of its group's bandwidth; 0 if not shown, or too short to have been sampled."""
    group_bytes_per_s: float | None = None
    """Of its whole group, where its share gives that exactly."""

    @property
    def is_idle(self) -> bool:
        return self.bytes_per_s == 0 and not self.iops


IDLE = Transfer(bytes_per_s=0, iops=0)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One job, or under `group_reporting` a whole group."""

    name: str
    group: int
    transfers: Mapping[str, Transfer] = field(default_factory=dict)
    """By direction: read, write, trim or mixed. One that is absent is unknown, and not idle."""
    sync_latency: Latency | None = None
    error: str | None = None
    options: Mapping[str, str] = field(default_factory=dict)
    job_count: int | None = None
    missing: tuple[str, ...] = ()

    @property
    def active(self) -> dict[str, Transfer]:
        return {way: one for way, one in self.transfers.items() if not one.is_idle}

    @property
    def runtime_s(self) -> float:
        return max((one.runtime_s or 0 for one in self.active.values()), default=0)

    @property
    def byte_count(self) -> int:
        moved = ((one.bytes_per_s or 0) * (one.runtime_s or 0) for one in self.active.values())
        return round(sum(moved))


@dataclass(frozen=True, kw_only=True)
class FioRun:
    entries: list[Entry]
    version: str | None = None
    trouble: str | None = None
    """What spoils every group of the run."""
    is_whole: bool = False
    """Every job is there, with its error code."""
    position: int = 0
    """Where in the text it was found."""


def added_up(transfers: Iterable[Transfer]) -> Transfer:
    """All the bytes over the longest runtime. Adding rates would count jobs that ended early."""
    parts = [part for part in transfers if not part.is_idle]
    runtime_s = max((part.runtime_s or 0 for part in parts), default=0)

    def rate(rates: list[float | None]) -> float | None:
        if len(parts) == 1:
            return rates[0]
        if None in rates or not all(part.runtime_s for part in parts):
            return None
        amounts = ((one or 0) * (p.runtime_s or 0) for one, p in zip(rates, parts, strict=True))
        return sum(amounts) / runtime_s

    if not parts:
        return IDLE
    return Transfer(
        bytes_per_s=rate([part.bytes_per_s for part in parts]),
        iops=rate([part.iops for part in parts]),
        runtime_s=runtime_s or None,
        latency=worst([_sound_latency(part) for part in parts]),
    )


def _sound_latency(part: Transfer) -> Latency | None:
    """With some io_uring options, fio reports requests that took longer than the whole job."""
    median_s = (part.latency and part.latency.p50_s) or 0
    return None if part.runtime_s and median_s > part.runtime_s + _SLACK_S else part.latency


def worst(latencies: Sequence[Latency | None]) -> Latency | None:
    """Percentiles cannot be averaged, and a job that lacks one may have been the worst."""
    columns = zip(*(astuple(one or Latency()) for one in latencies), strict=True)
    figures = [max(column) if all(column) else None for column in columns]
    if not any(figures):
        return None
    mean, p50, p99, p999 = figures
    return Latency(mean_s=mean, p50_s=p50, p99_s=p99, p999_s=p999)


def share_of_group_percent(entries: list[Entry]) -> float | None:
    """How much of their group's bandwidth these jobs make up, by fio's own samples."""
    estimates = []
    for way in {way for entry in entries for way in entry.active}:
        parts = [entry.active[way] for entry in entries if way in entry.active]
        sampled = [p for p in parts if p.share_percent and (p.runtime_s or 0) >= _MIN_SAMPLED_S]
        if sampled:  # the others are taken to have as much each
            estimates.append(sum(p.share_percent for p in sampled) * len(parts) / len(sampled))
    return max(estimates, default=None)


def are_part_of_a_group(entries: list[Entry]) -> bool:
    return (share_of_group_percent(entries) or 100) < _MIN_WHOLE_PERCENT


def lacks_jobs(entries: list[Entry]) -> bool:
    """Whether a group surely had more jobs: by its exact speed, or else by `numjobs`."""
    ways = [[one.active[way] for one in entries if way in one.active] for way in ("read", "write")]
    speeds = [
        (added_up(parts).bytes_per_s, max(part.group_bytes_per_s or 0 for part in parts))
        for parts in ways
        if any(part.group_bytes_per_s for part in parts)
    ]
    if speeds:
        return any(shown and shown + 1024 < _MIN_EXACT_FRACTION * whole for shown, whole in speeds)
    # One entry may stand for all its clones, as fio does not always print `group_reporting`.
    clones = Counter(one.name for one in entries if "group_reporting" not in one.options)
    return any(1 < clones[one.name] < (one.job_count or 1) for one in entries)


def without_figures(entries: list[Entry]) -> Entry:
    """For some of a group's jobs, whose sum would pass for the group's rate."""
    shown = added_up(one for entry in entries for one in entry.active.values()).bytes_per_s
    what = "all of its group's jobs, or their totals"
    if shown:
        what += f" (those shown moved {units.bandwidth(shown)})"
    error = next((entry.error for entry in entries if entry.error), None)
    return replace(entries[0], transfers={}, sync_latency=None, error=error, missing=(what,))


def latency_from(mean_s: float, percentiles_s: Mapping[float, float]) -> Latency | None:
    """Figures that fio did not collect read as 0."""
    p50, p99, p999 = (percentiles_s.get(share) or None for share in (50, 99, 99.9))
    latency = Latency(mean_s=mean_s or None, p50_s=p50, p99_s=p99, p999_s=p999)
    return None if latency == Latency() else latency


def seconds(option: str | None) -> float | None:
    """From a time as fio's options take it, such as `30`, `500ms` or `2m`."""
    match = re.fullmatch(r"(\d{1,12})(us|ms|s|m|h|d|)(?:ec|in)?", (option or "").strip().lower())
    scales = {"us": 1e-6, "ms": 1e-3, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86_400}
    return int(match[1]) * scales[match[2]] if match else None
