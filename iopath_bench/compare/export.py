"""What a record holds beside its figures, as rows: traits, a comparison, and a fleet's groups."""

from collections.abc import Iterator

from iopath_bench.compare.record import Comparison, Fleet
from iopath_bench.core.record import Record
from iopath_bench.report.formats import Row
from iopath_bench.traits import traits_of


def rows_of(record: Record) -> Iterator[Row]:
    for name, trait in traits_of(record).items():
        yield Row(trait.kind, name, value=trait.amount, text=trait.text)
    if record.comparison:
        yield from _comparison_rows(record.comparison)
    if record.fleet:
        yield from _fleet_rows(record.fleet)


def _comparison_rows(comparison: Comparison) -> Iterator[Row]:
    for one in comparison.ratios:
        yield Row("old", one.metric, one.subject, one.old)
        yield Row("new", one.metric, one.subject, one.new)
        low, high = one.interval.low, one.interval.high
        yield Row("ratio", one.metric, one.subject, one.ratio, low, high, one.change)
    for change in comparison.differences:
        yield Row("difference", change.name, change.kind, text=f"{change.old} → {change.new}")


def _fleet_rows(fleet: Fleet) -> Iterator[Row]:
    statuses = {(one.group, one.node): one.status for one in fleet.outliers}
    for number, group in enumerate(fleet.groups, 1):
        name = f"group {number}"
        for node in group.nodes:
            yield Row("node", name, node, status=statuses.get((number, node), ""))
        for one in group.norms:
            yield Row(
                "median", one.metric, one.subject, one.median, one.lowest, one.highest, text=name
            )
