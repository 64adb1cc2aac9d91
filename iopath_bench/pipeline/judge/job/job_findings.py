"""What a job does that costs it time or memory, beside its main bottleneck."""

from collections.abc import Iterator
from statistics import median

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.judge.feed.host import host_warning
from iopath_bench.pipeline.judge.job.loading import loading_of
from iopath_bench.pipeline.judge.job.lost_time import MIN_JUDGED_S, unexplained_idle_fraction
from iopath_bench.pipeline.judge.job.reasons import Reason
from iopath_bench.pipeline.record.job import JobFeed, Worker
from iopath_bench.pipeline.settings import WatchSettings

_READS_BACK = ("item", "tolist", "cpu", "numpy", "synchronize")
_SYNCING_FRACTION = 0.2
_STRAGGLING_FRACTION = 0.9
_MIN_MEMORY_POINTS = 8


def habit_findings(
    feed: JobFeed, reason: Reason | None, settings: WatchSettings
) -> Iterator[Finding]:
    if feed.ranks and feed.judged_s >= MIN_JUDGED_S:
        yield from _straggler(feed, settings)
        yield from _restarts(feed, reason, settings)
        yield from _idle_gpu(feed, settings)
    yield from _memory_growth(feed, settings)


def _straggler(feed: JobFeed, settings: WatchSettings) -> Iterator[Finding]:
    """Ranks in lockstep share one rate: the one that holds them up is the one that waits."""

    def straggling(number: int, message: str) -> Finding:
        return Finding(
            id="feed.straggler",
            status="warn",
            subject=f"rank {number}",
            message=message,
            fix="compare its share of the data, its CPUs and its GPU with the others'.",
        )

    worst = feed.worst_rank
    others = [rank.starved_fraction or 0 for rank in feed.ranks if rank is not worst]
    rates = {one.number: one.training.samples_per_s or 0 for one in feed.ranks if one.training}
    lost, usual = worst.starved_fraction or 0, median(others or [1])
    if lost >= max(2 * usual, usual + settings.warn_starved_fraction):
        yield straggling(
            worst.number,
            f"it loses {units.percent(lost)} to its input, and the others {units.percent(usual)}.",
        )
    elif rates and 0 < min(rates.values()) < _STRAGGLING_FRACTION * max(rates.values()):
        slowest, fastest = min(rates, key=rates.__getitem__), units.number(max(rates.values()))
        yield straggling(
            slowest, f"it gets {units.number(rates[slowest])} samples/s, and the fastest {fastest}."
        )


def _restarts(feed: JobFeed, reason: Reason | None, settings: WatchSettings) -> Iterator[Finding]:
    rank, fix = feed.worst_rank, "pass persistent_workers=True to the DataLoader."
    started = feed.evidence.workers_started or 0
    if rank.training and rank.training.judged_s:
        share = loading_of(feed, rank).restart_fraction
        if reason == "restarts" or (reason and share >= settings.warn_starved_fraction):
            share = min(share, feed.starved_fraction or share)  # a GPU's queue hides the rest
            message = f"starting them for each epoch takes {units.percent(share)} of the training."
            yield host_warning("worker-restarts", "workers", message, fix)
    elif rank.training is None and started > 2 * _workers_at_once(feed) > 0:
        message = f"{started} were started in {units.duration(feed.judged_s)}."
        yield host_warning("worker-restarts", "workers", message, fix)


def _workers_at_once(feed: JobFeed) -> float:
    return sum(rank.workers.alive_s for rank in feed.ranks) / feed.judged_s


def _idle_gpu(feed: JobFeed, settings: WatchSettings) -> Iterator[Finding]:
    """A healthy loop also sits in `.item()`, so that counts only while the GPU is idle."""
    idle = unexplained_idle_fraction(feed)
    if idle is None or idle < settings.warn_gpu_idle_fraction:
        return
    rank = max(feed.ranks, key=lambda rank: rank.gpu_idle_fraction or 0)
    places = rank.training.places if rank.training else ()
    syncs = [place for place in places if place.method in _READS_BACK]
    syncing = sum(place.fraction for place in syncs)
    message = f"it is idle for {units.percent(idle)} of the time, and not for want of input."
    if syncing >= _SYNCING_FRACTION:
        finding_id = "job.host-syncs"
        message += (
            f" The loop spends {units.percent(syncing)} of its steps reading results back, most "
            f"in .{syncs[0].method}() at {syncs[0].where}."
        )
        fix = "keep running sums on the GPU, and read them back every few hundred steps."
    else:
        finding_id = "job.gpu-idle"
        message += f" The loop is most often at {places[0].where}." if places else ""
        fix = "give it more work for each call: a larger batch, torch.compile, or CUDA graphs."
    yield Finding(id=finding_id, status="warn", subject="GPU", message=message, fix=fix)


def _memory_growth(feed: JobFeed, settings: WatchSettings) -> Iterator[Finding]:
    growths = [(growth, worker) for worker in feed.workers if (growth := _growth(worker))]
    grown = [one for one in growths if one[0][0] >= settings.warn_memory_growth_bytes]
    if grown:
        (size, seconds), _ = max(grown, key=lambda one: one[0][0])
        yield Finding(
            id="host.memory-growth",
            status="warn",
            subject="workers",
            message=f"the memory of {len(grown)} kept growing, by up to {units.size(size)} each "
            f"in {units.duration(seconds)}.",
            fix="look for a cache in the dataset, or a large list or dict, which each worker "
            "slowly copies: keep such data in NumPy arrays.",
        )


def _growth(worker: Worker) -> tuple[int, float] | None:
    """Of its floor, after the first quarter: batches come and go, and start-up is no leak."""
    count = len(worker.memory)
    if count < _MIN_MEMORY_POINTS:
        return None
    quarters = (worker.memory[count * n // 4 : count * (n + 1) // 4] for n in (1, 2, 3))
    early, middle, late = (min(points, key=lambda point: point[1]) for points in quarters)
    rises = middle[1] - early[1], late[1] - middle[1]
    is_steady = min(rises) > 0 and min(rises) >= max(rises) / 10
    return (sum(rises), late[0] - early[0]) if is_steady else None
