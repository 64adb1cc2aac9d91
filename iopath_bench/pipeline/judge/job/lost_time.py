"""How much of a watched job's time is lost to its input. Always an estimate."""

import math

from iopath_bench.pipeline.judge.feed.bottleneck import cores_are_full
from iopath_bench.pipeline.judge.job.doubts import is_in_doubt
from iopath_bench.pipeline.judge.job.loading import RESTLESS_BELOW
from iopath_bench.pipeline.record.job import JobFeed, Rank
from iopath_bench.system.record.machine import Machine

MIN_JUDGED_S = 1.0
_MIN_SECONDS_FROM_OUTSIDE = 2.0  # threads' states are only sampled
_MOSTLY, _NEARLY_ALWAYS = 0.5, 0.75
_CORES_UNDER_THE_LOCK = 0.6, 1.4
_BLOCKED_THREADS = 0.25
_MIN_LOADING_THREADS = 0.05
_BUSY_GPU_IDLE_FRACTION = 0.02  # NVML reads 98% to 100% of a GPU that never waits
_STEP_THREAD_CORES = 0.25


def gpu_idle_fraction(feed: JobFeed, rank: Rank) -> float | None:
    """Another program's kernels would hide this job's idleness."""
    return None if "shared-gpu" in feed.blind_spots else rank.gpu_idle_fraction


def estimated_loss(feed: JobFeed, rank: Rank, machine: Machine, small: float) -> float | None:
    """Time in `next()` alone can be far out either way, so the GPU has its say."""
    if rank.training is None:
        return _from_outside(feed, rank, machine, small)
    wait, idle = rank.training.wait_fraction, gpu_idle_fraction(feed, rank)
    if wait is None or rank.training.judged_s < MIN_JUDGED_S:
        return None
    if is_in_doubt(feed, rank.training, small):
        return None
    # The step itself can wait for a core or for the interpreter, which `next()` does not show.
    if idle is None:
        if wait < small and holds_the_interpreter(feed, rank):
            return None
        return wait + (1 - wait) * _behind_workers(feed, rank, rank.own.main_run_queue_s or 0)
    if _loader_crowds_the_step(feed, rank, machine) or holds_the_interpreter(feed, rank):
        return idle
    return min(wait, idle)  # while the thread waits, the GPU works through its queue


def lockstep_wait_fraction(feed: JobFeed) -> float:
    """Of the time: that in which some rank waits for its batch, and so holds up the others."""
    judged_s = max((training.judged_s for training in feed.trainings), default=0)
    return min(1, feed.lockstep_wait_s / judged_s) if feed.lockstep_wait_s and judged_s else 0


def lost_in_lockstep(feed: JobFeed) -> float:
    """NVML counts a rank that waits in NCCL as busy, so each rank shows only its own part."""
    ranks = [rank for rank in feed.ranks if rank.training]
    waits = [rank.training.wait_fraction or 0 for rank in ranks if rank.training]
    # A GPU that works through its queue hides the rest.
    felt = sum(min(w, r.starved_fraction or 0) for w, r in zip(waits, ranks, strict=True))
    return lockstep_wait_fraction(feed) * felt / sum(waits) if felt else 0


def hidden_fraction(feed: JobFeed, machine: Machine) -> float:
    """How much more time could be lost to the input than the estimate shows."""
    if feed.consumer != "gpu":
        return max((_slowing_of_the_step(feed, rank, machine) for rank in feed.ranks), default=0)
    if feed.trainings:
        return 0
    # From outside, nothing shows whether the ranks wait at the same steps or in turn.
    idles = [max(0, (one.starved_fraction or 0) - _BUSY_GPU_IDLE_FRACTION) for one in feed.ranks]
    return sum(idles) - max(idles)


def unexplained_idle_fraction(feed: JobFeed) -> float | None:
    """Of the idlest GPU, beyond the time that is lost to the input."""
    idles = [idle for rank in feed.ranks if (idle := gpu_idle_fraction(feed, rank)) is not None]
    if not idles or feed.starved_fraction is None or feed.judged_s < MIN_JUDGED_S:
        return None
    return max(idles) - feed.starved_fraction


