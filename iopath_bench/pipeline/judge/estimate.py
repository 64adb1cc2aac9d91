"""How much of a job's time is lost to its input, where no ceiling was measured."""

import math

from msgspec.structs import replace

from iopath_bench.pipeline.judge.loading import MOSTLY_ASLEEP, RESTLESS_BELOW
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.record.job import JobFeed, Loop, Rank, Training

MIN_JUDGED_S = 1.0
_MIN_JUDGED_FROM_OUTSIDE_S = 2.0  # threads' states are only sampled
_MIN_PYTHON_FRACTION = 0.75
_CORES_UNDER_THE_GIL = 0.6, 1.4
_MIN_BLOCKED_THREADS, _MIN_LOADING_THREADS, _MIN_STEP_THREADS = 0.25, 0.05, 0.25
_BUSY_GPU_IDLE_FRACTION = 0.02  # NVML reads 98% to 100% of a GPU that never waits
_MIN_UNTIMED_STEPS = 20  # warming up a compiler or a CUDA graph takes fewer
_PRELOAD_WAIT_FRACTION = 0.9
_BETWEEN_EVALUATIONS_FRACTION = 0.2
_MIN_LOOP_FRACTION = 0.1


def with_estimated_starvation(known: Measurements, job: JobFeed) -> Measurements:
    small = known.thresholds.warn_starved_fraction
    shares = [
        _from_inside(known, job, rank, rank.training)
        if rank.training
        else _from_outside(known, job, rank)
        for rank in job.ranks
    ]
    job = replace(
        job,
        consumer="gpu" if any(rank.gpu_address for rank in job.ranks) else "cpu",
        ranks=tuple(replace(r, starved_fraction=s) for r, s in zip(job.ranks, shares, strict=True)),
    )
    is_doubtful = any(is_in_doubt(job, training, small) for training in job.trainings)
    rate = None if is_doubtful else job.overall_samples_per_s
    known = known.concluding(consumer=job.consumer, ranks=job.ranks, delivered_samples_per_s=rate)
    judged = [share for share in shares if share is not None]
    worst = max([*judged, _lost_in_lockstep(job)])
    if not judged or (worst < small and None in shares):  # the one unjudged may be the starved one
        return known
    is_short = _hidden_fraction(known, job) >= small
    return known.concluding(starved_fraction=worst, starved_is_lower_bound=is_short)


def _from_inside(known: Measurements, job: JobFeed, rank: Rank, training: Training) -> float | None:
    """Time in `next()` alone can be far out either way, so the GPU has its say."""
    small, wait = known.thresholds.warn_starved_fraction, training.wait_fraction
    if wait is None or training.judged_s < MIN_JUDGED_S or is_in_doubt(job, training, small):
        return None
    # The step itself can wait for a core or for the GIL, which `next()` does not show.
    if (idle := job.gpu_idle_fraction(rank)) is None:
        if wait < small and holds_the_gil(job, rank):
            return None
        return wait + (1 - wait) * _behind_workers(job, rank, rank.own.main_run_queue_s or 0)
    if training.loader.framework == "tensorflow":  # its threads cannot be told from the step's
        is_the_load = known.machine.usable_cores > 1
    else:
        resting = rank.workers.asleep_fraction
        is_busy = resting is not None and resting < MOSTLY_ASLEEP
        is_the_load = is_busy and rank.workers.cpu_s > rank.own.cpu_s
    if (known.cores_are_full and is_the_load) or holds_the_gil(job, rank):
        return idle
    return min(wait, idle)  # while the thread waits, the GPU works through its queue


def _from_outside(known: Measurements, job: JobFeed, rank: Rank) -> float | None:
    if job.judged_s < _MIN_JUDGED_FROM_OUTSIDE_S:
        return None
    small, idle = known.thresholds.warn_starved_fraction, job.gpu_idle_fraction(rank)
    if (idle is not None and idle < small) or loader_never_rests(known, job, rank):
        return idle
    # With workers to load for it, a training thread that waits for input is asleep.
    loading = (rank.workers.cpu_s + rank.workers.blocked_s) / job.judged_s
    asleep = rank.own.asleep_fraction if loading >= _MIN_LOADING_THREADS else None
    return asleep if asleep is not None and asleep < small else None


def loader_never_rests(known: Measurements, job: JobFeed, rank: Rank) -> bool:
    """A loader rests whenever its queue is full. One that never does is being waited for."""
    if rank.training:
        return holds_the_gil(job, rank)
    if job.judged_s < _MIN_JUDGED_FROM_OUTSIDE_S:
        return False
    if (resting := rank.workers.asleep_fraction) is not None:
        return resting < RESTLESS_BELOW
    is_blocked = rank.own.blocked_s >= _MIN_BLOCKED_THREADS * job.judged_s
    is_short_of_cores = known.machine.usable_cores > 1 and known.cores_are_full
    return job.gpu_idle_fraction(rank) is not None and (is_blocked or is_short_of_cores)


