"""Where one rank's loading time goes, whichever threads do the loading."""

from dataclasses import dataclass

from iopath_bench.pipeline.record.job import Rank, Training

RESTLESS_BELOW, MOSTLY_ASLEEP = 0.15, 0.5
_MAX_RESTART_FRACTION = 0.999
_MIN_IDLE_FRACTION = 0.2  # a few workers always finish an epoch before the others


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

    @property
    def is_mostly_asleep(self) -> bool:
        return (self.asleep_fraction or 0) >= MOSTLY_ASLEEP


def loading_of(rank: Rank, seconds: float) -> Loading:
    training, has_processes = rank.training, rank.workers.alive_s > 0
    use = rank.workers if has_processes else rank.own
    workers = training.loader.workers if training else None
    if workers is None and has_processes:
        workers = max(1, round(use.alive_s / seconds))
    idle_workers = _idle_workers(rank, seconds)
    workers = workers and workers - idle_workers
    running, blocked, sleeping = use.cpu_s / seconds, use.blocked_s / seconds, 0.0
    queued = (rank.workers.run_queue_s or 0) / seconds
    if training and workers == 0 and not has_processes:
        running = training.steady_wait_cpu_s / (training.phases_s.get("steady") or seconds)
        sleeping = max(0, (training.wait_fraction or 0) - running - blocked)
    elif (rank.workers.asleep_fraction or 0) >= MOSTLY_ASLEEP:
        sleeping = max(0, (workers or 0) - running - queued - blocked)
    at_work = running + queued + blocked
    return Loading(
        workers=workers,
        idle_workers=idle_workers,
        running=running,
        queued=queued,
        blocked=blocked,
        opening=use.opening_s / seconds,
        sleeping=sleeping,
        asleep_fraction=rank.workers.asleep_fraction,
        restart_fraction=_restart_fraction(training, at_work) if training and workers else 0,
    )


def _restart_fraction(training: Training, threads_at_work: float) -> float:
    if training.loader.is_persistent is not False or not training.batches:
        return 0
    batch_s = threads_at_work * training.judged_s / training.batches
    restart_s = max(0, training.boundary_wait_s - training.epoch_boundaries * batch_s)
    return min(restart_s / training.judged_s, _MAX_RESTART_FRACTION)


def _idle_workers(rank: Rank, seconds: float) -> int:
    training = rank.training
    if not (training and training.loader.is_iterable and (workers := training.loader.workers)):
        return 0
    # Failing the loader's own count: a worker with nothing to give exits, or lies dormant.
    active = training.active_workers or rank.workers.alive_s / seconds or workers
    idle = workers - max(1, round(active))
    return idle if idle >= _MIN_IDLE_FRACTION * workers else 0
