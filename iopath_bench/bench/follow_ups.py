"""How many workers a case takes, and what each is asked."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from iopath_bench.bench.attempt import Attempt
from iopath_bench.bench.bisection import largest
from iopath_bench.bench.messages import BatchTried
from iopath_bench.bench.record.models import Benchmark, MaxBatchCase, ScalingCase
from iopath_bench.bench.scratch import bench_scratch
from iopath_bench.core.errors import IopathError
from iopath_bench.core.profile_schema import Profile

Attempting = Callable[[Benchmark], Attempt]


def once_through(case: Benchmark, attempt: Attempting, options: dict[str, Any]) -> Benchmark:
    return attempt(case).carry_out(**options)


def find_largest_batch(
    case: MaxBatchCase, attempt: Attempting, options: dict[str, Any], most: int
) -> Benchmark:
    """One worker searches quickly. Fresh ones then settle it, as a failed try fragments memory."""
    search = attempt(case)
    searched = search.carry_out(**options)
    if not search.tried:
        return searched
    fresh: dict[int, tuple[Benchmark, BatchTried]] = {}

    def fits(size: int) -> bool:
        alone = attempt(replace(case, batch_size=size))
        ended = alone.carry_out(**options)
        crash = BatchTried(size, ended.error or ended.skipped, None)
        fresh[size] = ended, alone.tried[0] if alone.tried else crash
        return fresh[size][1].obstacle is None

    estimate = max((one.size for one in search.tried if one.obstacle is None), default=1)
    size = largest(fits, start=estimate, stride=1, most=most)
    obstacle = fresh[size + 1][1].obstacle if size < most else "bench.most_batch."
    if size == 0:
        is_out_of_memory = "out of memory" in (obstacle or "")
        reason = {"skipped" if is_out_of_memory else "error": f"even at batch 1, {obstacle}"}
        return replace(case, attempts=1, is_out_of_memory=is_out_of_memory, **reason)
    ended, tried = fresh[size]
    return replace(
        ended,
        batch_size=None,
        largest_batch=size,
        limited_by=obstacle,
        peak_memory_bytes=tried.peak_memory_bytes,
    )


def with_recovery(
    case: ScalingCase, attempt: Attempting, options: dict[str, Any], profile: Profile
) -> Benchmark:
    """The first launch ends by losing a rank. The second is what a scheduler would then start."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(bench_scratch(profile))
        except IopathError as error:
            return replace(once_through(case, attempt, options), recovery_error=error.message)
        timed = (first := attempt(case)).carry_out(**options, checkpoints=folder.path)
        assert isinstance(timed, ScalingCase)
        if timed.checkpoint_s is None:
            return replace(timed, recovery_error=first.late_error)
        again = attempt(case).carry_out(**options, checkpoints=folder.path, is_recovering=True)
    assert isinstance(again, ScalingCase)
    return replace(timed, recovery_s=again.recovery_s, recovery_error=again.error or again.skipped)
