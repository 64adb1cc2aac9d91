"""The benchmarks' part of a record's flat list of figures."""

from collections.abc import Iterator

from iopath_bench.bench.kind import by_kind
from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record


def case_figures(record: Record) -> Iterator[Figure]:
    for kind, cases in by_kind(one for one in record.benchmarks if one.has_run).items():
        yield from kind.figures(cases, record)
