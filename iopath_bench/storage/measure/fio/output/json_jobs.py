"""One job of fio's JSON. Fields are told apart by key, as version strings take any form.

Lines that are cut out with no mark join one job or direction to the rest of another, and the
result often still parses. But fio prints most figures in more than one way, and those must agree.
"""

import math
import re
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import astuple, replace

from iopath_bench.storage.measure.fio.output import sections
from iopath_bench.storage.measure.fio.output.messages import error_text
from iopath_bench.storage.measure.fio.output.sections import IDLE, UNKNOWN, Job, Transfer
from iopath_bench.storage.record import Latency

Amount = Annotated[float, Meta(ge=0, le=1e20)]
_WELL_OVER = 1.2


class _Times(Struct):
    min: float | None = None
    max: float | None = None
    mean: Amount | None = None
    percentile: dict[float, Amount] = {}


class _Direction(Struct):
    io_bytes: Amount | None = None
    io_kbytes: Amount | None = None
    bw_bytes: Amount | None = None
    bw: Amount | None = None
    iops: Amount | None = None
    runtime: Amount | None = None
    total_ios: Amount | None = None
    clat_ns: _Times | None = None
    clat: _Times | None = None
    lat_ns: _Times | None = None
    lat: _Times | None = None
    bw_agg: Amount | None = None
    bw_mean: Amount | None = None


class PrintedJob(Struct):
    groupid: int | None = None
    error: int | None = None
    jobname: str | None = None
    """Missing for a job with `stats=0`."""
    hostname: str | None = None
    eta: Amount = 0
    elapsed: Amount = 0
    job_runtime: Amount = 0
    usr_cpu: float | None = None
    options: dict[str, Any] = field(default_factory=dict, name="job options")
    read: _Direction | None = None
    write: _Direction | None = None
    trim: _Direction | None = None
    mixed: _Direction | None = None
    sync: _Direction | None = None
    is_cut: bool = False
    """Not fio's: a cut is marked in it."""


def read_job(printed: PrintedJob, shared_options: dict[str, Any]) -> tuple[Job, bool]:
    """The job without what may be another's, and whether it shows no sign of a cut."""
    options = {key: str(value) for key, value in (shared_options | printed.options).items()}
    mode = options["rw"] = options.get("readwrite") or options.get("rw", "")
    shown = {way: one for way in sections.DIRECTIONS if (one := getattr(printed, way))}
    read = {way: _transfer(one) for way, one in shown.items()}
    transfers = {way: one for way, (one, _) in read.items()}
    if (printed.trim or printed.sync or printed.job_runtime) and not printed.is_cut:
        # Where the next heading is gone, what follows this one may have been under it.
        for way, following in (("read", "write"), ("write", "trim")):
            if way in shown and following not in shown:
                is_its_own = way == "write" or mode in ("", "read", "randread")
                transfers[way] = replace(transfers[way], latency=None) if is_its_own else UNKNOWN
    sync_latency, is_sound = _latency(printed.sync or _Direction())
    if printed.sync and printed.sync.clat_ns:  # syncs have only a total time
        sync_latency, is_sound = None, False
    is_sound &= all(agree for _, agree in read.values()) and _has_every_key(printed)
    count = re.fullmatch(r"\d{1,6}", options.get("numjobs", ""))
    job = Job(
        name=printed.jobname or sections.UNNAMED,
        count=int(count[0]) if count else None,
        # After a cut, the zeros may be another job's.
        transfers={w: t for w, t in transfers.items() if t != UNKNOWN and (is_sound or t != IDLE)},
        sync_latency=sync_latency,
        error=error_text(printed.error or 0),
        options=options,
        missing=(sections.ERROR_CODES,) if printed.error is None else (),
    )
    # `group_reporting` folds later jobs into the first, under its options, and adds their times.
    each_s = printed.job_runtime / 1000 / (job.count or 1)
    if is_sound and not printed.hostname and each_s > _WELL_OVER * max(1, job.runtime_s):
        job = replace(job, missing=(sections.IN_TURN,)) if each_s <= printed.elapsed else job
        job = replace(job, options=options | {"rw": "rw"}) if job.has_stray_writes else job
    return job, is_sound and not job.has_stray_writes


