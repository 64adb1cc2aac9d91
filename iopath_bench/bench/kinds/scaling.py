"""Training on more and more ranks, and recovering from a killed one."""

from collections.abc import Iterator
from contextlib import ExitStack

from msgspec.structs import replace

from iopath_bench.bench.judge import common_findings, series_of
from iopath_bench.bench.kinds.model_kind import model_kind
from iopath_bench.bench.matrix import Grid, not_installed
from iopath_bench.bench.measure.attempt import Attempt
from iopath_bench.bench.record.models import FULL_PRECISIONS, ScalingCase
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.bench.tables import case_table, column, rate
from iopath_bench.core import units
from iopath_bench.core.errors import IopathError
from iopath_bench.core.findings import Finding
from iopath_bench.report.view import Block, Facts

_COLUMNS = {
    "samples/s": rate,
    "speed-up": column("speed_up", "{:.2f}".format),
    "efficiency": column("efficiency_fraction", units.percent),
    "communication": column("communication_fraction", units.percent),
}


def _cases(grid: Grid) -> Iterator[ScalingCase]:
    matrix, max_ranks = grid.matrix, grid.hardware.default_ranks
    counts = matrix.ranks or sorted({*(2**n for n in range(max_ranks.bit_length())), max_ranks})
    for strategy in matrix.strategies or ["ddp"]:
        cases = grid.cases(
            ScalingCase,
            strategy=[strategy],
            scaling=matrix.scalings or ["weak"],
            precision=matrix.precisions or ["fp32"] if strategy == "pipeline" else grid.precisions,
            batch_size=grid.batch_sizes,
            ranks=counts,
        )
        yield from (replace(case, skipped=_skip_reason(case)) for case in cases)


def _skip_reason(case: ScalingCase) -> str | None:
    if case.strategy == "pipeline" and case.precision not in FULL_PRECISIONS:
        return "a pipeline runs only in fp32 or tf32."
    if case.scaling == "strong" and (case.batch_size or 0) % case.ranks:
        return f"a batch of {case.batch_size} cannot be split evenly among {case.ranks} ranks."
    return not_installed("ZeRO", ["deepspeed"], "deepspeed") if case.strategy == "zero" else None


def _measure(runner: Runner, case: ScalingCase) -> ScalingCase:
    """The first launch ends by killing a rank. The second is what a scheduler would then start."""
    cases = runner.cases_of(ScalingCase)
    # A rank has the same cores however many ranks there are.
    threads = runner.threads(max(one.ranks for one in cases))
    first, second = (Attempt(runner, case, is_distributed=True) for _ in range(2))
    if not (runner.settings.recovery and _is_chosen_for_recovery(case, cases)):
        return first.run(threads=threads)
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(runner.scratch()).path
        except IopathError as error:
            return replace(first.run(threads=threads), recovery_error=error.message)
        timed = first.run(threads=threads, checkpoints=folder)
        if timed.checkpoint_s is None:
            return replace(timed, recovery_error=first.late_error)
        again = second.run(threads=threads, checkpoints=folder, is_recovering=True)
    return replace(timed, recovery_s=again.recovery_s, recovery_error=again.error or again.skipped)


def _is_chosen_for_recovery(case: ScalingCase, cases: list[ScalingCase]) -> bool:
    """One for each model and strategy is: the one with the most ranks."""
    alike = (one for one in cases if (one.model, one.strategy) == (case.model, case.strategy))
    runnable = (one for one in alike if one.attempts or not one.skipped)
    return max(runnable, key=lambda one: one.ranks).identity == case.identity


def _with_speed_ups(cases: list[ScalingCase]) -> Iterator[ScalingCase]:
    for case in cases:
        series = series_of(case, cases, "ranks")
        base = min(series, key=lambda one: one.ranks, default=case)
        if len(series) > 1 and case.samples_per_s and base.samples_per_s:
            speed_up = case.samples_per_s / base.samples_per_s
            efficiency = speed_up * base.ranks / case.ranks
            case = replace(case, speed_up=speed_up, efficiency_fraction=efficiency)
        yield case


def _findings(case: ScalingCase, settings: BenchSettings) -> Iterator[Finding]:
    yield from common_findings(case, settings)
    if case.has_run and case.recovery_error:
        message = f"it did not recover from a killed rank: {case.recovery_error}"
        yield Finding("bench.no-recovery", "unknown", case.subject, message)


def _view(cases: list[ScalingCase]) -> Iterator[Block]:
    yield case_table(cases, _COLUMNS)
    recoveries = [
        f"{case.model}, {case.strategy} × {case.ranks}: {units.duration(case.recovery_s)} from "
        f"a killed rank to the next step; saving took {units.duration(case.checkpoint_s)}"
        for case in cases
        if case.recovery_s and case.checkpoint_s
    ]
    if backend := next((case.backend for case in cases if case.backend), None):
        yield Facts([*(("Recovery", text) for text in recoveries), ("Backend", backend)])


KIND = model_kind(
    "Scaling",
    cases=_cases,
    measure=_measure,
    conclude=_with_speed_ups,
    findings=_findings,
    view=_view,
)
