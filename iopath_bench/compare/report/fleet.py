"""The view of a fleet: its outliers, worst first, and then what is usual in each group."""

from collections.abc import Iterator

from iopath_bench.compare.metrics import in_words, title_of
from iopath_bench.compare.record import Fleet, Group, Outlier
from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.report.findings import find, findings_view, unfinished_headline
from iopath_bench.report.view import Block, Checklist, Facts, Heading, Headline, Item, Table

_MAX_NAMES = 6


def record_view(record: Record) -> Iterator[Block]:
    fleet, verdict = record.fleet, find(record, "fleet.judged")
    if fleet is None or verdict is None:
        yield unfinished_headline(record)
        return
    summary = " ".join([verdict.message, *_other_causes(record, fleet)])
    yield Headline(record.status, record.status.upper(), summary)
    if fleet.outliers:
        yield Checklist([item for outlier in fleet.outliers for item in _items(outlier)])
    yield from findings_view(record, already_shown=("fleet.outlier",))
    for number, group in enumerate(fleet.groups, 1):
        yield Heading(
            f"Group {number}: {units.count(len(group.nodes), 'node')}, by {group.command}"
        )
        yield from _group_view(group)


def _other_causes(record: Record, fleet: Fleet) -> Iterator[str]:
    """Why a fleet in which no node stands out may not pass."""
    if lesser := find(record, "fleet.lesser-build"):
        yield f"{lesser.subject.capitalize()} has less hardware than another."
    if fleet.damaged:
        yield f"{units.count(len(fleet.damaged), 'file')} could not be read."
    if fleet.missing:
        yield f"{units.count(len(fleet.missing), 'expected host')} left no record."
    elif too_few := find(record, "fleet.missing"):
        yield too_few.message.capitalize()
    if alone := sum(len(group.nodes) == 1 for group in fleet.groups):
        yield f"{units.count(alone, 'node')} had no peer to be compared with."


def _items(outlier: Outlier) -> Iterator[Item]:
    first, *others = (f"{reason.name}: {reason.text}" for reason in outlier.reasons)
    yield Item(outlier.status, outlier.status, outlier.node, first)
    yield from (Item(None, "", "", text) for text in others)


def _group_view(group: Group) -> Iterator[Block]:
    names = units.series(group.nodes, limit=_MAX_NAMES)
    yield Facts([("Nodes", names), *(row for row in group.hardware.items() if row[1] != "none")])
    rows = [
        [
            title_of(norm.metric, norm.subject),
            units.number(norm.node_count),
            *(in_words(norm.metric, one) for one in (norm.lowest, norm.median, norm.highest)),
        ]
        for norm in group.norms
    ]
    if rows:
        yield Table(["figure", "nodes", "lowest", "median", "highest"], rows)
