"""Where one rank's loading time goes, whichever threads do the loading."""

from dataclasses import dataclass

from iopath_bench.pipeline.record.job import JobFeed, Rank

RESTLESS_BELOW, MOSTLY_ASLEEP = 0.15, 0.5
_NEARLY_ALL = 0.999
_IDLE_WORKERS_FRACTION = 0.2  # a few always finish an epoch before the others


@dataclass(frozen=True, kw_only=True)
class Loading:
    """Means over the judged time, in threads."""

    workers: int | None
    """0 where the training thread loads, and `None` where the framework chooses."""
    idle_workers: int
    """Others, to which an iterable dataset gives nothing."""
    running: float
    queued: float
    """For a core."""
    blocked: float
    opening: float
    sleeping: float
    """On something else, such as the network, while it is being waited for."""
    asleep_fraction: float | None
    restart_fraction: float
    """Of the time: the waits at epoch boundaries, less the making of each first batch."""

    @property
    def blocked_fraction(self) -> float:
        return self.blocked / (self.blocked + self.running) if self.blocked else 0


def loading_of(feed: JobFeed, rank: Rank) -> Loading:
    training, seconds = rank.training, feed.judged_s
    has_processes = rank.workers.alive_s > 0
    use = rank.workers if has_processes else rank.own
    workers = training.loader.workers if training else None
    if workers is None and has_processes:
        workers = max(1, round(use.alive_s / seconds))
    idle_workers = _idle_workers(rank, seconds)
    workers = workers and workers - idle_workers
    running = use.cpu_s / seconds
    if training and workers == 0 and not has_processes:
        running = training.steady_wait_cpu_s / (training.phases_s.get("steady") or seconds)
    queued, blocked = (use.run_queue_s or 0) / seconds * has_processes, use.blocked_s / seconds
    sleeping = restart_fraction = 0.0
    if training and workers == 0 and not has_processes:
        sleeping = max(0, (training.wait_fraction or 0) - running - blocked)
    elif (use.asleep_fraction or 0) >= MOSTLY_ASLEEP and has_processes:
        sleeping = max(0, (workers or 0) - running - queued - blocked)
    if training and training.loader.is_persistent is False and workers and training.batches:
        making_s = (running + queued + blocked) * training.judged_s / training.batches
        restart_s = max(0, training.boundary_wait_s - training.epoch_boundaries * making_s)
        restart_fraction = min(restart_s / training.judged_s, _NEARLY_ALL)
    return Loading(
        workers=workers,
        idle_workers=idle_workers,
        running=running,
        queued=queued,
        blocked=blocked,
        opening=use.opening_s / seconds,
        asleep_fraction=rank.workers.asleep_fraction,
        sleeping=sleeping,
        restart_fraction=restart_fraction,
    )


def _idle_workers(rank: Rank, seconds: float) -> int:
    training = rank.training
    if not (training and training.loader.is_iterable and (workers := training.loader.workers)):
        return 0
    # Failing the loader's own count: a worker with nothing to give exits, or lies dormant.
    active = training.active_workers or rank.workers.alive_s / seconds or workers
    idle = workers - max(1, round(active))
    return idle if idle >= _IDLE_WORKERS_FRACTION * workers else 0
