import re
from collections.abc import Iterator, Sequence

from iopath_bench.bench.record.models import TrainCase, label_of
from iopath_bench.bench.report.tables import case_table, column, flops_unit, rate
from iopath_bench.core import units
from iopath_bench.report.view import Block, Facts, Table

TITLE = "Training"
_LONGEST_KERNEL_NAME = 66  # so that its row fits in 80 columns
_QUALIFIERS = re.compile(r"^void |\(anonymous namespace\)::|\b(?!aten::)\w+::")


def view(cases: Sequence[TrainCase]) -> Iterator[Block]:
    unit, scale = flops_unit(cases)
    columns = {
        "samples/s": rate,
        "step": column("step_s", units.duration),
        "epoch": column("epoch_s", units.duration),
        "memory": column("peak_memory_bytes", units.size),
        unit: lambda case: _flops(case, scale),
        "input": _input,
    }
    yield case_table(cases, columns)
    for case in (one for one in cases if one.kernels):
        rows = [
            [_short(one.name), str(one.calls), units.percent(one.time_fraction)]
            for one in case.kernels
        ]
        yield Table([f"top kernels of {label_of(case)}", "calls", "time"], rows)
        yield Facts([("Trace", case.trace or "")])


def _short(kernel: str) -> str:
    """The record keeps the whole C++ signature."""
    name = _QUALIFIERS.sub("", kernel)
    return name if len(name) <= _LONGEST_KERNEL_NAME else name[: _LONGEST_KERNEL_NAME - 1] + "…"


def _flops(case: TrainCase, scale: float) -> str | None:
    if case.flops_per_s is None:
        return None
    peak = case.peak_flops_per_s
    share = f" ({units.percent(case.flops_per_s / peak)})" if peak else ""
    return units.number(case.flops_per_s / scale) + share


def _input(case: TrainCase) -> str | None:
    if (path := case.input_path) is None:
        return None
    return "keeps up" if path.sustains else f"only {units.number(path.samples_per_s)}"
