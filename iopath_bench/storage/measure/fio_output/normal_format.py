"""fio's text for people: which of its jobs and totals were printed together, as one report."""

from dataclasses import replace
from itertools import groupby, pairwise

from iopath_bench.storage.measure.fio_output.banner import Banner, read_banner
from iopath_bench.storage.measure.fio_output.entries import SUM_OF_CLIENTS, FioRun
from iopath_bench.storage.measure.fio_output.normal_clients import (
    client_sums,
    with_servers_joined,
    with_sums,
)
from iopath_bench.storage.measure.fio_output.normal_groups import entries_of
from iopath_bench.storage.measure.fio_output.normal_lines import Block, Job, Totals, blocks_in

_CLOCK_SLACK_S = 2  # headings give whole seconds


def runs_in(text: str) -> list[FioRun]:
    """The text has one banner at most. Reports that are not its own are runs pasted without one."""
    blocks = blocks_in(text)
    banner = read_banner(text[: blocks[0].position] if blocks else text)
    reports = _without_snapshots(_reports(blocks, banner))
    if (sums := client_sums(blocks)) and not 0 < banner.server_count <= len(reports):
        reports, banner = with_sums(reports, sums, banner), replace(banner, server_count=0)
    if not reports or not _is_announced(reports[0], banner):
        reports.insert(0, [])
    runs = []
    for at, report in enumerate(reports):
        own = banner if at < max(1, banner.server_count) else Banner()
        entries = entries_of(report, own)
        is_whole = sum(entry.job_count or 0 for entry in entries) == own.job_count > 0
        position = report[0].position if report else 0
        runs.append(
            FioRun(entries=entries, version=own.version, is_whole=is_whole, position=position)
        )
    return with_servers_joined(runs, banner.server_count)


def _reports(blocks: list[Block], banner: Banner) -> list[list[Block]]:
    reports: list[list[Block]] = []
    room = 0  # for more jobs, by the banner's count
    for block in blocks:
        if isinstance(block, Job) and block.name == SUM_OF_CLIENTS:
            continue
        if not reports or _begins_a_report(block, reports[-1], room):
            reports.append([])
            room = banner.job_count if len(reports) == 1 and banner.job_count else -1
        reports[-1].append(block)
        room -= (block.count or 0) if isinstance(block, Job) else 0
    return reports


def _begins_a_report(block: Block, report: list[Block], room: int) -> bool:
    """A report lists its jobs, all in the same moment, and then its totals, group by group."""
    last = report[-1]
    if isinstance(block, Totals):
        earlier = (one.group for one in reversed(report) if isinstance(one, Totals))
        previous = next((group for group in earlier if group is not None), -1)
        return block.group is not None and block.group <= previous
    assert isinstance(block, Job)
    if isinstance(last, Totals):
        return True
    headed = (one for one in reversed(report) if isinstance(one, Job) and one.group is not None)
    before, first = next(headed, None), _first_job(report)
    if block.group is None or before is None or first is None:
        return False
    times_s = before.printed_at_s, block.printed_at_s
    is_later = times_s[0] and times_s[1] and abs(times_s[1] - times_s[0]) > _CLOCK_SLACK_S
    is_again = block.pid is not None and block.pid in (first.pid, before.pid)
    return bool(room == 0 or is_later or is_again or block.group < (before.group or 0))


def _first_job(report: list[Block]) -> Job | None:
    return next((one for one in report if isinstance(one, Job) and one.group is not None), None)


def _without_snapshots(reports: list[list[Block]]) -> list[list[Block]]:
    """Under `--status-interval` one process reports again and again, and the last report counts."""

    def process(report: list[Block]) -> object:
        job = _first_job(report)
        return (job.name, job.pid) if job and job.pid else id(report)

    kept = []
    for _, same in groupby(reports, key=process):
        series = list(same)
        kept += series[-1:] if any(_continues(*pair) for pair in pairwise(series)) else series
    return kept


def _continues(earlier: list[Block], later: list[Block]) -> bool:
    """In a container, each run has the same pid, but it starts its clock anew."""
    (began_s, earlier_s), (ended_s, later_s) = map(_clocks, (earlier, later))
    return later_s > earlier_s and 0 <= ended_s - began_s <= later_s - earlier_s + _CLOCK_SLACK_S


def _clocks(report: list[Block]) -> tuple[float, float]:
    jobs = [block for block in report if isinstance(block, Job)]
    runtime_s = sum(one.runtime_s or 0 for job in jobs for one in job.transfers.values())
    return max(job.printed_at_s or 0 for job in jobs), runtime_s


def _is_announced(report: list[Block], banner: Banner) -> bool:
    """By its jobs' names, less whatever else stands before them on the line."""
    headed = (one for one in report if isinstance(one, Job) and one.group in banner.groups)
    shown = {job.name.split()[-1] for job in headed}
    return not shown or any(name.split()[-1] in shown for _, name in banner.plans)
