"""A fio client's text: a report from each of its servers, and then their sum."""

from dataclasses import replace

from iopath_bench.storage.measure.fio_output.banner import Banner
from iopath_bench.storage.measure.fio_output.entries import SUM_OF_CLIENTS, FioRun
from iopath_bench.storage.measure.fio_output.normal_lines import Block, Job

_TOGETHER_S = 2  # headings give whole seconds


def client_sums(blocks: list[Block]) -> list[Job]:
    sums = (one for one in blocks if isinstance(one, Job) and one.name == SUM_OF_CLIENTS)
    return [one for one in sums if one.group == 0 and any(t.iops for t in one.transfers.values())]


def with_sums(reports: list[list[Block]], sums: list[Job], banner: Banner) -> list[list[Block]]:
    """Where servers' reports may be missing, each sum takes the place of those that it covers."""
    kept: list[list[Block]] = []
    for total in sums:
        before = [report for report in reports if report[0].position < total.position]
        reports = reports[len(before) :]
        is_adjacent = not (total.follows_talk or total.follows_blank)
        for report in before:
            is_a_part = banner.server_count or (is_adjacent and report is before[-1])
            if _has_failed(report) or not (is_a_part or _is_printed_with(report, total)):
                kept.append(report)
        planned = [] if kept else banner.names_in(0)
        kept.append([replace(total, name=planned[0]) if planned else total])
    return kept + reports


def _has_failed(report: list[Block]) -> bool:
    return any(isinstance(one, Job) and one.error_code for one in report)


def _is_printed_with(report: list[Block], total: Job) -> bool:
    times_s = (one.printed_at_s for one in report if isinstance(one, Job))
    return any(one and abs(one - (total.printed_at_s or 0)) <= _TOGETHER_S for one in times_s)


def with_servers_joined(runs: list[FioRun], server_count: int) -> list[FioRun]:
    """A client prints a report for each of its servers, which ran together."""
    if server_count < 2:
        return runs
    entries = [entry for run in runs[:server_count] for entry in run.entries]
    if len(runs) < server_count and sum(bool(entry.active) for entry in entries) < server_count:
        entries = [
            replace(one, transfers={}, missing=("every server's report",)) for one in entries
        ]
    return [replace(runs[0], entries=entries), *runs[server_count:]]
