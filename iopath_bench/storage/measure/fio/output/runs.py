"""From one host's text to its results, with each run counted once.

A run can be printed in several formats at once, and by a client for each of its servers.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product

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
from iopath_bench.storage.measure.fio.output.sections import Group, Job, Report, Transfer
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
        are_all_there = max([len(pending), *(len(g.jobs) for g in joined.groups)]) >= server_count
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
    shown = {way: sections.added_up(jobs, way) for way in job.active}
    is_short = any(
        (shown[way].bytes_per_s or 0) < (1 - _SUM_ROUNDING_FRACTION) * (one.bytes_per_s or 0)
        for way, one in job.active.items()
    )
    if total.number:
        return _lacking_servers(servers) if is_short and not servers.is_whole else servers
    may_be_of_several = total.number is None and len({one.name for one in jobs}) > 1
    are_all_there = not is_short and all(one.iops for one in shown.values())
    if are_all_there or may_be_of_several:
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
    if group.names and other.names and set(group.names).isdisjoint(other.names):
        return False
    own, theirs = _figures(group), _figures(other)
    pairs = ((a, b) for (way, a), (their_way, b) in product(own, theirs) if way == their_way)
    return not (own and theirs) or any(_is_the_same(*pair) for pair in pairs)


def _figures(group: Group) -> set[tuple[str, Transfer]]:
    return {
        item for job in (*group.jobs, Job(transfers=group.totals)) for item in job.active.items()
    }


def _is_the_same(one: Transfer, other: Transfer) -> bool:
    """A total has no IOPS, and only its runtime ties it to a job."""
    speeds = one.bytes_per_s or 0, other.bytes_per_s or 0
    is_as_fast = math.isclose(*speeds, rel_tol=sections.ROUNDING_FRACTION, abs_tol=1024)
    is_as_long = one.runtime_s == other.runtime_s or None in (one.runtime_s, other.runtime_s)
    return is_as_long and (is_as_fast or None in (one.iops, other.iops))
