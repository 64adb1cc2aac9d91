"""One result for each group: from its jobs if all are there, else from its totals, else none."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.storage.measure.fio.output import sections
from iopath_bench.storage.measure.fio.output.messages import job_error_in, public_name, run_error_in
from iopath_bench.storage.measure.fio.output.sections import (
    IDLE,
    UNKNOWN,
    UNNAMED,
    WAYS,
    Group,
    Job,
    Report,
    Transfer,
    add_up_to,
    added_up,
)
from iopath_bench.storage.record import Pattern, StorageResult

SYNC_OPTIONS = ("fsync", "fdatasync", "end_fsync", "fsync_on_close", "sync")
MIN_WHOLE_PERCENT = 80  # shares come from samples, so they add up only roughly
_PATTERNS: dict[str, Pattern] = {
    "read": "sequential-read",
    "randread": "random-read",
    "write": "sequential-write",
}
_MAY_END_EARLY = ("ss", "steadystate", "number_ios", "io_size", "io_limit")
_MIN_RUNTIME_FRACTION = 0.9
_PAST_THE_PAGE_CACHE = re.compile(r"spdk|rbd|rados|http|io_uring_cmd|xnvme|sg|nbd|libiscsi|dfs")


def results_of(report: Report, messages: str) -> list[StorageResult]:
    """Groups are never added to each other: most run in turn."""
    run_error = run_error_in(messages) or report.error
    may_end_early = any("exitall" in job.options for job in report.jobs)
    results = []
    for jobs in (jobs for group in report.groups for jobs in _at_one_time(settled(group))):
        job = _merged(jobs)
        shortcomings = (_shortcoming(one, may_end_early) for one in jobs)
        error = job.error or run_error or next(filter(None, shortcomings), None)
        results.append(_result(job, error))
    # A message names no job, and counts where that job's own error code may have been left out.
    has_every_code = report.is_whole or any(job.error for job in report.jobs)
    if not has_every_code and (error := job_error_in(messages)):
        are_all_suspects = all(one.complete for one in results)
        for at, one in enumerate(results):
            if are_all_suspects or not one.complete:
                results[at] = _result(Job(name=one.name), error)
    return [replace(one, fio_version=report.version) for one in results]


def settled(group: Group) -> list[Job]:
    """Jobs that add up to the group. Some of its jobs must never pass for all of them."""
    jobs = [_by_its_mode(job) for job in group.jobs]
    jobs = [replace(job, name=group.name) if job.name == UNNAMED else job for job in jobs]
    share = sections.share_percent(jobs) or 100
    if group.totals and not (group.is_whole and _are_all_read(jobs, group.totals)):
        jobs = [_by_its_mode(_from_totals(group, jobs))]
    elif jobs and group.is_whole is None and share >= MIN_WHOLE_PERCENT:
        jobs = [replace(job, missing=(*job.missing, sections.OTHER_JOBS)) for job in jobs]
    elif not (jobs and group.is_whole):
        shown = added_up(jobs, *sections.DIRECTIONS).bytes_per_s
        missing = "all of its group's jobs, or their totals"
        missing += f" (those shown moved {units.bandwidth(shown)})" if shown else ""
        return [Job(name=group.name, error=_merged(jobs).error, missing=(missing,) if jobs else ())]
    return [replace(job, missing=job.missing + group.doubts) for job in jobs]


def _by_its_mode(job: Job) -> Job:
    """A job that only reads or only writes is idle the other way, whatever follows a cut."""
    if job.has_stray_writes:
        reads = {way: one for way, one in job.transfers.items() if way == "read"}
        missing = (*job.missing, "whose writes follow the cut")
        return replace(job, transfers=reads, sync_latency=None, missing=missing)
    own = job.active.get(job.only_way or "") or job.active.get("mixed")
    if not (job.only_way and own):
        return job
    others = {way: job.transfers.get(way, IDLE) for way in WAYS}
    return replace(job, transfers=others | {job.only_way: own})


def _are_all_read(jobs: Sequence[Job], totals: Mapping[str, Transfer]) -> bool:
    used = (way for way, total in totals.items() if not total.is_idle)
    have_speeds = all(added_up(jobs, way).bytes_per_s for way in used)
    return have_speeds and all(job.knows_both_ways for job in jobs)


def _from_totals(group: Group, jobs: Sequence[Job]) -> Job:
    """Totals have no IOPS or latency. Those come from the jobs, where they add up to the total."""
    shown, add_up = _merged(jobs), add_up_to(jobs, group.totals)
    transfers = dict(group.totals)
    for way in sections.DIRECTIONS:
        own, total = added_up(jobs, way), group.totals.get(way, UNKNOWN)
        if total.bytes_per_s:
            transfers[way] = own if add_up_to(jobs, {way: total}) else total
        elif not own.is_idle:  # its total was cut off
            transfers[way] = own if add_up and all(way in job.active for job in jobs) else UNKNOWN
        elif add_up and way in shown.transfers and not group.planned:
            transfers[way] = IDLE
    return replace(
        shown,
        name=group.name,
        count=shown.count if add_up else None,
        transfers=transfers,
        sync_latency=shown.sync_latency if add_up or len(jobs) == 1 else None,
        options=sections.shared_options(group.planned or jobs),
        missing=shown.missing + (() if add_up or group.is_whole else (sections.ERROR_CODES,)),
    )


def _at_one_time(jobs: Sequence[Job]) -> list[list[Job]]:
    """Jobs chained with `wait_for` share a group, but ran in turn, so each stands alone."""
    awaited = {job.options.get("wait_for") for job in jobs}
    turns: dict[str | None, list[Job]] = {}
    for job in jobs:
        is_chained = "wait_for" in job.options or job.name in awaited
        if job.options.get("ioengine") != "cpuio":  # it only burns CPU beside the others
            turns.setdefault(job.name if is_chained else None, []).append(job)
    return list(turns.values())


def _merged(jobs: Sequence[Job]) -> Job:
    """As `group_reporting` would give them. It knows only what is known of them all."""
    if not jobs:
        return Job()
    ways = [way for way in jobs[0].transfers if all(way in job.transfers for job in jobs)]
    idle = {way: one for way, one in jobs[0].transfers.items() if one.is_idle}  # may lack IOPS
    syncing = {job.name for job in jobs if job.sync_latency}
    counts = [job.count or 0 for job in jobs]
    return Job(
        name=jobs[0].name,
        count=sum(counts) if all(counts) else None,
        transfers={way: added_up(jobs, way) for way in ways} | ({} if jobs[1:] else idle),
        sync_latency=sections.worst([job.sync_latency for job in jobs if job.name in syncing]),
        error=next((job.error for job in jobs if job.error), None),
        options=sections.shared_options(jobs),
        missing=tuple(dict.fromkeys(what for job in jobs for what in job.missing)),
    )


def _shortcoming(job: Job, may_end_early: bool) -> str | None:
    """fio reports neither of these as an error."""
    if job.knows_both_ways and not job.active:
        return sections.NO_DATA
    may_end_early |= bool(job.options.keys() & _MAY_END_EARLY)
    is_timed = job.options.get("time_based", "0") != "0" and not may_end_early
    asked_s = sections.seconds(job.options.get("runtime"))
    if is_timed and 0 < job.runtime_s < _MIN_RUNTIME_FRACTION * asked_s:
        return f"it stopped after {units.duration(job.runtime_s)} of {units.duration(asked_s)}"
    return None


def _result(job: Job, error: str | None) -> StorageResult:
    name, options = public_name(job.name) or UNNAMED, job.options
    if error:
        return StorageResult(name=name, complete=False, error=error)
    shown = {way: job.transfers.get(way, UNKNOWN) for way in WAYS}
    if "mixed" in job.transfers and set(shown.values()) == {UNKNOWN}:  # unified_rw_reporting
        shown = {"mixed": job.transfers["mixed"]}
    used = [one for one in shown.values() if one.bytes_per_s or one.iops]
    if not (used or job.sync_latency or "trim" in job.active):
        lacks = tuple(one for one in job.missing if one not in sections.DOUBTS)
        return StorageResult(name=name, complete=False, missing=lacks or ("its figures",))
    read, write, mixed = (shown.get(way, UNKNOWN) for way in (*WAYS, "mixed"))
    speeds, rates = [one.bytes_per_s or 0 for one in used], [one.iops or 0 for one in used]
    depth = re.fullmatch(r"\d{1,9}", options.get("iodepth", ""))
    engine = re.fullmatch(r"[\w-]{1,40}", options.get("ioengine", ""))  # not a path or URL
    asks_to_sync = any(options.get(key, "0") not in ("0", "none") for key in SYNC_OPTIONS)
    return StorageResult(
        name=name,
        complete=True,
        missing=(*_lacking(shown), *job.missing),
        runtime_s=job.runtime_s or None,
        read_bytes_per_s=read.bytes_per_s,
        read_iops=read.iops,
        write_bytes_per_s=write.bytes_per_s,
        write_iops=write.iops,
        mixed_bytes_per_s=mixed.bytes_per_s,
        mixed_iops=mixed.iops,
        read_latency=read.latency,
        write_latency=write.latency,
        sync_latency=job.sync_latency,
        pattern=_PATTERNS.get(options.get("rw", "")),
        request_bytes=round(sum(speeds) / sum(rates)) if used and all(speeds + rates) else None,
        depth=int(depth[0]) if depth else None,
        threads=job.count,
        engine=engine[0] if engine else None,
        direct=_is_direct(options),
        synced=asks_to_sync or job.sync_latency is not None,
    )


def _lacking(directions: Mapping[str, Transfer]) -> Iterator[str]:
    for way, one in directions.items():
        if one.bytes_per_s is None:
            yield f"any {way}s" if one.iops is None else f"the {way} speed"
        elif one.iops is None:
            yield f"the {way} IOPS" if one.bytes_per_s else f"a {way} total (so {way}s count as 0)"


def _is_direct(options: Mapping[str, str]) -> bool | None:
    if _PAST_THE_PAGE_CACHE.match(options.get("ioengine", "")):
        return True
    if "buffered" in options:
        return options["buffered"] == "0"
    return options["direct"] != "0" if "direct" in options else None
