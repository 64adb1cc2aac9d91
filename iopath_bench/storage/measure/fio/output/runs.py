"""From one host's text to its results, with each run counted once.

A run can be printed in several formats at once, and by a client for each of its servers.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from iopath_bench.storage.measure.fio.output import (
    json_format,
    normal_format,
    sections,
    terse_format,
)
from iopath_bench.storage.measure.fio.output.banner import split_at_banners
from iopath_bench.storage.measure.fio.output.groups import results_of, settled
from iopath_bench.storage.measure.fio.output.messages import job_error_in, run_error_in
from iopath_bench.storage.measure.fio.output.sections import Group, Job, Report
from iopath_bench.storage.record import StorageResult

_SUM_ROUNDING_FRACTION = 0.02


def results_in(host_text: str) -> Iterator[StorageResult]:
    for banner, text in split_at_banners(host_text):
        by_format = (  # the one that tells the most comes first
            json_format.reports_in(text),
            normal_format.reports_in(text, banner),
            terse_format.reports_in(text),
        )
        reports = _without_repeats(
            [list(_with_servers_joined(one, banner.server_count)) for one in by_format]
        )
        if not reports and (run_error_in(text) or job_error_in(text)):
            reports = [Report(groups=[Group(number=None, jobs=[])])]
        # A message stands before the figures that it concerns; in a merged log, also after them.
        spans = pairwise([0, *(report.position for report in reports[:-1]), len(text)])
        for report, (begin, end) in zip(reports, spans, strict=False):
            yield from results_of(report, text[begin:end])


def _with_servers_joined(reports: Iterable[Report], server_count: int) -> Iterator[Report]:
    """A client prints a report for each of its servers, which ran together, and then their sum."""
    pending: list[Report] = []
    for report in reports:
        sums = [group for group in report.groups if group.name == sections.ALL_CLIENTS]
        pending.append(replace(report, groups=[one for one in report.groups if one not in sums]))
        if sums:
            first = len(pending) - 1
            while first and (server_count or _are_of_one_run(pending[first - 1], pending[first])):
                first -= 1
            yield from pending[:first]
            yield _or_their_sum(_joined(pending[first:]), sums[-1])
            pending, server_count = [], 0
    if server_count > 1 and pending:
        joined = _joined(pending[:server_count])
        are_all_there = max(len(pending), sum(bool(j.active) for j in joined.jobs)) >= server_count
        pending[:server_count] = [joined if are_all_there else _lacking_servers(joined)]
    yield from pending


def _are_of_one_run(earlier: Report, later: Report) -> bool:
    if earlier.time_s and later.time_s:
        return abs(later.time_s - earlier.time_s) <= sections.CLOCK_SLACK_S
    return not (later.follows_gap and (earlier.jobs or any(one.totals for one in earlier.groups)))


def _joined(reports: Sequence[Report]) -> Report:
    jobs: dict[int, list[Job]] = defaultdict(list)
    for report in reports:
        for place, group in enumerate(report.groups):
            jobs[place if group.number is None else group.number] += settled(group)
    groups = [Group(number=number, jobs=own, is_whole=True) for number, own in jobs.items()]
    return replace(reports[0], groups=groups)


def _or_their_sum(servers: Report, total: Group) -> Report:
    """The sum takes in all groups, as if they had run together, and has the last one's number.

    So it shows whether a server's report is gone, but can stand in for it only if that is 0.
    """
    job, jobs = total.jobs[0], servers.jobs
    shown = {way: sections.added_up(sections.moving(jobs, way)) for way in job.active}
    is_short = any(
        (shown[way].bytes_per_s or 0) < (1 - _SUM_ROUNDING_FRACTION) * (one.bytes_per_s or 0)
        for way, one in job.active.items()
    )
    if total.number:
        return _lacking_servers(servers) if is_short and not servers.is_whole else servers
    if not job.active or (not is_short and all(one.iops for one in shown.values())):
        return servers
    failed = [group for group in servers.groups if any(one.error for one in group.jobs)]
    if jobs and not failed:
        job = replace(job, name=jobs[0].name, options={**jobs[0].options, **job.options})
    return replace(servers, groups=[*failed, replace(total, jobs=[job], is_whole=True)])


def _lacking_servers(report: Report) -> Report:
    def blank(job: Job) -> Job:
        return Job(name=job.name, error=job.error, missing=("every server's report",))

    groups = [replace(one, jobs=list(map(blank, one.jobs))) for one in report.groups]
    return replace(report, groups=groups)


def _without_repeats(by_format: list[list[Report]]) -> list[Report]:
    """Of a group that several formats show, the one that shows it best. In the text's order."""
    groups = [[group for report in one for group in report.groups] for one in by_format]
    ranked = [(_damage(group), form, group) for form, own in enumerate(groups) for group in own]
    kept: list[list[Group]] = [[] for _ in by_format]
    for _, form, group in sorted(ranked, key=lambda one: one[:2]):
        others = (other for own in kept if own is not kept[form] for other in own)
        if not any(_repeats(group, other) for other in others):
            kept[form].append(group)
    wanted = {id(group) for own in kept for group in own}
    reports = (
        replace(report, groups=[group for group in report.groups if id(group) in wanted])
        for one in by_format
        for report in one
    )
    return sorted((one for one in reports if one.groups), key=lambda one: one.position)


def _damage(group: Group) -> tuple[bool, int, int]:
    """An error is all there is to know of a group, and only some formats show `wait_for`."""
    jobs = settled(group)
    is_decisive = any(job.error or "wait_for" in job.options for job in jobs)
    shown = [job for job in jobs if job.active or job.sync_latency]
    return not is_decisive, -len(shown), sum(not job.knows_both_ways for job in shown)


def _repeats(group: Group, other: Group) -> bool:
    """A total has no IOPS, and only its runtime ties it to a job."""
    names = [
        {job.name for job in (*g.planned, *g.jobs)} - {sections.UNNAMED} for g in (group, other)
    ]
    if all(names) and names[0].isdisjoint(names[1]):
        return False
    own, theirs = (
        [
            (way, one)
            for job in (*g.jobs, Job(transfers=g.totals))
            for way, one in job.active.items()
        ]
        for g in (group, other)
    )
    return not (own and theirs) or any(
        way == their_way
        and (a.runtime_s == b.runtime_s or None in (a.runtime_s, b.runtime_s))
        and (None in (a.iops, b.iops) or _are_close(a.bytes_per_s, b.bytes_per_s))
        for way, a in own
        for their_way, b in theirs
    )


def _are_close(speed: float | None, other: float | None) -> bool:
    return math.isclose(speed or 0, other or 0, rel_tol=sections.ROUNDING_FRACTION, abs_tol=1024)
