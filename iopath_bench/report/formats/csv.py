"""One row for each fact, in the same columns for every command, so that files can be joined."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from iopath_bench.compare.figures import figures_of
from iopath_bench.compare.record import Comparison, Fleet
from iopath_bench.core.record import Record
from iopath_bench.report.text import printable
from iopath_bench.traits import traits_of

# Many spreadsheets split at ";", quoted or not, so a cell can begin there too.
_BEFORE_A_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@＝＋－＠])')


class _Row(NamedTuple):
    kind: str
    name: str
    subject: str = ""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    status: str = ""
    text: str = ""
    fix: str = ""


def render(record: Record) -> bytes:
    host = record.machine.hostname if record.machine else record.source or ""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["host", "command", "started_at", *_Row._fields])
    for row in _rows(record):
        cells = (host, record.command, record.started_at, *row)
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue().encode()


def as_text(cell: str) -> str:
    return _BEFORE_A_FORMULA.sub("'", printable(cell))


def _rows(record: Record) -> Iterator[_Row]:
    yield _Row("verdict", "status", status=record.status)
    for check in record.checks:
        yield _Row("check", check.name, status=check.status or check.outcome, text=check.summary)
    for one in record.findings:
        kind = "advice" if one.advisory else "finding"
        yield _Row(
            kind, one.id, one.subject, status=one.status, text=one.message, fix=one.fix or ""
        )
    for figure in figures_of(record):
        yield _Row("figure", figure.metric, figure.address or figure.subject, figure.value)
    for name, trait in traits_of(record).items():
        yield _Row(trait.kind, name, value=trait.amount, text=trait.text)
    if record.comparison:
        yield from _comparison_rows(record.comparison)
    if record.fleet:
        yield from _fleet_rows(record.fleet)


def _comparison_rows(comparison: Comparison) -> Iterator[_Row]:
    for one in comparison.ratios:
        yield _Row("old", one.metric, one.subject, one.old)
        yield _Row("new", one.metric, one.subject, one.new)
        low, high = one.interval.low, one.interval.high
        yield _Row("ratio", one.metric, one.subject, one.ratio, low, high, one.change)
    for change in comparison.differences:
        yield _Row("difference", change.name, change.kind, text=f"{change.old} → {change.new}")


def _fleet_rows(fleet: Fleet) -> Iterator[_Row]:
    statuses = {(one.group, one.node): one.status for one in fleet.outliers}
    for number, group in enumerate(fleet.groups, 1):
        name = f"group {number}"
        for node in group.nodes:
            yield _Row("node", name, node, status=statuses.get((number, node), ""))
        for one in group.norms:
            yield _Row(
                "median", one.metric, one.subject, one.median, one.lowest, one.highest, text=name
            )
