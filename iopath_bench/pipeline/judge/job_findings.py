"""What a user's job does that costs it time or memory beside its input, and what was not seen."""

from collections.abc import Iterator
from typing import NamedTuple

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.judge.estimate import MIN_JUDGED_S, is_in_doubt
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.record.job import BlindSpot, JobFeed, Training, Worker

_READS_BACK = ("item", "tolist", "cpu", "numpy", "synchronize")
_MIN_SYNCING_FRACTION = 0.2
_MIN_MEMORY_POINTS = 8
_MIN_SAVING_FRACTION, _MIN_BLOCKED_FRACTION, _FULL_FRACTION = 0.1, 0.25, 0.85
_ENOUGH_BATCHES, _ENOUGH_S = 20, 3
_BLIND_SPOTS: dict[BlindSpot, str] = {
    "other-thread": "a loader is read in a background thread. Waits for that thread are not timed.",
    "in-graph": "a tf.data iterator is driven inside a graph, where its waits cannot be timed.",
    "dropped": "it fetched faster than iopath could follow, and some waits are left out.",
    "unhooked": "part of this version of the framework could not be timed.",
    "shared-gpu": "another program uses its GPU, so the GPU's idle time could not be used.",
    "other-runs": "it trained several times, one after another. The longest run is judged.",
    "cgroup": "its cgroup cannot be read from here, so a CPU quota or a cap on reads is not seen. "
    "Run iopath on the host, or in the job's own container.",
}


def job_findings(known: Measurements, job: JobFeed) -> Iterator[Finding]:
    yield from _idle_gpu(known, job)
    yield from _memory_growth(job, known.job_thresholds.warn_memory_growth_bytes)
    yield from _pauses(known, job)
    for spot in job.blind_spots:
        yield Finding("job.not-seen", "unknown", "not seen", _BLIND_SPOTS[spot], advisory=True)
    if job.starved_is_estimate and job.starved_fraction is not None and job.trainings:
        shortest = min(job.trainings, key=lambda training: training.batches)
        if shortest.batches < _ENOUGH_BATCHES or shortest.judged_s < _ENOUGH_S:
            seen = f"{units.count(shortest.batches, 'step')} in {units.duration(shortest.judged_s)}"
            message, fix = f"only {seen} were judged.", "watch it for longer."
            yield Finding("job.brief", "warn", "precision", message, fix, advisory=True)
    if code := job.exit_code:
        how = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        yield Finding("job.failed", "warn", "the job", f"it {how}.", advisory=True)


def unexplained_gpu_idle_fraction(known: Measurements, job: JobFeed) -> float:
    """Of the idlest GPU, beyond the time that is lost to the input. 0 unless it is large."""
    if job.starved_fraction is None or job.judged_s < MIN_JUDGED_S:
        return 0
    idle = (job.max_gpu_idle_fraction or 0) - job.starved_fraction
    return idle if idle >= known.job_thresholds.warn_gpu_idle_fraction else 0


def _idle_gpu(known: Measurements, job: JobFeed) -> Iterator[Finding]:
    """A healthy loop also sits in `.item()`, so that counts only while the GPU is idle."""
    if not (idle := unexplained_gpu_idle_fraction(known, job)):
        return
    training = max(job.ranks, key=lambda rank: rank.gpu_idle_fraction or 0).training
    places = training.places if training else ()
    syncs = [place for place in places if place.method in _READS_BACK]
    message = f"it is idle for {units.percent(idle)} of the time, and not because of its input."
    if (syncing := sum(place.fraction for place in syncs)) >= _MIN_SYNCING_FRACTION:
        message += (
            f" The loop spends {units.percent(syncing)} of its steps reading results back, most "
            f"in .{syncs[0].method}() at {syncs[0].where}."
        )
        fix = "keep running sums on the GPU, and read them back every few hundred steps."
        yield Finding("job.host-syncs", "warn", "GPU", message, fix)
    else:
        message += f" The loop is most often at {places[0].where}." if places else ""
        fix = "give it more work for each call: a larger batch, torch.compile, or CUDA graphs."
        yield Finding("job.gpu-idle", "warn", "GPU", message, fix)


def _memory_growth(job: JobFeed, min_bytes: int) -> Iterator[Finding]:
    if grown := [growth for growth in map(_growth, job.workers) if growth[0] >= min_bytes]:
        size, seconds = max(grown)
        message = (
            f"the memory of {len(grown)} kept growing, by up to {units.size(size)} each "
            f"in {units.duration(seconds)}."
        )
        fix = (
            "look for a cache in the dataset, or a large list or dict, which each worker slowly "
            "copies: keep such data in NumPy arrays."
        )
        yield Finding("host.memory-growth", "warn", "workers", message, fix)


