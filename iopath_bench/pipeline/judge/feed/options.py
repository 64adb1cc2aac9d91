"""Choosing among changes to a pipeline, whoever's it is."""

import math
from dataclasses import replace

from iopath_bench.pipeline.judge.feed.pipeline import Pipeline, Reads
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.pipeline.record.fixes import AS_GOOD_FRACTION, Fix

WORTHWHILE_GAIN = 1.1
_WORKER_MULTIPLES = (1, 2, 4, 8)
_MAX_WORKERS = 64
_MAX_MARGIN_FRACTION = 0.95
_SPARE_CORES = 1.1
_UNKNOWN_NOISE_FRACTION = 0.25


def helps(rate: float, delivered: float, ceiling: float) -> bool:
    return rate >= min(WORTHWHILE_GAIN * delivered, (delivered + ceiling) / 2)


def widened(margin_fraction: float, *rests_on: Trial | None) -> float:
    """The model's own error, and the noise of the least steady trial that it was filled in from."""
    margins = [trial.margin_fraction for trial in rests_on if trial]
    noise = max((_UNKNOWN_NOISE_FRACTION if one is None else one for one in margins), default=0)
    return min(math.hypot(margin_fraction, noise), _MAX_MARGIN_FRACTION)


def best_first(least_effort_first: list[Fix]) -> tuple[Fix, ...]:
    """The fastest first. Of those that are about as fast, the one that asks the least."""
    left, ranked = list(least_effort_first), []
    while left:
        enough = AS_GOOD_FRACTION * max(fix.predicted_samples_per_s for fix in left)
        ranked.append(next(fix for fix in left if fix.predicted_samples_per_s >= enough))
        left.remove(ranked[-1])
    return tuple(sorted(ranked, key=lambda fix: not fix.helps))


def with_more_workers(
    current: Pipeline, *, above: int, cores_each: float, ranks: int, at_most: int | None = None
) -> Pipeline | None:
    """The fewest for each rank that come near the best rate."""
    most = min(at_most or _MAX_WORKERS, _MAX_WORKERS)
    counts = {min(math.ceil(cores_each) * times, most) for times in _WORKER_MULTIPLES}
    options = [replace(current, workers=n * ranks) for n in sorted(counts) if n > above]
    enough = AS_GOOD_FRACTION**2 * max((option.rate() for option in options), default=0)
    return next((option for option in options if option.rate() >= enough), None)


def with_enough_cores(current: Pipeline, *, above: float, nodes: int = 1) -> Pipeline:
    """To reach whatever limits next, with a worker for each."""
    reachable = min(current.consumed_samples_per_s, current.reads.most_samples_per_s)
    cores_each = math.ceil(_SPARE_CORES * reachable * current.cpu_s / nodes)
    cores = max(cores_each, math.floor(above) + 1) * nodes
    waiting = math.ceil(_SPARE_CORES * reachable * current.reads.wait_s)
    return replace(current, cores=cores, workers=max(current.workers, cores + waiting))


def with_faster_storage(current: Pipeline) -> Pipeline:
    return replace(current, reads=Reads(cpu_s=min(current.reads.cpu_s, current.loader_cpu_s / 10)))