def seen_headroom_fraction(feed: JobFeed, *, lacks_cores: bool) -> float:
    """The part of the lost time that the training thread was seen to have no use for.

    A GPU also idles for reasons that no input cures, so its idleness alone would promise too much.
    """
    rank = feed.worst_rank
    wait = (rank.training and rank.training.wait_fraction) or 0
    queued = (rank.own.main_run_queue_s or 0) / feed.judged_s if lacks_cores else 0
    return min(feed.starved_fraction or 0, wait + (1 - wait) * queued)


def _slowing_of_the_step(feed: JobFeed, rank: Rank, machine: Machine) -> float:
    """A step on several threads stalls whenever any one of them waits for a core."""
    own = rank.own
    if not feed.judged_s or own.cpu_s - own.main_cpu_s < _STEP_THREAD_CORES * feed.judged_s:
        return 0
    if rank.training and rank.training.loader.maps:  # tf.data's threads look like the step's
        return float(cores_are_full(feed.evidence, machine))
    queued_s = (own.run_queue_s or 0) - (own.main_run_queue_s or 0)
    return _behind_workers(feed, rank, queued_s)


def holds_the_interpreter(feed: JobFeed, rank: Rank) -> bool:
    """Its pipeline is always inside Python, and at work there: not asleep on I/O."""
    if rank.training is None or (rank.training.python_fraction or 0) < _NEARLY_ALWAYS:
        return False
    cores = (rank.own.cpu_s - rank.own.main_cpu_s) / (feed.judged_s or math.inf)
    return _CORES_UNDER_THE_LOCK[0] <= cores <= _CORES_UNDER_THE_LOCK[1]


def is_stretched(feed: JobFeed, rank: Rank, machine: Machine) -> bool:
    """A loader rests whenever its queue is full. One that never does is being waited for."""
    if rank.training:
        return holds_the_interpreter(feed, rank)
    if feed.judged_s < _MIN_SECONDS_FROM_OUTSIDE:
        return False
    if (resting := rank.workers.asleep_fraction) is not None:
        return resting < RESTLESS_BELOW
    is_blocked = rank.own.blocked_s >= _BLOCKED_THREADS * feed.judged_s
    is_short_of_cores = machine.usable_cores > 1 and cores_are_full(feed.evidence, machine)
    return gpu_idle_fraction(feed, rank) is not None and (is_blocked or is_short_of_cores)


def _from_outside(feed: JobFeed, rank: Rank, machine: Machine, small: float) -> float | None:
    if feed.judged_s < _MIN_SECONDS_FROM_OUTSIDE:
        return None
    idle = gpu_idle_fraction(feed, rank)
    if (idle is not None and idle < small) or is_stretched(feed, rank, machine):
        return idle
    # With workers to load for it, a training thread that waits for input is asleep.
    loading = (rank.workers.cpu_s + rank.workers.blocked_s) / feed.judged_s
    asleep = rank.own.asleep_fraction if loading >= _MIN_LOADING_THREADS else None
    return asleep if asleep is not None and asleep < small else None


def _behind_workers(feed: JobFeed, rank: Rank, queued_s: float) -> float:
    """A wait for a core as a share of the time, less the part that other programs explain."""
    if not (workers_s := rank.workers.cpu_s):
        return 0
    others_s = (feed.evidence.other_cores or 0) * feed.judged_s
    queued_s *= workers_s / (workers_s + others_s)
    return min(queued_s, workers_s, feed.judged_s) / feed.judged_s


def _loader_crowds_the_step(feed: JobFeed, rank: Rank, machine: Machine) -> bool:
    if not cores_are_full(feed.evidence, machine):
        return False
    if rank.training and rank.training.loader.framework == "tensorflow":
        return machine.usable_cores > 1  # its loader's threads cannot be told from the step's
    resting = rank.workers.asleep_fraction
    return resting is not None and resting < _MOSTLY and rank.workers.cpu_s > rank.own.cpu_s
