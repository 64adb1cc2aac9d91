"""The largest batch that trains, and its memory."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from iopath_bench.bench.bisection import largest
from iopath_bench.bench.kinds.model_kind import model_kind
from iopath_bench.bench.matrix import Grid
from iopath_bench.bench.measure.attempt import Attempt
from iopath_bench.bench.record.models import MaxBatchCase
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.tables import MEMORY, case_table, column
from iopath_bench.core import units
from iopath_bench.core.metrics import Figure
from iopath_bench.report.view import Block, Facts

_OUT_OF_MEMORY = "out of memory"


def _cases(grid: Grid) -> Iterator[MaxBatchCase]:
    cap_bytes = grid.settings.memory_cap_bytes if grid.hardware.is_cpu else None
    return grid.training_cases(MaxBatchCase, batch_size=[None], memory_cap_bytes=[cap_bytes])


def _measure(runner: Runner, case: MaxBatchCase) -> MaxBatchCase:
    """One worker searches quickly. Fresh ones then settle it, as a failed try fragments memory."""
    searched, limit = Attempt(runner, case).run(), runner.settings.max_batch_size
    if not searched.has_run:
        return searched
    alone = cache(lambda size: Attempt(runner, case).run(only_batch=size))
    start = searched.largest_batch or 1
    size = largest(lambda n: alone(n).largest_batch == n, start=start, stride=1, limit=limit)
    if size == limit:
        return replace(alone(size), limited_by="the profile's bench.most_batch.")
    failed = alone(size + 1)
    reason = failed.limited_by or failed.error or failed.skipped or ""
    if size:
        return replace(alone(size), limited_by=reason)
    ending = {"skipped" if _OUT_OF_MEMORY in reason else "error": f"even at batch 1, {reason}"}
    return replace(case, attempts=1, is_out_of_memory=_OUT_OF_MEMORY in reason, **ending)


def _figure(case: MaxBatchCase) -> Figure:
    cap = (("memory cap", units.size(case.memory_cap_bytes)),) if case.memory_cap_bytes else ()
    return Figure("case_largest_batch", case.largest_batch or 0, case.subject, "", "none", 0, cap)


def _view(cases: list[MaxBatchCase]) -> Iterator[Block]:
    whole = {"cap" if cases[0].memory_cap_bytes else "of": column("memory_bytes", units.size)}
    yield case_table(cases, {"batch": column("largest_batch"), "its memory": MEMORY} | whole)
    unusual = (one for one in cases if one.limited_by and _OUT_OF_MEMORY not in one.limited_by)
    if rows := [("Limit", f"{case.label}: {case.limited_by}") for case in unusual]:
        yield Facts(rows)


KIND = model_kind("Largest batch", cases=_cases, measure=_measure, figure=_figure, view=_view)
