"""fio's JSON and json+: which jobs make up each group, and which documents each run."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import Struct, convert, field
from msgspec.structs import replace

from iopath_bench.storage.measure.fio.output import json_jobs, sections
from iopath_bench.storage.measure.fio.output.json_documents import documents_in
from iopath_bench.storage.measure.fio.output.json_jobs import Amount, PrintedJob
from iopath_bench.storage.measure.fio.output.sections import ALL_CLIENTS, Group, Job, Report

_DEFAULTS = {"direct": "0", "iodepth": "1", "ioengine": "psync"}
_MIN_SHOWN_FRACTION = 0.98
_START_TOLERANCE_S = 1.5  # `elapsed` is in whole seconds
_MIN_TIME_LEFT_S, _NO_GUESS_S = 1, 2**31 - 1  # of `eta`
_ENDING_S = 0.1  # between a job's last request and the final report


class _Document(Struct):
    version: str | None = field(default=None, name="fio version")
    timestamp: Amount = 0
    timestamp_ms: Amount = 0
    options: dict[str, Any] | list[Any] = field(default_factory=dict, name="global options")
    jobs: list[PrintedJob] = []
    client_stats: list[PrintedJob] = []


class _Member(NamedTuple):
    printed: PrintedJob
    job: Job
    is_whole: bool


class _Snapshot(NamedTuple):
    """One document: a whole run, or under `--status-interval` the run so far."""

    report: Report
    time_s: float
    elapsed_s: float
    left_s: float
    """fio's guess. Huge where it has none, also in the last report of a short run."""


def reports_in(text: str) -> Iterator[Report]:
    """Of a run's snapshots, the last counts."""
    runs = sections.split(_snapshots_in(text), lambda one, run: not _continues(run[-1], one))
    for *earlier, last in runs:
        is_running = earlier and _MIN_TIME_LEFT_S < last.left_s < _NO_GUESS_S
        error = "it was still running at its last report" if is_running else None
        yield replace(last.report, error=error)


def _snapshots_in(text: str) -> Iterator[_Snapshot]:
    for position, fields, parses in documents_in(text):
        document = convert(fields, _Document, str_keys=True)
        printed = document.jobs or document.client_stats
        shared = document.options if isinstance(document.options, dict) else {}
        members = [_Member(one, *json_jobs.read_job(one, shared)) for one in printed]
        whole = _whole_groups(members) if parses else None
        groups = _cut_groups(members, document.version) if whole is None else whole
        yield _Snapshot(
            Report(groups, position, document.version, is_whole=whole is not None),
            document.timestamp_ms / 1000 or document.timestamp,
            max((job.elapsed for job in printed), default=0),
            max((job.eta for job in printed), default=0),
        )


def _continues(earlier: _Snapshot, later: _Snapshot) -> bool:
    """Snapshots of one run share a start; a run appended later begins after the first one ends."""
    before, after, passed_s = earlier.report, later.report, later.time_s - earlier.time_s
    names = [[job.name for job in one.jobs if job.name != ALL_CLIENTS] for one in (before, after)]
    shift_s = passed_s - (later.elapsed_s - earlier.elapsed_s)
    if names[0] != names[1] or passed_s <= 0 or abs(shift_s) > _START_TOLERANCE_S:
        return False
    has_ramp = any(sections.seconds(job.options.get("ramp_time")) for job in after.jobs)
    if not before.byte_count or (has_ramp and later.elapsed_s > earlier.elapsed_s):
        return True  # the end of a ramp resets the counters
    grown_s = after.runtime_s - before.runtime_s
    overlaps = after.runtime_s > passed_s or later.elapsed_s > passed_s + 1
    # Runs on two hosts overlap too, but neither goes on where the other left off.
    was_going = earlier.left_s > 0 or grown_s > _ENDING_S or passed_s < 2 * _ENDING_S
    return overlaps and was_going and grown_s >= 0 and after.byte_count >= before.byte_count


def _whole_groups(members: list[_Member]) -> list[Group] | None:
    """Of a document that parses, unless it shows a cut."""

    def key(one: _Member) -> tuple[bool, int]:
        return one.job.name == ALL_CLIENTS, one.printed.groupid or 0

    for printed, job, is_whole in members:
        shows_only_zeros = printed.groupid is not None and not job.active  # as with stats=0
        if not is_whole or (printed.jobname is None and not shows_only_zeros):
            return None
    named = sorted((one for one in members if one.printed.jobname is not None), key=key)
    groups = []
    for (_, number), same in groupby(named, key):
        if _lacks_jobs(own := list(same)):
            return None
        clones, jobs = Counter((printed.hostname, job.name) for printed, job, _ in own), []
        for printed, job, _ in own:
            if job.options["rw"] and not printed.hostname:  # so all but the defaults are here
                job = replace(job, options={**_DEFAULTS, **job.options}, count=job.count or 1)
            jobs.append(replace(job, count=1) if clones[printed.hostname, job.name] > 1 else job)
        groups.append(Group(number, jobs, is_whole=True))
    return groups


def _cut_groups(members: list[_Member], version: str | None) -> list[Group]:
    def begins_a_group(one: _Member, group: list[_Member]) -> bool:
        """Jobs are added up only where they are sure to be of one group, in one run."""
        (printed, job, _), last = one, group[-1]
        clones = sum((p.hostname, j.name) == (printed.hostname, job.name) for p, j, _ in group)
        has_room = clones < (1 if "group_reporting" in job.options else job.count or 1)
        is_of_it = printed.groupid == last.printed.groupid is not None and (clones or version)
        return ALL_CLIENTS in (job.name, last.job.name) or not (is_of_it and has_room)

    groups = []
    for own in sections.split(members, begins_a_group):
        # Zeros show a failure only if no other direction can be missing.
        jobs = [
            job if job.active or "trim" in job.transfers else replace(job, transfers={})
            for printed, job, _ in own
            if printed.jobname or job.active or job.sync_latency or job.error
        ]
        number, clones = own[0].printed.groupid, Counter(job.name for job in jobs)
        if jobs and "group_reporting" in jobs[0].options:
            groups.append(Group(number, jobs, is_whole=True))
        elif _lacks_jobs(own) or any(clones[job.name] < (job.count or 1) for job in jobs):
            groups.append(Group(number, jobs, is_whole=False))
        elif jobs:
            groups.append(Group(number, [replace(job, count=1) for job in jobs]))
    return groups or ([Group(None, [])] if version else [])


def _lacks_jobs(members: list[_Member]) -> bool:
    """Whether a group surely had more jobs: by its exact speed, or else by `numjobs`."""
    jobs, speeds = [one.job for one in members], []
    for way in sections.WAYS:
        whole = [
            json_jobs.group_bytes_per_s(printed, way)
            for printed, job, _ in members
            if way in job.active and job.name != ALL_CLIENTS
            if not printed.hostname  # each server has a group of its own
        ]
        if any(whole):
            speeds.append((sections.added_up(jobs, way).bytes_per_s, max(whole)))
    if speeds:
        return any(shown and shown + 1024 < _MIN_SHOWN_FRACTION * full for shown, full in speeds)
    # One job may stand for all its clones, as fio does not always print `group_reporting`.
    clones = Counter(job.name for job in jobs if "group_reporting" not in job.options)
    return any(1 < clones[job.name] < (job.count or 1) for job in jobs)