def group_bytes_per_s(printed: PrintedJob, way: str) -> float:
    """`bw_agg` is `bw_mean` as a share of this, capped at 100. Before `bw_bytes`, it varied."""
    one: _Direction | None = getattr(printed, way)
    if one and one.bw_bytes and one.bw_mean and one.bw_agg and one.bw_agg < 100:
        return one.bw_mean * 1024 * 100 / one.bw_agg
    return 0


def _has_every_key(job: PrintedJob) -> bool:
    """fio prints the same keys for each direction, used or not, and no times for an unused one."""
    shown = [one for one in (job.read, job.write, job.trim) if one]
    shapes = {tuple(value is None for value in astuple(one)) for one in shown}
    is_detailed = any(one.bw_mean is not None for one in shown)
    has_its_end = not is_detailed or (job.trim and job.usr_cpu is not None)
    idle_times = (one.lat_ns or one.lat for one in shown if one.io_bytes == 0)
    has_strays = any(one.bw for one in shown) and any(times and times.max for times in idle_times)
    is_cut = job.is_cut or has_strays or bool(job.read) != bool(job.write)
    return bool(has_its_end) and len(shapes) < 2 and not is_cut


def _transfer(one: _Direction) -> tuple[Transfer, bool]:
    """And whether its figures agree. What precedes a disagreement is its own."""
    figures = one.io_bytes, one.io_kbytes, one.bw_bytes, one.bw, one.iops
    if one.io_bytes == 0 or not any(figures):
        return IDLE if 0 in figures else UNKNOWN, not any(figures[:4])
    speed = one.bw_bytes if one.bw is None else one.bw * 1024
    if _differ(one.io_bytes, one.io_kbytes and one.io_kbytes * 1024) or _differ(
        one.bw_bytes, speed
    ):
        return UNKNOWN, False
    bytes_per_s = one.bw_bytes or speed or None
    runtime_s = None if one.runtime is None else max(one.runtime, 1) / 1000
    if one.io_bytes and runtime_s:
        # `bw` is too coarse for slow devices. `io_bytes` was in KiB before any of these was added.
        is_in_bytes = one.io_kbytes or one.bw_bytes or one.lat_ns or one.clat_ns
        exact = [one.io_bytes * unit / runtime_s for unit in (1, 1024)]
        is_brief = one.runtime == speed == 0 and one.total_ios != 0  # under 1 ms has no rates
        if not (is_brief or (one.runtime and not all(_differ(speed, each) for each in exact))):
            return UNKNOWN, False
        bytes_per_s = exact[0] if is_in_bytes else exact[1] if one.lat else bytes_per_s
    if one.total_ios and one.runtime and _differ(one.iops, 1000 * one.total_ios / one.runtime, 1):
        return Transfer(bytes_per_s=one.bw_bytes or speed or None), False
    latency, is_sound = _latency(one)
    return Transfer(bytes_per_s, one.iops or None, runtime_s, latency, one.bw_agg or 0), is_sound


def _differ(one: float | None, other: float | None, slack: float = 1024) -> bool:
    if one is None or other is None:
        return False
    return not math.isclose(one, other, rel_tol=sections.ROUNDING_FRACTION, abs_tol=slack)


def _latency(one: _Direction) -> tuple[Latency | None, bool]:
    """A request's total time includes its completion. Some versions put either's table in one."""
    unit_s = 1e-9 if one.lat_ns or one.clat_ns else 1e-6
    total, _ = both = one.lat_ns or one.lat or _Times(), one.clat_ns or one.clat or _Times()
    min_s = unit_s * min((times.min or 0 for times in both if times.max), default=0)
    max_s = unit_s * max((times.max for times in both if times.max is not None), default=math.inf)
    tables_s = [{p: time * unit_s for p, time in times.percentile.items()} for times in both]
    if not all(sections.is_one_table(table_s, min_s, max_s, unit_s) for table_s in tables_s):
        return None, False
    return sections.latency_from((total.mean or 0) * unit_s, tables_s[0] or tables_s[1]), True
