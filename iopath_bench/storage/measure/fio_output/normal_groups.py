"""Each group's figures in a text report: from its jobs if all are there, else from its totals."""

from dataclasses import replace

from iopath_bench.storage.measure.fio_output.banner import Banner
from iopath_bench.storage.measure.fio_output.entries import (
    ERROR_CODES,
    IDLE,
    IN_TURN,
    ONE_WAY,
    OTHER_JOBS,
    UNNAMED,
    Entry,
    Transfer,
    added_up,
    are_part_of_a_group,
    share_of_group_percent,
    without_figures,
    worst,
)
from iopath_bench.storage.measure.fio_output.messages import error_text
from iopath_bench.storage.measure.fio_output.normal_figures import latency_in, with_details
from iopath_bench.storage.measure.fio_output.normal_lines import Block, Job, Totals
from iopath_bench.storage.measure.fio_output.normal_matching import Group, agree, groups_in

_WAYS = ("read", "write")
_SURELY_WHOLE_PERCENT = 97


def entries_of(report: list[Block], banner: Banner) -> list[Entry]:
    groups = groups_in(report, banner)
    shown_count = sum(job.count or 0 for group in groups for job in group.jobs)
    is_counted = shown_count == banner.job_count > 0
    is_uncut = not any(block.follows_talk for block in report[1:])
    return [
        replace(entry, group=at, missing=(*entry.missing, *_doubts(group, entry)))
        for at, group in enumerate(groups)
        for entry in _entries(group, banner, is_counted=is_counted, is_uncut=is_uncut)
    ]


def _doubts(group: Group, entry: Entry) -> tuple[str, ...]:
    is_a_guess = group.number is None and entry.active.keys() >= set(_WAYS)
    return ("whether its reads and writes are of one job",) if is_a_guess else ()


def _entries(group: Group, banner: Banner, *, is_counted: bool, is_uncut: bool) -> list[Entry]:
    planned, totals = banner.names_in(group.number), group.totals
    entries = [_entry(job, group, banner) for job in group.jobs]
    if len({*planned, *(job.name for job in group.jobs if job.count)}) > 1 and not banner.options:
        entries = [replace(entry, missing=(*entry.missing, IN_TURN)) for entry in entries]
    is_all_there = is_counted or _has_all_jobs(group, entries, banner)
    has_lines = all(set(_WAYS) <= e.transfers.keys() or "mixed" in e.transfers for e in entries)
    if totals and totals.lines:
        if is_counted and has_lines and _add_up_to(totals, entries, roughly=True):
            return entries
        entry = _from_totals(group, totals, entries, banner)
        has_silent_jobs = is_uncut and _has_silent_jobs(group, totals, entries, banner)
        return [
            replace(entry, error=entry.error or "a job moved no data") if has_silent_jobs else entry
        ]
    if not entries:
        is_empty = totals and totals.follows_blank and is_uncut
        transfers = dict.fromkeys(_WAYS, IDLE) if is_empty and banner.job_count else {}
        return [Entry(name=_name(group, banner), group=0, transfers=transfers)]
    if not is_all_there:
        return [without_figures(entries)]
    is_sure = is_counted or banner.job_count or (group.jobs[0].count or 0) > 1
    return entries if is_sure else [replace(e, missing=(*e.missing, OTHER_JOBS)) for e in entries]


def _name(group: Group, banner: Banner) -> str:
    names = [*banner.names_in(group.number), *(job.name for job in group.jobs if job.count)]
    return names[0] if names else UNNAMED if group.number is None else f"group {group.number}"


def _entry(job: Job, group: Group, banner: Banner) -> Entry:
    name = _name(group, banner) if job.name == UNNAMED else job.name
    options = banner.options_of(group.number, name)
    if job.name == UNNAMED and len(banner.names_in(group.number)) > 1:
        options = banner.options
    transfers = {
        way: with_details(one, job.details[way], job.issued.get(way))
        for way, one in job.transfers.items()
        if one != Transfer()
    }
    last = next(reversed(job.details), "")
    lacks_writes = last == "read" and job.issued.get("write")
    if last in transfers and (lacks_writes or job.has_synced):
        # The next section's first line was cut out, so these times may be that section's.
        transfers[last] = replace(transfers[last], latency=None)
    unused = {way: IDLE for way in _WAYS if _is_unused(way, job, options.get("rw", ""))}
    is_unified = job.transfers.keys() == {"mixed"}
    return Entry(
        name=name,
        group=0,
        transfers=transfers if is_unified else unused | transfers,
        sync_latency=latency_in(job.details.get("sync", [])),
        error=error_text(job.error_code or 0),
        options=options,
        job_count=job.count,
        missing=(ERROR_CODES,) if job.error_code is None else (),
    )


