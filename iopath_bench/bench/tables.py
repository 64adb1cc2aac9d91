"""Tables with a row for each case."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

from iopath_bench.bench.record.cases import Case
from iopath_bench.bench.record.models import ModelCase
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.core import units
from iopath_bench.report.view import Table

Column = Callable[[Any], str | None]
Row = tuple[str, Any, str]
"""Its name, what its columns read, and a remark."""


def column(path: str, to_text: Callable[[Any], str] = units.number) -> Column:
    """`path` is a field, or a field of one, such as `telemetry.power_w`."""

    def cell(item: object) -> str | None:
        value = reduce(lambda part, name: getattr(part, name, None), path.split("."), item)
        return None if value is None else to_text(value)

    return cell


def table(
    title: str, rows: Sequence[Row], columns: Mapping[str, Column], remarks_title: str = ""
) -> Table:
    """A column that no row has a figure for is left out."""
    cells = {name: [item and cell(item) for _, item, _ in rows] for name, cell in columns.items()}
    shown = {name: each for name, each in cells.items() if any(each)}
    has_remarks = any(remark for *_, remark in rows)
    lines = [
        [name, *(each[number] or "-" for each in shown.values()), *[remark] * has_remarks]
        for number, (name, _, remark) in enumerate(rows)
    ]
    return Table([title, *shown, *[remarks_title] * has_remarks], lines, text_columns=has_remarks)


def labels(cases: Sequence[ModelCase]) -> tuple[str, list[str]]:
    """What all have in common is said once, as the first column's title."""
    first = cases[0]
    varying = {n for n in first.SETTINGS if len({case.settings[n] for case in cases}) > 1}
    common = first.label_with({*first.SETTINGS} - varying - {"framework"})
    common = common.removeprefix(first.model).strip()
    is_keras = first.framework == "tensorflow" and "framework" not in varying
    return "keras " * is_keras + common, [case.label_with(varying) for case in cases]


def case_table(cases: Sequence[ModelCase], columns: Mapping[str, Column]) -> Table:
    title, names = labels(cases)
    pairs = zip(names, cases, strict=True)
    return table(title, [(n, c if c.has_run else None, ending(c)) for n, c in pairs], columns)


def ending(case: Case) -> str:
    if case.skipped:
        return "out of memory" if case.is_out_of_memory else "skipped"
    return "error" if case.error else "" if case.attempts else "not run"


def flops_unit(case: ModelCase | OpCase) -> tuple[str, float]:
    return ("GFLOPS", 1e9) if case.device == "cpu" else ("TFLOPS", 1e12)


def rate(case: ModelCase) -> str | None:
    if case.samples_per_s is None:
        return None
    margin = case.interval.high / case.samples_per_s - 1 if case.interval else None
    return units.number(case.samples_per_s) + (f" ±{margin:.0%}" if margin else "")


MEMORY = column("peak_memory_bytes", units.size)
CONDITIONS = {
    "GPU busy": column("telemetry.utilization_fraction", units.percent),
    "temperature": column("telemetry.highest_temperature_c", "{:.0f} °C".format),
    "power": column("telemetry.power_w", "{:.0f} W".format),
    "clock": column("telemetry.sm_clock_hz", lambda hertz: f"{hertz / 1e6:,.0f} MHz"),
    "per joule": column("samples_per_joule"),
    "per price": column("samples_per_price"),
}
