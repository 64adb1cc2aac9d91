"""fio's normal output: which blocks were printed together, and which make up each group."""

from collections.abc import Iterator
from itertools import groupby, pairwise

from msgspec.structs import replace

from iopath_bench.storage.measure.fio.output import sections
from iopath_bench.storage.measure.fio.output.banner import Banner
from iopath_bench.storage.measure.fio.output.normal_blocks import Block, blocks_in
from iopath_bench.storage.measure.fio.output.sections import Group, Job, Report, Transfer

_SURELY_WHOLE_PERCENT = 97


def reports_in(text: str, banner: Banner) -> Iterator[Report]:
    """Reports that are not the banner's own are runs that were pasted without theirs."""
    reports = _last_snapshots(_split_into_reports(blocks_in(text), banner.job_count))
    if not reports or not _is_announced(reports[0], banner):
        reports.insert(0, [])
    for at, blocks in enumerate(reports):
        first = blocks[0] if blocks else Block(position=0)
        is_its_own = at < max(1, banner.server_count) and first.name != sections.ALL_CLIENTS
        own = banner if is_its_own else Banner()
        is_whole = sum(block.count or 0 for block in blocks) == own.job_count > 0
        shown_count = sum(block.count or own.job_count for block in blocks if not block.is_totals)
        is_short = 100 * shown_count < _SURELY_WHOLE_PERCENT * own.job_count
        may_be_silent = is_short and not any(block.gap == "talk" for block in blocks[1:])
        groups = [_group(*one, own, is_whole, may_be_silent) for one in _groups(blocks, own)]
        yield Report(groups, first.position, own.version, is_whole, first.time_s, bool(first.gap))


def _split_into_reports(blocks: list[Block], job_count: int) -> list[list[Block]]:
    def begins_a_report(block: Block, report: list[Block]) -> bool:
        """A report lists its jobs, all in the same moment, and then its totals, group by group."""
        is_a_sum = sections.ALL_CLIENTS in (block.name, report[0].name)
        if is_a_sum or (report[-1].is_totals and not block.is_totals):
            return True
        if block.group is None:
            return False
        headed = [b for b in report if b.group is not None and b.is_totals == block.is_totals]
        if not headed:
            return False
        last = headed[-1]
        if block.is_totals:
            return block.group <= (last.group or 0)
        is_full = report[0] is blocks[0] and sum(one.count or 0 for one in headed) == job_count
        passed_s = abs(block.time_s - last.time_s) if block.time_s and last.time_s else 0
        is_again = block.pid is not None and block.pid in (headed[0].pid, last.pid)
        is_earlier = block.group < (last.group or 0)
        return is_full or is_again or is_earlier or passed_s > sections.CLOCK_SLACK_S

    return sections.split(blocks, begins_a_report)


def _last_snapshots(reports: list[list[Block]]) -> list[list[Block]]:
    """Under `--status-interval` one process reports again and again, and the last report counts."""

    def process(report: list[Block]) -> object:
        return next(((b.name, b.pid) for b in report if b.pid not in (None, "0")), id(report))

    def clocks(report: list[Block]) -> tuple[float, float]:
        jobs = [block for block in report if not block.is_totals]
        runtime_s = sum(one.runtime_s or 0 for job in jobs for one in job.transfers.values())
        return max((job.time_s or 0 for job in jobs), default=0), runtime_s

    kept = []
    for _, same in groupby(reports, key=process):
        series = list(same)
        # In a container, each run has the same pid, but it starts its clock anew.
        goes_on = any(
            ran_s < run_s and 0 <= now_s - then_s <= run_s - ran_s + sections.CLOCK_SLACK_S
            for (then_s, ran_s), (now_s, run_s) in pairwise(map(clocks, series))
        )
        kept += series[-1:] if goes_on else series
    return kept


def _is_announced(report: list[Block], banner: Banner) -> bool:
    """By its jobs' names, less whatever else stands before them on the line."""
    shown = {one.name.split()[-1] for one in report if one.count and one.group in banner.plans}
    return not shown or any(job.name.split()[-1] in shown for job in banner.jobs)


def _groups(report: list[Block], banner: Banner) -> list[tuple[int | None, list[Block]]]:
    """Each one's number, and its blocks: its jobs, and then any totals."""
    jobs, found = [block for block in report if not block.is_totals], []
    for totals in reversed(report[len(jobs) :]):
        own = _jobs_of(totals, jobs)
        jobs = [job for job in jobs if job not in own]
        found.append([*own, totals])
    taken, is_announced = {_number(own) for own in found}, banner.job_count or banner.plans
    found += sections.split(
        jobs, lambda job, own: not _ran_with(job, own[-1], is_announced and job.group not in taken)
    )
    found.sort(key=lambda own: own[0].position)
    numbers, planned = list(map(_number, found)), sorted(banner.plans)
    # Lines with no heading get their names back if there is one for each job, or each group.
    if set(numbers) == {None} and len(found) == len(planned):
        numbers = list(planned)
    elif (
        set(numbers) == {None} and len(planned) == 1 and len(found) == len(jobs) == banner.job_count
    ):
        numbers, found = [planned[0]], [jobs]
    absent = [number for number in planned if number not in numbers]
    groups = list(zip(numbers, found, strict=True))
    groups += [(number, []) for number in absent if numbers.count(None) < len(absent)]
    return groups if None in numbers else sorted(groups, key=lambda one: one[0] or 0)


