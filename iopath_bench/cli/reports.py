"""Gathers what each topic says of a record, and hands it to a format."""

from importlib import import_module

from iopath_bench.core.errors import InputError
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import encode_record
from iopath_bench.report.formats import Report
from iopath_bench.report.view import Block

TIMELINE = "timeline"
"""The format of --trace, which has no extension of its own."""

# Imported on use, so that a command loads no other's report.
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


def view_of(record: Record) -> list[Block]:
    """The verdict first, then what it rests on."""
    if record.command not in _VIEWS:
        raise InputError(f'this iopath cannot show a record of "{record.command}".', "upgrade it.")
    return list(import_module(f"iopath_bench.{_VIEWS[record.command]}").record_view(record))


def render(record: Record, extension: str) -> bytes:
    if extension == ".json":  # it needs no view, so no fault in one can cost the measurements
        return encode_record(record)
    if extension == TIMELINE:
        from iopath_bench.pipeline.report.trace import render_trace

        return render_trace(record)

    from iopath_bench.compare.export import rows_of
    from iopath_bench.compare.figures import figures_of
    from iopath_bench.compare.metrics import METRICS
    from iopath_bench.traits import versions_of

    parts = view_of(record), figures_of(record), list(rows_of(record)), versions_of(record)
    content: bytes = import_module(extension, "iopath_bench.report.formats").render(
        Report(record, *parts, METRICS)
    )
    return content
