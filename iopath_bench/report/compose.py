"""A record's whole view: the verdict first, then what it rests on."""

from importlib import import_module

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.core.record import Record
from iopath_bench.report.text import printable
from iopath_bench.report.view import Block, Headline

_VIEWS = {
    "audit": "audit.report.audit",
    "bench": "bench.report",
    "check-links": "pcie.report.links",
    "compare": "compare.report.compare",
    "fleet": "compare.report.fleet",
    "saturate": "pipeline.report.feed",
    "storage": "storage.report.storage",
    "suite": "audit.report.suite",
    "watch": "pipeline.report.feed",
}


def compose(record: Record) -> list[Block]:
    topic = _VIEWS.get(record.command)
    if topic is None:
        raise InputError(f'this iopath cannot show a record of "{record.command}".', "upgrade it.")
    return list(import_module(f"iopath_bench.{topic}").record_view(record))


def verdict_line(record: Record) -> str:
    """With the first finding that sets the status, unless the headline already gives it."""
    headline = compose(record)[0]
    assert isinstance(headline, Headline)
    line = f"{headline.label} {headline.text}"
    counting = (one for one in record.findings if one.status == record.status and not one.advisory)
    if record.status != "pass" and (first := next(counting, None)) and first.message not in line:
        line += f" {first.subject}: {first.message}"
    return printable(line)


def byline(record: Record) -> str:
    where = f"on {record.machine.hostname}" if record.machine else f"of {record.source}"
    took = units.duration(record.duration_s)
    return f"iopath {record.version} {record.command} {where}, {record.started_at}, in {took}"
