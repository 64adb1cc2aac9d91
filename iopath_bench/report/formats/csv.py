"""One row for each fact, in the same columns for every command, so that files can be joined."""

import csv
import io
import re
from collections.abc import Iterator

from iopath_bench.report.formats import Report, Row
from iopath_bench.report.text import printable

# Many spreadsheets split at ";", quoted or not, so a cell can begin there too.
_BEFORE_A_FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[=+\-@＝＋－＠])')


def render(report: Report) -> bytes:
    record, text = report.record, io.StringIO()
    host = record.machine.hostname if record.machine else record.source or ""
    writer = csv.writer(text)
    writer.writerow(["host", "command", "started_at", *Row._fields])
    for row in _rows(report):
        cells = (host, record.command, record.started_at, *row)
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return text.getvalue().encode()


def as_text(cell: str) -> str:
    return _BEFORE_A_FORMULA.sub("'", printable(cell))


def _rows(report: Report) -> Iterator[Row]:
    yield Row("verdict", "status", status=report.record.status)
    for check in report.record.checks:
        yield Row("check", check.name, status=check.status or check.outcome, text=check.summary)
    for one in report.record.findings:
        kind = "advice" if one.advisory else "finding"
        yield Row(kind, one.id, one.subject, status=one.status, text=one.message, fix=one.fix or "")
    for figure in report.figures:
        yield Row("figure", figure.metric, figure.address or figure.subject, figure.value)
    yield from report.rows
