"""A job as fio's JSON has it, and which of its figures can belong together.

Lines that are cut out with no mark join one job or direction to the rest of another, and the
result often still parses. But fio prints most figures in more than one way.
"""

import math
from contextlib import suppress
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from iopath_bench.storage.measure.fio_output.entries import ONE_WAY
from iopath_bench.storage.measure.fio_output.percentiles import is_one_table

_ROUNDING_FRACTION = 0.01

Amount = Annotated[float, Meta(ge=0, le=1e20)]


class Times(Struct):
    min: float | None = None
    max: float | None = None
    mean: Amount | None = None
    percentile: dict[str, Amount] = {}

    @property
    def table(self) -> dict[float, float]:
        table = {}
        for share, value in self.percentile.items():
            with suppress(ValueError):
                table[float(share)] = value
        return table


class Direction(Struct):
    io_bytes: Amount | None = None
    io_kbytes: Amount | None = None
    bw_bytes: Amount | None = None
    bw: Amount | None = None
    iops: Amount | None = None
    runtime: Amount | None = None
    total_ios: Amount | None = None
    clat_ns: Times | None = None
    clat: Times | None = None
    lat_ns: Times | None = None
    lat: Times | None = None
    bw_agg: Amount | None = None
    bw_mean: Amount | None = None

    @property
    def unit_s(self) -> float:
        return 1e-9 if self.lat_ns or self.clat_ns else 1e-6

    @property
    def total(self) -> Times:
        return self.lat_ns or self.lat or Times()

    @property
    def completion(self) -> Times:
        return self.clat_ns or self.clat or Times()

    @property
    def group_bytes_per_s(self) -> float | None:
        """`bw_agg` is `bw_mean` as a share of this, capped at 100. Before `bw_bytes`, it varied."""
        if self.bw_bytes and self.bw_mean and self.bw_agg and self.bw_agg < 100:
            return self.bw_mean * 1024 * 100 / self.bw_agg
        return None


class Job(Struct):
    groupid: int | None = None
    error: int | None = None
    jobname: str | None = None
    """Missing for a job with `stats=0`."""
    eta: Amount = 0
    elapsed: Amount = 0
    job_runtime: Amount = 0
    usr_cpu: float | None = None
    hostname: str | None = None
    options: dict[str, Any] = field(default_factory=dict, name="job options")
    read: Direction | None = None
    write: Direction | None = None
    trim: Direction | None = None
    mixed: Direction | None = None
    sync: Direction | None = None
    is_cut: bool = False
    """Not fio's: some of its lines were cut out."""


def unspliced(job: Job, mode: str) -> Job:
    """The job without what may be another's, and marked as cut if it shows any sign of that."""
    ways = {"read": job.read, "write": job.write, "trim": job.trim, "mixed": job.mixed}
    kept = {way: one and _own_figures(one) for way, one in ways.items()}
    is_a_transfer = job.sync and job.sync.clat_ns  # syncs have only a total time
    kept["sync"] = _own_times(job.sync) if job.sync and not is_a_transfer else None
    only = ONE_WAY.get(mode)
    if (job.trim or job.sync or job.job_runtime) and not job.is_cut:
        # Where the next heading is gone, what follows this one may have been under it.
        if not job.write:
            is_sure = only == "read" or not mode
            kept["read"] = _without_times(kept["read"]) if kept["read"] and is_sure else None
        if kept["write"] and not job.trim:
            kept["write"] = _without_times(kept["write"])
    mended = replace(job, **kept)
    is_cut = job.is_cut or mended != job or _has_strays(job, only) or _lacks_keys(job)
    return replace(mended, is_cut=is_cut)


def _has_strays(job: Job, only: str | None) -> bool:
    """Writes in a job that only reads, or times in a direction that it did not use."""
    shown = [one for one in (job.read, job.write, job.trim) if one]
    has_idle_times = any(one.io_bytes == 0 and one.total.max for one in shown)
    has_writes = bool(job.write and job.write.io_bytes)
    return (only == "read" and has_writes) or (has_idle_times and any(one.bw for one in shown))


def _lacks_keys(job: Job) -> bool:
    shown = [one for one in (job.read, job.write, job.trim) if one]
    is_detailed = any(one.bw_mean is not None for one in shown)
    lacks_its_end = is_detailed and (not job.trim or job.usr_cpu is None)
    return bool(job.read) != bool(job.write) or lacks_its_end or len(set(map(_shape, shown))) > 1


def _shape(one: Direction) -> tuple[bool, ...]:
    """fio prints the same keys for each direction, used or not."""
    return tuple(getattr(one, key) is None for key in one.__struct_fields__)


def _own_figures(one: Direction) -> Direction:
    """The keys are in the order of the fields, so what precedes a disagreement is its own."""
    kib = one.io_kbytes
    is_idle = one.io_bytes == 0
    if is_idle and (kib or one.bw_bytes or one.bw):
        return Direction(io_bytes=0)
    speed = one.bw_bytes if one.bw is None else one.bw * 1024
    if _differ(one.io_bytes, kib and kib * 1024, 1024) or _differ(one.bw_bytes, speed, 1024):
        return Direction()
    if one.runtime == 0 and one.io_bytes and speed is None:
        return Direction()
    if one.runtime is not None and one.io_bytes and speed is not None:
        # `io_bytes` was in KiB in fio 2. A runtime of 0 is one of under 1 ms, and has no rates.
        speeds = [one.io_bytes * unit * 1000 / max(one.runtime, 1) for unit in (1, 1024)]
        is_brief = not (one.runtime or speed) and one.total_ios != 0
        if not is_brief and all(_differ(speed, other, 1024) for other in speeds):
            return Direction()
    counted = one.total_ios * 1000 / one.runtime if one.total_ios and one.runtime else None
    if _differ(one.iops, counted, 1):
        return Direction(bw_bytes=one.bw_bytes, bw=one.bw)
    return _own_times(one)


def _own_times(one: Direction) -> Direction:
    """A request's total time includes its completion. Some versions put either's table in one."""
    total, completion = one.total, one.completion
    least = min((times.min or 0 for times in (completion, total) if times.max), default=0)
    most = max((times.max for times in (completion, total) if times.max is not None), default=None)
    are_in_order = all(is_one_table(t.table, least, most, one.unit_s) for t in (completion, total))
    return one if are_in_order else _without_times(one)


def _without_times(one: Direction) -> Direction:
    return replace(one, clat_ns=None, clat=None, lat_ns=None, lat=None)


def _differ(one: float | None, other: float | None, slack: float) -> bool:
    if one is None or other is None:
        return False
    return not math.isclose(one, other, rel_tol=_ROUNDING_FRACTION, abs_tol=slack)
