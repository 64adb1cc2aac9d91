"""A table with a row for each case."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from iopath_bench.bench.record.cases import Case, Telemetry
from iopath_bench.bench.record.models import ModelCase, label_of
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.core import units
from iopath_bench.report.view import Block, Table

C = TypeVar("C", bound=ModelCase)
Column = Callable[[Any], str | None]


def column(field: str, say: Callable[[Any], str]) -> Column:
    def cell(case: object) -> str | None:
        value = attrgetter(field)(case)
        return None if value is None else say(value)

    return cell


def labels(cases: Sequence[ModelCase]) -> tuple[str, list[str]]:
    """What all have in common is said once, as the first column's title."""
    names = cases[0].SETTINGS
    varying = frozenset(n for n in names if len({case.settings[n] for case in cases}) > 1)
    common = label_of(cases[0], frozenset(names) - varying - {"framework"})
    common = common.removeprefix(cases[0].model).strip()
    if cases[0].framework == "tensorflow" and "framework" not in varying:
        common = f"keras {common}"
    return common, [label_of(case, varying) for case in cases]


def case_table(cases: Sequence[C], columns: Mapping[str, Column]) -> Table:
    """A column that no case has a figure for is left out."""
    title, names = labels(cases)
    cells = {
        name: [cell(case) if case.has_run else None for case in cases]
        for name, cell in columns.items()
    }
    shown = {name: each for name, each in cells.items() if any(each)}
    endings = list(map(ending, cases))
    has_endings = any(endings)
    rows = [
        [name, *(each[row] or "-" for each in shown.values()), *[endings[row]] * has_endings]
        for row, name in enumerate(names)
    ]
    return Table([title, *shown, *[""] * has_endings], rows, text_columns=has_endings)


def flops_unit(cases: Sequence[ModelCase | OpCase]) -> tuple[str, float]:
    return ("GFLOPS", 1e9) if cases[0].device == "cpu" else ("TFLOPS", 1e12)


def ending(case: Case) -> str:
    if case.skipped:
        return "out of memory" if case.is_out_of_memory else "skipped"
    return "error" if case.error else "" if case.attempts else "not run"


def rate(case: ModelCase) -> str | None:
    if case.samples_per_s is None:
        return None
    margin = case.interval.high / case.samples_per_s - 1 if case.interval else None
    return units.number(case.samples_per_s) + (f" ±{margin:.0%}" if margin else "")


def conditions_table(cases: Sequence[ModelCase]) -> Iterator[Block]:
    def seen(field: str, say: Callable[[Any], str]) -> Column:
        return lambda case: column(field, say)(case.telemetry or Telemetry())

    ran = [case for case in cases if case.has_run]
    columns = {
        "GPU busy": seen("utilization_fraction", units.percent),
        "heat": seen("highest_temperature_c", lambda degrees: f"{degrees:.0f} °C"),
        "power": seen("power_w", lambda watts: f"{watts:.0f} W"),
        "clock": seen("sm_clock_hz", lambda hertz: f"{hertz / 1e6:,.0f} MHz"),
        "per joule": column("samples_per_joule", units.number),
        "per price": column("samples_per_price", units.number),
    }
    if ran and len((table := case_table(ran, columns)).header) > 1:
        yield table
