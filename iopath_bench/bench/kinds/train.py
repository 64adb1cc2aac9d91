"""Training: its rate, memory and FLOPS, and whether this node's input path can sustain it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.bench.catalog.accelerators import peak_flops_per_s
from iopath_bench.bench.judge import common_findings
from iopath_bench.bench.kinds.model_kind import model_kind
from iopath_bench.bench.matrix import Grid
from iopath_bench.bench.measure.attempt import Attempt
from iopath_bench.bench.measure.input_path import measure_input_paths
from iopath_bench.bench.record.models import InputPath, TrainCase
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.bench.tables import MEMORY, case_table, column, flops_unit, rate, table
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.models.catalog import find_model
from iopath_bench.report.view import Block, Facts

_MAX_KERNEL_NAME = 66  # so that its row fits in 80 columns
_QUALIFIERS = re.compile(r"^void |\(anonymous namespace\)::|\b(?!aten::)\w+::")


def _cases(grid: Grid) -> Iterator[TrainCase]:
    counts = grid.matrix.ranks or [grid.hardware.default_ranks]
    for case in grid.training_cases(TrainCase, batch_size=grid.batch_sizes):
        yield from (replace(case, ranks=n) for n in (counts if case.mode == "distributed" else [1]))


def _measure(runner: Runner, case: TrainCase) -> TrainCase:
    attempt = Attempt(runner, case, is_distributed=case.mode == "distributed")
    return attempt.run(trace=runner.trace_of(case))


def _with_totals(case: TrainCase) -> TrainCase:
    if not case.samples_per_s:
        return case
    epoch_samples = find_model(case.model).epoch_samples
    return replace(
        case,
        epoch_s=epoch_samples and epoch_samples / case.samples_per_s,
        flops_per_s=case.sample_flops and case.sample_flops * case.samples_per_s / case.ranks,
        peak_flops_per_s=peak_flops_per_s(case.device_name, case.precision),
    )


def _findings(case: TrainCase, settings: BenchSettings) -> Iterator[Finding]:
    yield from common_findings(case, settings)
    if (path := case.input_path) and not path.sustains:
        message = (
            f"the {path.loader} loader supplies {units.number(path.samples_per_s)} samples/s here, "
            f"and it could take {units.number(case.samples_per_s or 0)} ({path.bottleneck})."
        )
        fix = path.fix or "`iopath saturate` says why."
        yield Finding("bench.starved", "warn", case.subject, message, fix)
    if case.trace and not case.kernels:
        message = "the profiler failed, or saw no kernel."
        yield Finding("bench.no-trace", "warn", case.subject, message)


def _view(cases: list[TrainCase]) -> Iterator[Block]:
    columns = {
        "samples/s": rate,
        "step": column("step_s", units.duration),
        "epoch": column("epoch_s", units.duration),
        "memory": MEMORY,
        flops_unit(cases[0])[0]: _flops,
        "input": column("input_path", _supply),
    }
    yield case_table(cases, columns)
    columns = {"calls": column("calls", str), "time": column("time_fraction", units.percent)}
    for case in (one for one in cases if one.kernels):
        rows = [(_short(kernel.name), kernel, "") for kernel in case.kernels]
        yield table(f"top kernels of {case.label}", rows, columns)
        yield Facts([("Trace", case.trace or "")])


def _flops(case: TrainCase) -> str | None:
    if case.flops_per_s is None:
        return None
    peak = case.peak_flops_per_s
    share = f" ({units.percent(case.flops_per_s / peak)})" if peak else ""
    return units.number(case.flops_per_s / flops_unit(case)[1]) + share


def _supply(path: InputPath) -> str:
    return "keeps up" if path.sustains else f"only {units.number(path.samples_per_s)}"


def _short(kernel: str) -> str:
    """The record keeps the whole C++ signature."""
    name = _QUALIFIERS.sub("", kernel)
    return name if len(name) <= _MAX_KERNEL_NAME else name[: _MAX_KERNEL_NAME - 1] + "…"


KIND = model_kind(
    "Training",
    cases=_cases,
    supports=("keras", "distributed", "simulations"),
    measure=_measure,
    afterwards=measure_input_paths,
    conclude=lambda cases: map(_with_totals, cases),
    findings=_findings,
    view=_view,
)
