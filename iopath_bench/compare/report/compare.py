"""The view of a comparison."""

from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.compare.metrics import in_words, title_of
from iopath_bench.compare.record import Change, Comparison, Ratio, Side
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.core.record import Record
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.view import Block, Facts, Headline, Table

_STATUSES: dict[Change, Status] = {
    "regression": "fail",
    "improvement": "pass",
    "inconclusive": "unknown",
    "unlike": "unknown",
}
_IN_THE_TABLE = ("compare.regression", "compare.inconclusive", "compare.within-noise")


def record_view(record: Record) -> Iterator[Block]:
    comparison = record.comparison
    if comparison is None:
        yield unfinished_headline(record)
        return
    moved = _moved_most(comparison)
    said = None if moved else _main_finding(record)
    verdict = f"{said.subject}: {said.message}" if said else moved or ""
    yield Headline(record.status, comparison.change.replace("-", " ").upper(), verdict)
    yield Facts(list(_rows(record, comparison, said)))
    if ratios := comparison.ratios:
        header = ["figure", "old", "new", "ratio", "interval", ""]
        statuses = [_STATUSES.get(one.change) for one in ratios]
        yield Table(header, list(map(_ratio_row, ratios)), text_columns=1, statuses=statuses)
    if differences := comparison.differences:
        rows = [[one.name, one.kind, one.old, one.new] for one in differences]
        yield Table(["what differed", "", "old", "new"], rows, text_columns=3)
    rest = [one for one in record.findings if one is not said]
    yield from findings_view(replace(record, findings=rest), already_shown=_IN_THE_TABLE)


def _main_finding(record: Record) -> Finding | None:
    """A pass leads with what was compared, and anything else with its first cause."""
    if record.status in ("pass", "warn"):
        return find(record, "compare.no-regression", "compare.within-noise", "compare.inconclusive")
    return next((one for one in record.findings if one.status == record.status), None)


def _moved_most(comparison: Comparison) -> str | None:
    moved = [one for one in comparison.ratios if one.change == comparison.change]
    if not moved or comparison.change not in ("regression", "improvement"):
        return None
    first = max(moved, key=lambda one: (one.metric.startswith("delivered"), abs(one.ratio - 1)))
    way, change = "fell" if first.ratio < 1 else "rose", units.percent(abs(first.ratio - 1))
    how = "worse" if first.is_worse else "better"
    others = f", and {units.count(len(moved) - 1, 'other figure')} got {how}" if moved[1:] else ""
    return f"{title_of(first.metric, first.subject)} {way} by {change}{others}."


def _rows(
    record: Record, comparison: Comparison, said: Finding | None
) -> Iterator[tuple[str, str]]:
    if stage := find(record, "compare.stage"):
        yield "Why", stage.message
    if said and said.fix:
        yield "Try", said.fix
    yield "Old", _side(comparison.old)
    yield "New", _side(comparison.new)


def _side(side: Side) -> str:
    runs = units.count(side.run_count, "run") if side.run_count > 1 else None
    return f"{side.source} ({', '.join(filter(None, (side.host, runs, side.started_at)))})"


def _ratio_row(one: Ratio) -> list[str]:
    is_exact = one.interval.low == one.interval.high
    return [
        title_of(one.metric, one.subject),
        in_words(one.metric, one.old),
        in_words(one.metric, one.new),
        f"{one.ratio:.2f}",
        "" if is_exact else f"{one.interval.low:.2f} to {one.interval.high:.2f}",
        one.change,
    ]