def _growth(worker: Worker) -> tuple[int, float]:
    """Of its floor, after the first quarter: batches come and go, and start-up is no leak."""
    if (count := len(worker.memory)) < _MIN_MEMORY_POINTS:
        return 0, 0
    quarters = (worker.memory[count * n // 4 : count * (n + 1) // 4] for n in (1, 2, 3))
    early, middle, late = (min(points, key=lambda point: point[1]) for points in quarters)
    rises = middle[1] - early[1], late[1] - middle[1]
    is_steady = min(rises) > 0 and min(rises) >= max(rises) / 10
    return (sum(rises), late[0] - early[0]) if is_steady else (0, 0)


class Pauses(NamedTuple):
    """Shares of the time after start-up in which it does not train, each of the worst rank."""

    saving: float = 0
    evaluating: float = 0
    evaluation_wait: float = 0
    between_epochs: float = 0


def pauses_of(known: Measurements, job: JobFeed) -> Pauses:
    small = known.thresholds.warn_starved_fraction
    timed = [one for one in job.trainings if one.batches and not is_in_doubt(job, one, small)]
    if not (timed and job.starved_is_estimate):
        return Pauses()
    return Pauses(
        saving=max(one.saving_s / one.running_s for one in timed),
        evaluating=max(one.phases_s.get("evaluation", 0) / one.running_s for one in timed),
        evaluation_wait=max(one.evaluation_wait_s / one.running_s for one in timed),
        # The least, as a rank that waits for another's save does so there.
        between_epochs=min(_between_epochs_s(one) / one.running_s for one in timed),
    )


def _between_epochs_s(training: Training) -> float:
    """Less one step for each: a loop that fetches ahead takes its last after the epoch's end."""
    step_s = (training.phases_s.get("steady", 0) - training.steady_wait_s) / training.batches
    return max(0, training.between_loops_s - training.epoch_boundaries * step_s)


def _pauses(known: Measurements, job: JobFeed) -> Iterator[Finding]:
    saving, evaluating, waiting, between = pauses_of(known, job)
    small, large = known.thresholds.warn_starved_fraction, known.thresholds.fail_starved_fraction
    # Evaluation is work that the user asked for, unless it outweighs the training.
    is_minor = saving + waiting + between < large and saving + evaluating + between < 0.5
    if saving >= (_MIN_SAVING_FRACTION if is_minor else small):
        yield Finding("job.checkpoints", "warn", "checkpoints", *_saves(job, saving), is_minor)
    took = f"it took {units.percent(evaluating)} of the time"
    if waiting >= small:
        message = (
            f"{took}, and waited for its input for {units.percent(waiting / evaluating)} of that."
        )
        fix = _feeding_evaluation(known, job)
        yield Finding("job.evaluation", "warn", "evaluation", message, fix, is_minor)
    elif evaluating >= large and not is_minor:
        fix = "evaluate less often, or on fewer samples."
        yield Finding("job.evaluation", "warn", "evaluation", f"{took}.", fix)
    if between >= small and not is_minor:
        message = f"work outside the loop took {units.percent(between)} of the time."
        fix = "look at what runs after each epoch, such as metrics, plots or saving with pickle."
        yield Finding("job.between-epochs", "warn", "between epochs", message, fix)


def _saves(job: JobFeed, share: float) -> tuple[str, str]:
    savers = ((rank.training, rank.saving) for rank in job.ranks if rank.training)
    training, use = max(savers, key=lambda saver: saver[0].saving_s)
    took = f"{units.count(training.checkpoints, 'save')} took {units.percent(share)} of the time"
    seldom = f"save {'less often, or ' if training.checkpoints > 1 else ''}in the background"
    queued = blocked = 0.0
    if use and use.alive_s:
        queued, blocked = (use.main_run_queue_s or 0) / use.alive_s, use.blocked_s / use.alive_s
    if (training.checkpoint_cpu_s or 0) / training.saving_s + queued >= 0.5:
        fix = f"{seldom}. Compression and many small tensors both cost CPU time."
        return f"{took}, mostly busy on the CPU.", fix
    if blocked >= _MIN_BLOCKED_FRACTION:
        return f"{took}, much of it waiting for storage.", f"{seldom}, or to a faster disk."
    return f"{took}.", f"{seldom}."


def _feeding_evaluation(known: Measurements, job: JobFeed) -> str:
    training = max(job.trainings, key=lambda one: one.evaluation_wait_s)
    loader = training.evaluation_loader
    cheaper = "evaluate less often, or make its samples cheaper to load."
    if loader is None or loader.workers is None:
        return cheaper
    is_starting = (training.evaluation_start_wait_s or 0) >= training.evaluation_wait_s / 2
    if loader.workers and is_starting and loader.is_persistent is False:
        return "keep its loader's workers between evaluations (persistent_workers=True)."
    if (
        loader.workers
        and (job.evaluation_cores or 0) >= _FULL_FRACTION * known.machine.usable_cores
    ):
        return f"no core is free meanwhile: {cheaper}"
    if loader.workers and is_starting:
        return "most of that is for each evaluation's first batch: evaluate less often."
    more = f"more than its {units.count(loader.workers, 'worker')}" if loader.workers else "workers"
    shards = ", and its dataset a shard for each" if loader.is_iterable else ""
    return f"give its loader {more} ({loader.workers_setting}){shards}."
