"""What a report says, apart from how any format draws it. All text in it is plain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iopath_bench.core.findings import Finding, Status


@dataclass(frozen=True)
class Headline:
    status: Status
    label: str
    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Item:
    """With no label, it goes on from the one before."""

    status: Status | None
    label: str
    name: str
    text: str


@dataclass(frozen=True)
class Checklist:
    items: Sequence[Item]


@dataclass(frozen=True)
class Facts:
    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """The first column names the row. The others are figures, but for the last `text_columns`."""
    text_columns: int = 0
    statuses: Sequence[Status | None] = ()

    @property
    def alignment(self) -> str:
        """A letter for each column: left, right, or words that may wrap."""
        return "l" + "r" * (len(self.header) - 1 - self.text_columns) + "w" * self.text_columns

    def status_of(self, row: int) -> Status | None:
        return self.statuses[row] if self.statuses else None


@dataclass(frozen=True)
class Bar:
    label: str
    value: float | None
    note: str = ""
    status: Status | None = None


@dataclass(frozen=True)
class Bars:
    title: str
    unit: str
    bars: Sequence[Bar]
    full_scale: float
    demand: float | None = None

    def share(self, value: float) -> float:
        return min(1, value / self.full_scale) if self.full_scale else 0


@dataclass(frozen=True)
class Series:
    label: str
    fractions: Sequence[float | None]
    """Evenly spaced in time, from 0 to 1."""
    summary: str


@dataclass(frozen=True)
class TimeChart:
    title: str
    series: Sequence[Series]
    span_s: float


@dataclass(frozen=True)
class Node:
    label: str
    cells: Sequence[str] = ()
    status: Status | None = None
    children: Sequence["Node"] = ()

    def walk(self, branch: str = "", indent: str = "") -> Iterator[tuple[str, "Node"]]:
        yield branch, self
        for position, child in enumerate(self.children, 1):
            fork, stem = ("└ ", "  ") if position == len(self.children) else ("├ ", "│ ")
            yield from child.walk(indent + fork, indent + stem)


@dataclass(frozen=True)
class Tree:
    header: Sequence[str]
    roots: Sequence[Node]
    origin: str = ""
    """What the roots hang from."""

    def walk(self) -> Iterator[tuple[str, Node]]:
        """Each node, after the lines that lead to it."""
        return (row for root in self.roots for row in root.walk())


@dataclass(frozen=True)
class Findings:
    findings: Sequence[Finding]


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    """Like `x`, from 0 to 1."""
    label: str = ""
    group: int = 0


@dataclass(frozen=True)
class Plot:
    """Only HTML draws it, so a table must give the same figures."""

    title: str
    x_ticks: Sequence[Mark]
    y_ticks: Sequence[Mark]
    lines: Sequence[tuple[Mark, Mark]]
    points: Sequence[Mark]
    groups: Sequence[str]


def label_of(finding: Finding) -> str:
    return "note" if finding.status == "pass" else finding.status


TextBlock = Headline | Heading | Checklist | Facts | Table | Bars | TimeChart | Tree | Findings
Block = TextBlock | Plot
