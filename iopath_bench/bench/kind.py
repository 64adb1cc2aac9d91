"""What a module in `kinds/` gives the runner, the report and `compare`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from iopath_bench.bench.record.cases import Case
from iopath_bench.bench.settings import BenchSettings, Matrix
from iopath_bench.core.findings import Finding
from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record
from iopath_bench.report.view import Block

if TYPE_CHECKING:
    from iopath_bench.bench.runner import Runner

C = TypeVar("C", bound=Case)


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[C]):
    """Only `cases` and `measure` are given the runner. The rest are pure."""

    title: str
    uses_device: bool = True
    cases: Callable[["Runner", Matrix], Iterable[C]]
    measure: Callable[["Runner", list[C]], None]
    """Runs the cases that are waiting, and hands each result to `Runner.keep`."""
    conclude: Callable[[list[C], BenchSettings], Iterable[C]]
    """Adds the figures that follow from what was measured."""
    findings: Callable[[C, BenchSettings], Iterable[Finding]]
    summary: Callable[[list[Any], BenchSettings], Iterable[Finding]]
    """Findings on all the cases together, of every kind that shares this function."""
    figures: Callable[[list[C], Record], Iterable[Figure]]
    """Of those that ran, for CSV, Prometheus, `compare` and `fleet`."""
    view: Callable[[list[C]], Iterable[Block]]
    headline: Callable[[list[C]], str] | None = None


def kind_named(name: str) -> Kind[Any]:
    kind: Kind[Any] = import_module(f"{__package__}.kinds.{name.replace('-', '_')}").KIND
    return kind


def by_kind(cases: Iterable[C]) -> dict[Kind[Any], list[C]]:
    groups: dict[str, list[C]] = {}
    for case in cases:
        groups.setdefault(case.kind, []).append(case)
    return {kind_named(name): own for name, own in groups.items()}


def judged(
    cases: Iterable[C], settings: BenchSettings, asked: Iterable[Kind[Any]] = ()
) -> tuple[list[C], list[Finding]]:
    """A kind that was `asked` for is summed up even if it has no case."""
    concluded: list[C] = []
    findings: list[Finding] = []
    together: dict[Callable[..., Iterable[Finding]], list[C]] = {one.summary: [] for one in asked}
    for kind, own in by_kind(cases).items():
        own = list(kind.conclude(own, settings))
        concluded += own
        findings += (finding for case in own for finding in kind.findings(case, settings))
        together.setdefault(kind.summary, []).extend(own)
    for summary, own in together.items():
        findings += summary(own, settings)
    return concluded, findings
