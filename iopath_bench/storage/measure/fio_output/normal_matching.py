"""Which jobs of a text report make up each group, and which totals are theirs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from iopath_bench.storage.measure.fio_output.banner import Banner
from iopath_bench.storage.measure.fio_output.entries import ONE_WAY, Transfer, added_up
from iopath_bench.storage.measure.fio_output.normal_lines import Block, Job, Totals

_ROUNDING_FRACTION = 0.01
_MIN_OVERLAP_S = 1  # headings give whole seconds


@dataclass(kw_only=True)
class Group:
    number: int | None
    jobs: list[Job]
    totals: Totals | None = None

    @property
    def position(self) -> int:
        return (self.jobs[0] if self.jobs else self.totals or Block(position=0)).position


def groups_in(report: list[Block], banner: Banner) -> list[Group]:
    jobs = [one for block in report if isinstance(block, Job) for one in _unspliced(block, banner)]
    numbers = {*banner.groups, *(one.group for one in report if one.group is not None)}
    groups = []
    for totals in reversed(_whole_totals(report, jobs, numbers)):
        own = _jobs_of(totals, jobs)
        jobs = [job for job in jobs if job not in own]
        groups.append(Group(number=totals.group, jobs=own, totals=totals))
    groups.reverse()
    taken = {group.number for group in groups}
    for number, same in groupby(jobs, key=lambda job: job.group):
        is_announced = bool(banner.job_count or banner.plans) and number not in taken
        own = list(same)
        parts = _paired(own) if number is None else _together(own, is_announced)
        groups += [Group(number=number, jobs=part) for part in parts]
    groups = _numbered_by_the_banner(sorted(groups, key=lambda group: group.position), banner)
    absent = set(banner.groups) - {group.number for group in groups}
    if sum(group.number is None for group in groups) < len(absent):
        groups += [Group(number=number, jobs=[]) for number in sorted(absent)]
    if all(group.number is not None for group in groups):
        groups.sort(key=lambda group: group.number or 0)
    return groups


def _unspliced(job: Job, banner: Banner) -> list[Job]:
    """Writes under the heading of a job that only reads are a later job's, after a cut."""
    mode = banner.options_of(job.group, job.name).get("rw", "")
    if ONE_WAY.get(mode) != "read" or "write" not in job.transfers:
        return [job]
    reads = {way: one for way, one in job.transfers.items() if way == "read"}
    writes = {"write": job.transfers["write"]}
    return [
        replace(job, transfers=reads, details={way: job.details[way] for way in reads}, issued={}),
        Job(position=job.position + 1, transfers=writes, details=job.details, issued=job.issued),
    ]


def agree(jobs: list[Transfer], total: Transfer) -> bool:
    speeds = added_up(jobs).bytes_per_s, total.bytes_per_s
    if speeds[0] is None or speeds[1] is None:
        return False
    return abs(speeds[0] - speeds[1]) <= _ROUNDING_FRACTION * speeds[1]


def _whole_totals(report: list[Block], jobs: list[Job], numbers: set[int]) -> list[Totals]:
    """Lines that have lost their `Run status` heading are put back together, where that is sure."""
    found = [block for block in report if isinstance(block, Totals)]
    if len(numbers) > 1:
        return [one for one in found if one.group is not None or not _is_shown_by(one, jobs)]
    joined: list[Totals] = []
    for totals in found:
        last = joined[-1] if joined else None
        if last and totals.group is None and _goes_on(last, totals, is_one_group=bool(numbers)):
            joined[-1] = replace(last, lines=last.lines | totals.lines)
        else:
            joined.append(totals)
    if joined and numbers:
        joined[0] = replace(joined[0], group=min(numbers))
    return joined


def _is_shown_by(totals: Totals, jobs: list[Job]) -> bool:
    return all(
        any(way in job.transfers and total.covers(job.transfers[way]) for job in jobs)
        for way, total in totals.lines.items()
    )


def _goes_on(last: Totals, totals: Totals, *, is_one_group: bool) -> bool:
    if not last.lines:
        return True
    if totals.follows_talk or "read" in totals.lines or last.lines.keys() & totals.lines.keys():
        return False
    runtimes = {total.runtimes_s for total in (*last.lines.values(), *totals.lines.values())}
    return is_one_group or (len(runtimes) == 1 and not totals.follows_blank)


def _jobs_of(totals: Totals, jobs: list[Job]) -> list[Job]:
    """The nearest that fit, until they add up: any before those are of another run."""
    own: list[Job] = []
    filled: set[str] = set()
    for job in reversed(jobs):
        shared = job.transfers.keys() & totals.lines.keys()
        if job.group is None:
            are_its_syncs = not (job.transfers or totals.follows_talk) and "write" in totals.lines
            is_ours = bool(shared) or are_its_syncs
        else:
            is_ours = job.group == totals.group
        is_surplus = bool(shared) and shared <= filled and (job.group is None or _is_apart(own[0]))
        if (
            is_ours
            and not is_surplus
            and all(totals.lines[w].covers(job.transfers[w]) for w in shared)
        ):
            own.insert(0, job)
            for way in shared:
                parts = [one.transfers[way] for one in own if way in one.transfers]
                filled |= {way} if agree(parts, totals.lines[way].transfer) else set()
    return own


def _is_apart(job: Job) -> bool:
    """fio leaves no gap between the jobs of a report, and `group_reporting` makes them one."""
    return job.follows_blank or job.follows_talk or (job.count or 1) > 1


def _paired(jobs: list[Job]) -> Iterator[list[Job]]:
    """Lines with no heading stand alone, but for the reads and writes of one mixed job."""
    paired: list[Job] = []
    for job in jobs:
        last = paired[-1] if paired else job
        read, write = last.transfers.get("read"), job.transfers.get("write")
        is_next = len(last.details) == 1 and not (last.has_ended or _is_apart(job))
        if is_next and read and write and read.runtime_s == write.runtime_s:
            transfers, details = last.transfers | job.transfers, last.details | job.details
            paired[-1] = replace(job, transfers=transfers, details=details)
        else:
            paired.append(job)
    return ([job] for job in paired)


def _together(jobs: list[Job], is_announced: bool) -> list[list[Job]]:
    """With neither banner nor totals, jobs are added up only if they surely ran at one time."""
    parts = [[jobs[0]]]
    for job in jobs[1:]:
        last = parts[-1][-1]
        runtime_s = max((one.runtime_s or 0 for one in job.transfers.values()), default=None)
        overlaps = job.printed_at_s is not None and job.printed_at_s == last.printed_at_s
        overlaps &= runtime_s is None or runtime_s >= _MIN_OVERLAP_S
        if is_announced or (overlaps and last.count == 1 and not _is_apart(job)):
            parts[-1].append(job)
        else:
            parts.append([job])
    return parts


def _numbered_by_the_banner(groups: list[Group], banner: Banner) -> list[Group]:
    """Lines with no heading get their names back if there is one for each job, or each group."""
    if not groups or any(group.number is not None for group in groups):
        return groups
    is_by_job = len(banner.groups) == 1 and len(groups) == banner.job_count
    if is_by_job and not any(group.totals for group in groups):
        jobs = [replace(job, count=1) for group in groups for job in group.jobs]
        return [Group(number=banner.groups[0], jobs=jobs)]
    if len(groups) == len(banner.groups):
        return [replace(one, number=n) for one, n in zip(groups, banner.groups, strict=True)]
    return groups
