"""The view of a `suite`: the audit's checks, the benchmarks, and then the audit's details."""

from collections.abc import Iterator

from iopath_bench.audit.report.audit import checks_view, details_view, gaps
from iopath_bench.bench.report import TALLIES, cases_view, resume_hint, tally
from iopath_bench.core.findings import worst
from iopath_bench.core.record import Record
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.view import Block, Headline

_AUDITS = {
    "pass": "passes its audit",
    "warn": "passes its audit, with warnings",
    "fail": "fails its audit",
    "unknown": "could not be audited in full",
}


def record_view(record: Record) -> Iterator[Block]:
    if record.complete and record.machine:
        text = f"{record.machine.hostname} {_audit_verdict(record)}; {tally(record)}."
        yield Headline(record.status, record.status.upper(), text)
    else:
        yield unfinished_headline(record)
    yield from resume_hint(record)
    yield from checks_view(record)
    yield from findings_view(record, already_shown=("feed.starvation", *TALLIES))
    yield from cases_view(record)
    yield from details_view(record)


def _audit_verdict(record: Record) -> str:
    of_the_node = ("node.no-gpu", "node.gpus-unknown", "gpu.unlisted")
    statuses = [check.status for check in record.checks if check.status]
    statuses += [
        one.status for one in record.findings if one.id in of_the_node and not one.advisory
    ]
    no_gpu = "has no GPU, and " if find(record, "node.no-gpu") else ""
    return f"{no_gpu}{_AUDITS[worst(statuses)]}{gaps(record)}"