def _is_unused(way: str, job: Job, mode: str) -> bool:
    """A line that is absent may have been left out, so something else must show it."""
    if way in job.transfers:
        return False
    if mode in ("rw", "randrw"):
        return job.issued.get(way) == 0 and job.group is not None
    if job.issued:
        return job.issued[way] == 0 and bool(job.transfers or not any(job.issued.values()))
    if mode:
        return (
            bool(job.transfers)
            and ONE_WAY.get(mode) != way
            and not (way == "write" and way in mode)
        )
    return False


def _has_all_jobs(group: Group, entries: list[Entry], banner: Banner) -> bool:
    """Without totals, and without the count of the whole run to go by."""
    jobs, planned = group.jobs, banner.names_in(group.number)
    if len(jobs) == 1 and jobs[0].count != 1:
        return True  # it stands for its whole group, or has no heading to say otherwise
    if not banner.job_count:
        return len(jobs) >= len(planned) and not are_part_of_a_group(entries)
    if len(banner.groups) == 1 or len(jobs) < len(planned):
        return False
    is_one_each = banner.job_count == len(banner.plans)
    return is_one_each or (share_of_group_percent(entries) or 0) >= _SURELY_WHOLE_PERCENT


def _parts(entries: list[Entry], way: str) -> list[Transfer]:
    return [entry.active[way] for entry in entries if way in entry.active]


def _add_up_to(totals: Totals, entries: list[Entry], *, roughly: bool = False) -> bool:
    def adds_up(parts: list[Transfer], total: Transfer) -> bool:
        return bool(added_up(parts).bytes_per_s) if roughly else agree(parts, total)

    return all(adds_up(_parts(entries, way), one.transfer) for way, one in totals.lines.items())


def _has_silent_jobs(group: Group, totals: Totals, entries: list[Entry], banner: Banner) -> bool:
    """fio prints nothing of a job that moved nothing: the others then make up the whole total."""
    plans = banner.plans.values()
    if len(banner.groups) != 1 or any(plan.get("ioengine") == "cpuio" for plan in plans):
        return False
    shown_count = sum(job.count or banner.job_count for job in group.jobs)
    has_every_total = all(ONE_WAY.get(plan["rw"]) in totals.lines for plan in plans)
    is_short = 0 < 100 * shown_count < _SURELY_WHOLE_PERCENT * banner.job_count
    return is_short and has_every_total and _add_up_to(totals, entries)


def _from_totals(group: Group, totals: Totals, entries: list[Entry], banner: Banner) -> Entry:
    """Totals have no IOPS or latency. Those come from the jobs, where they add up to the total."""
    planned = [banner.options_of(group.number, name) for name in banner.names_in(group.number)]
    modes = {options["rw"] for options in planned}
    is_whole = _add_up_to(totals, entries)
    transfers = {}
    for way, total in totals.lines.items():
        parts = _parts(entries, way)
        is_a_later_groups = way == "write" and {ONE_WAY.get(mode) for mode in modes} == {"read"}
        if total.transfer.bytes_per_s is not None and not is_a_later_groups:
            transfers[way] = added_up(parts) if agree(parts, total.transfer) else total.transfer
    for way in set(_WAYS) - totals.lines.keys() if totals.lines.keys() != {"mixed"} else ():
        if parts := _parts(entries, way):
            if is_whole and all(way in entry.active for entry in entries):
                transfers[way] = added_up(parts)
        elif (modes and all(ONE_WAY.get(mode, way) != way for mode in modes)) or (
            not modes and is_whole and all(way in entry.transfers for entry in entries)
        ):
            transfers[way] = IDLE
        elif not modes and totals.group is not None and not totals.is_cut:
            transfers[way] = Transfer(bytes_per_s=0)  # the totals have a line for each one in use
    writers = [entry for entry in entries if "write" in entry.active] or entries
    has_all_syncs = is_whole or len(entries) == 1
    counts = [entry.job_count or 0 for entry in entries]
    missing = [what for entry in entries for what in entry.missing]
    is_vouched_for = entries and (is_whole or max(counts) > 1 or sum(counts) == banner.job_count)
    return Entry(
        name=_name(group, banner),
        group=0,
        transfers=transfers,
        sync_latency=worst([entry.sync_latency for entry in writers]) if has_all_syncs else None,
        error=next((entry.error for entry in entries if entry.error), None),
        options=planned[0] if len(modes) == 1 else banner.options,
        job_count=sum(counts) if is_whole and all(counts) else None,
        missing=tuple(missing if is_vouched_for else [*missing, ERROR_CODES]),
    )