def holds_the_gil(job: JobFeed, rank: Rank) -> bool:
    """Its pipeline is always inside Python, and at work there: not asleep on I/O."""
    if rank.training is None or (rank.training.python_fraction or 0) < _MIN_PYTHON_FRACTION:
        return False
    cores = (rank.own.cpu_s - rank.own.main_cpu_s) / (job.judged_s or math.inf)
    return _CORES_UNDER_THE_GIL[0] <= cores <= _CORES_UNDER_THE_GIL[1]


def _lost_in_lockstep(job: JobFeed) -> float:
    """NVML counts a rank that waits in NCCL as busy, so each rank shows only its own part."""
    waits = [
        (r.training.wait_fraction or 0, r.starved_fraction or 0) for r in job.ranks if r.training
    ]
    felt = sum(map(min, waits))  # a GPU that works through its queue hides the rest
    if not (felt and job.lockstep_wait_s):
        return 0
    some_rank_waits = min(1, job.lockstep_wait_s / max(one.judged_s for one in job.trainings))
    return some_rank_waits * felt / sum(wait for wait, _ in waits)


def _hidden_fraction(known: Measurements, job: JobFeed) -> float:
    """How much more time could be lost to the input than the estimate shows."""
    if job.consumer != "gpu":
        return max(_slowing_of_the_step(known, job, rank) for rank in job.ranks)
    if job.trainings:
        return 0
    # From outside, nothing shows whether the ranks wait at the same steps or in turn.
    idles = [max(0, (one.starved_fraction or 0) - _BUSY_GPU_IDLE_FRACTION) for one in job.ranks]
    return sum(idles) - max(idles)


def _slowing_of_the_step(known: Measurements, job: JobFeed, rank: Rank) -> float:
    """A step on several threads stalls whenever any one of them waits for a core."""
    own = rank.own
    if not job.judged_s or own.cpu_s - own.main_cpu_s < _MIN_STEP_THREADS * job.judged_s:
        return 0
    if rank.training and rank.training.loader.maps:  # tf.data's threads look like the step's
        return float(known.cores_are_full)
    return _behind_workers(job, rank, (own.run_queue_s or 0) - (own.main_run_queue_s or 0))


def _behind_workers(job: JobFeed, rank: Rank, queued_s: float) -> float:
    """A wait for a core as a share of the time, less the part that others and waking explain."""
    if not (workers_s := rank.workers.cpu_s):
        return 0
    others_s = (
        (job.evidence.other_cores or 0) + (job.evidence.idle_steal_cores or 0)
    ) * job.judged_s
    return (
        min(queued_s * workers_s / (workers_s + others_s), workers_s, job.judged_s) / job.judged_s
    )


def is_in_doubt(job: JobFeed, training: Training, small: float) -> bool:
    """The loop that was timed may not be the one that trains, and so gives no verdict."""
    return trains_elsewhere(job, training, small) or bool(conflicting_loops(training, small))


def trains_elsewhere(job: JobFeed, training: Training, small: float) -> bool:
    """The timed loader only evaluates or preloads, and so says nothing of the training's input."""
    timed, untimed = training.timed_backward_passes or 0, training.untimed_backward_passes or 0
    loader, wait = training.loader, training.wait_fraction or 0
    if untimed >= _MIN_UNTIMED_STEPS and untimed > timed:
        return True
    if loader.is_training or (timed and not loader.is_evaluation):
        return False
    is_a_preload = wait > _PRELOAD_WAIT_FRACTION and training.epilogue_s > training.judged_s
    if is_a_preload or "other-thread" in job.blind_spots:
        return True
    if loader.is_evaluation:
        has_gaps = training.between_loops_s > _BETWEEN_EVALUATIONS_FRACTION * training.judged_s
        return has_gaps or "in-graph" in job.blind_spots
    return training.between_loops_s > training.phases_s.get("steady", 0) and wait < small


def conflicting_loops(training: Training, small: float) -> tuple[Loop, Loop] | None:
    """One that is fed and one that is not, where either could be the evaluation."""
    min_s = _MIN_LOOP_FRACTION * training.judged_s
    loops = [loop for loop in training.unsorted_loops if loop.duration_s >= min_s]
    loops.sort(key=lambda loop: loop.wait_fraction)
    if len(loops) < 2 or (training.wait_fraction or 0) < small:
        return None
    fed, starved = loops[0], loops[-1]
    return (fed, starved) if fed.wait_fraction < small <= starved.wait_fraction / 2 else None
