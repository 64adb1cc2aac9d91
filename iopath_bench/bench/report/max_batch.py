from collections.abc import Iterator, Sequence

from iopath_bench.bench.record.models import MaxBatchCase, label_of
from iopath_bench.bench.report.tables import case_table, column
from iopath_bench.core import units
from iopath_bench.report.view import Block, Facts

TITLE = "Largest batch"


def view(cases: Sequence[MaxBatchCase]) -> Iterator[Block]:
    columns = {
        "batch": column("largest_batch", units.number),
        "its memory": column("peak_memory_bytes", units.size),
        "cap" if cases[0].memory_cap_bytes else "of": column("memory_bytes", units.size),
    }
    yield case_table(cases, columns)
    unusual = [one for one in cases if one.limited_by and "out of memory" not in one.limited_by]
    if unusual:
        yield Facts([("Limit", f"{label_of(case)}: {case.limited_by}") for case in unusual])