def _number(blocks: list[Block]) -> int | None:
    return next((block.group for block in blocks if block.group is not None), None)


def _jobs_of(totals: Block, jobs: list[Block]) -> list[Block]:
    """The nearest that fit, until they add up: any before those are of another run."""
    own: list[Block] = []
    for job in reversed(jobs):
        shared = {way: totals.transfers[way] for way in job.transfers if way in totals.transfers}
        if job.group is not None and (number := _number([totals, *own])) is not None:
            is_theirs = job.group == number
        else:
            are_syncs = not (job.transfers or job.count or totals.gap == "talk")
            is_theirs = bool(shared) or (are_syncs and "write" in totals.transfers)
        # fio leaves no gap between the jobs of a report, and `group_reporting` makes them one.
        is_apart = own and shared and (job.group is None or own[0].gap or (own[0].count or 1) > 1)
        if is_apart and sections.add_up_to([Job(transfers=one.transfers) for one in own], shared):
            continue
        if is_theirs and all(totals.covers(way, job.transfers[way]) for way in shared):
            own.insert(0, job)
    return own


def _ran_with(job: Block, last: Block, is_announced: object) -> bool:
    """With neither banner nor totals, jobs are added up only if they surely ran at one time."""
    runtime_s = max((one.runtime_s or 0 for one in job.transfers.values()), default=1)
    overlaps = job.time_s is not None and job.time_s == last.time_s and runtime_s >= 1
    is_sure = is_announced or (overlaps and last.count == job.count == 1 and not job.gap)
    return job.group is not None and job.group == last.group and bool(is_sure)


def _group(
    number: int | None, blocks: list[Block], banner: Banner, is_counted: bool, may_be_silent: bool
) -> Group:
    planned = _planned(number, blocks, banner)
    jobs = [block.as_job(planned, banner.options) for block in blocks if not block.is_totals]
    group, doubts = Group(number, jobs, planned=planned), []
    if len(set(group.names)) > 1 and not banner.options:
        doubts.append(sections.IN_TURN)
    if number is None and any(block.transfers.keys() >= {*sections.WAYS} for block in blocks):
        doubts.append("whether its reads and writes are of one job")
    group = replace(group, is_whole=is_counted or _is_whole(group, banner), doubts=tuple(doubts))
    if not (blocks and (totals := blocks[-1]).is_totals):
        return group
    speeds = {way: one for way, one in totals.transfers.items() if one.bytes_per_s}
    if speeds.keys() - {"mixed"} and not (totals.group is None or totals.is_cut or planned):
        # Whole totals have a line for each direction in use.
        speeds |= {w: Transfer(bytes_per_s=0) for w in sections.WAYS if w not in totals.transfers}
    group = replace(group, totals=speeds)
    if may_be_silent and totals.gap == "blank" and _has_a_silent_job(group, totals, banner):
        return replace(group, jobs=[*jobs, Job(name=group.name, error=sections.NO_DATA)])
    return group


def _planned(number: int | None, blocks: list[Block], banner: Banner) -> list[Job]:
    """A job whose line the banner has lost must not take on the others' options."""
    planned = banner.plans.get(-1 if number is None else number, [])
    if not planned or len(banner.jobs) >= banner.job_count:
        return planned
    known = {job.name.split()[-1] for job in planned}
    lost = {one.name for one in blocks if one.count == 1 and one.name.split()[-1] not in known}
    return [*planned, *(Job(name=name, options=banner.options) for name in sorted(lost))]


def _is_whole(group: Group, banner: Banner) -> bool | None:
    """Where the run's jobs are not all there, or the banner does not count them."""
    jobs = group.jobs
    if len(jobs) == 1 and jobs[0].count != 1:  # it stands for its group, if a heading says so
        return True if jobs[0].count else None
    if not jobs or len(jobs) < len(group.planned):
        return False
    if not banner.job_count:
        return None
    if len(banner.plans) == 1:
        return len(jobs) == banner.job_count
    share = sections.share_percent(jobs) or 0
    return banner.job_count == len(banner.jobs) or share >= _SURELY_WHOLE_PERCENT


def _has_a_silent_job(group: Group, totals: Block, banner: Banner) -> bool:
    """fio prints nothing of a job that moved nothing: the others then make up the whole total."""
    if not (group.jobs or totals.transfers):
        return True
    is_plain = len(banner.plans) == 1 and not any(job.has_stray_writes for job in group.jobs)
    have_totals = all(
        job.only_way in group.totals and job.options.get("ioengine") != "cpuio"
        for job in banner.jobs
    )
    return is_plain and have_totals and sections.add_up_to(group.jobs, group.totals)
