"""What the kinds that run a model have in common. Each gives `model_kind` only its own parts."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from iopath_bench.bench import judge
from iopath_bench.bench.kind import Kind
from iopath_bench.bench.matrix import Feature, Grid, grids, skip_reason
from iopath_bench.bench.measure.attempt import Attempt
from iopath_bench.bench.record.models import ModelCase
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import BenchSettings, Matrix
from iopath_bench.bench.tables import CONDITIONS, case_table
from iopath_bench.core.findings import Finding
from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record
from iopath_bench.report.view import Block

C = TypeVar("C", bound=ModelCase)


def model_kind(
    title: str,
    *,
    cases: Callable[[Grid], Iterable[C]],
    view: Callable[[list[C]], Iterable[Block]],
    supports: Collection[Feature] = (),
    measure: Callable[[Runner, C], C] = lambda runner, case: Attempt(runner, case).run(),
    afterwards: Callable[[Runner], None] = lambda _runner: None,
    conclude: Callable[[list[C]], Iterable[C]] = list,
    findings: Callable[[C, BenchSettings], Iterable[Finding]] = judge.common_findings,
    figure: Callable[[C], Figure | None] = lambda _case: None,
) -> Kind[C]:
    """`measure` runs one case once. `figure` is its main one, where that is not a rate."""

    def all_cases(runner: Runner, matrix: Matrix) -> Iterator[C]:
        for grid in grids(matrix, runner.hardware, runner.settings, runner.sizes_every_model):
            for case in cases(grid):
                yield replace(case, skipped=skip_reason(case, grid, supports) or case.skipped)

    def measure_each(runner: Runner, waiting: list[C]) -> None:
        with runner.turn(waiting):
            for case in waiting:
                runner.keep(_steadiest(runner, case, measure))
        afterwards(runner)

    def with_costs(own: list[C], settings: BenchSettings) -> list[C]:
        return [judge.with_costs(case, settings.price) for case in conclude(own)]

    return Kind(
        title=title,
        cases=all_cases,
        measure=measure_each,
        conclude=with_costs,
        findings=findings,
        summary=judge.summary,
        figures=partial(_figures, figure),
        view=partial(_view, view),
    )


def _steadiest(runner: Runner, case: C, measure: Callable[[Runner, C], C]) -> C:
    tries = [measure(runner, case)]
    while judge.is_unsteady(tries[-1], runner.settings) and len(tries) <= runner.settings.retries:
        runner.keep(tries[-1])  # an interrupt must not lose it
        tries.append(measure(runner, case))
    steadiest = min(tries, key=lambda one: (not one.has_run, one.spread_fraction or 0))
    return replace(steadiest, attempts=len(tries))


def _figures(
    figure: Callable[[C], Figure | None], ran: list[C], record: Record
) -> Iterator[Figure]:
    cpu_count = len(record.machine.allowed_cpus) if record.machine else 1
    for case in ran:
        if main := figure(case):
            yield main
        yield from judge.common_figures(case, cpu_count, main.conditions if main else ())


def _view(view: Callable[[list[C]], Iterable[Block]], cases: list[C]) -> Iterator[Block]:
    yield from view(cases)
    ran = [case for case in cases if case.has_run]
    if ran and len((table := case_table(ran, CONDITIONS)).header) > 1:
        yield table
