from collections.abc import Iterator, Sequence

from iopath_bench.bench.record.models import ScalingCase
from iopath_bench.bench.report.tables import case_table, column, rate
from iopath_bench.core import units
from iopath_bench.report.view import Block, Facts

TITLE = "Scaling"


def view(cases: Sequence[ScalingCase]) -> Iterator[Block]:
    columns = {
        "samples/s": rate,
        "speed-up": column("speed_up", lambda times: f"{times:.2f}"),
        "efficiency": column("efficiency_fraction", units.percent),
        "communicating": column("communication_fraction", units.percent),
    }
    yield case_table(cases, columns)
    rows = [
        (
            "Recovery",
            f"{case.model}, {case.strategy} × {case.ranks}: {units.duration(case.recovery_s)} from "
            f"a killed rank to the next step; saving took {units.duration(case.checkpoint_s)}",
        )
        for case in cases
        if case.recovery_s and case.checkpoint_s
    ]
    if backend := next((case.backend for case in cases if case.backend), None):
        yield Facts([*rows, ("Backend", backend)])
