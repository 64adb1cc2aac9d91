"""File formats. Each module is named after its extension, and has `render(report) -> bytes`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.core.metrics import Figure, Metric
from iopath_bench.core.plugins import plugin_names
from iopath_bench.core.record import Record
from iopath_bench.report.view import Block


class Row(NamedTuple):
    """One fact, in the same columns for every command."""

    kind: str
    name: str
    subject: str = ""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    status: str = ""
    text: str = ""
    fix: str = ""


class Report(NamedTuple):
    """All that a format may draw: `blocks` are for people, and the rest for programs."""

    record: Record
    blocks: Sequence[Block] = ()
    figures: Sequence[Figure] = ()
    rows: Sequence[Row] = ()
    versions: Mapping[str, str] = {}
    metrics: Mapping[str, Metric] = {}
    """What each figure means."""

    @property
    def byline(self) -> str:
        run = self.record
        where = f"on {run.machine.hostname}" if run.machine else f"of {run.source}"
        took = units.duration(run.duration_s)
        return f"iopath {run.version} {run.command} {where}, {run.started_at}, in {took}"


def extensions() -> list[str]:
    """With that of the record itself."""
    return sorted([".json", *(f".{name}" for name in plugin_names(__name__))])


def extension_of(file_name: str) -> str:
    for extension in extensions():
        if file_name.lower().endswith(extension):
            return extension
    raise InputError(
        f"cannot tell what format to write to {file_name}.",
        f"end the name with one of: {', '.join(extensions())}.",
    )
