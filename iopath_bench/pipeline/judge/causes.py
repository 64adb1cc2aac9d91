"""Why a job is starved. Each rule gives its bottleneck, its words and its remedy in one place."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from iopath_bench.core import units
from iopath_bench.pipeline.judge import storage
from iopath_bench.pipeline.judge.cores import is_cpu_bound
from iopath_bench.pipeline.judge.estimate import holds_the_gil
from iopath_bench.pipeline.judge.loading import RESTLESS_BELOW, Loading
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.record.feed import Bottleneck
from iopath_bench.pipeline.record.job import JobFeed, Training


class Cause(NamedTuple):
    bottleneck: Bottleneck
    message: str
    advice: str | None = None
    remedies: tuple[str, ...] = ()
    """The ids of the fixes that the advice amounts to."""


_UNDECIDED = Cause("unknown", "The evidence does not decide.")
_OWN_CORE = "leave the training process a core of its own, and move work out of it."
_CONTENTION = Cause(
    "contention",
    "Contention: each stage is fast enough alone, and they slow each other down.",
    _OWN_CORE,
)
_MORE_SHARDS = "split the dataset into more shards, and then add workers."
_STORAGE = {
    "storage-bandwidth": (
        "Storage bandwidth",
        "use faster storage, smaller files, or enough memory to cache the dataset.",
    ),
    "storage-iops": (
        "Storage IOPS",
        "pack the files into large shards, or use a volume with more IOPS.",
    ),
    "storage-latency": (
        "Storage latency",
        "use more workers than cores, or pack the files into large shards.",
    ),
    "unknown": (
        "Storage",
        "run `iopath storage` on the data's file system, once the job has ended.",
    ),
}
_DECODER_AT_ITS_LIMIT_FRACTION = 0.9
_UNPACKING_FRACTION = 1 / 3  # the rest of a hand-over is spent on the worker's side


def find_cause(known: Measurements) -> Cause:
    """The first that applies."""
    cause = next(_causes(known))
    if known.idle_workers and "more-shards" not in cause.remedies:  # they would limit next
        message = f"{cause.message} There are also too few shards: {_yielding(known)}."
        return cause._replace(message=message)
    return cause


def _causes(known: Measurements) -> Iterator[Cause]:
    job, loading, training = known.job, known.loading, known.training
    if not (loading or known.stages):
        yield _UNDECIDED
    yield from _in_the_step(known)
    if loading and training:
        yield from _at_epoch_boundaries(training, loading)
    if storage.storage_limits(known):
        yield _storage(known)
    delivered = known.feed.delivered_samples_per_s or 0
    yield from _gpu_decoder(known, slower_than=delivered / _DECODER_AT_ITS_LIMIT_FRACTION)
    yield from _short_of_cores(known)
    if known.workers == 0 or known.idle_workers:
        yield _too_few_workers(known)
    if job and loading:
        yield from _in_the_hand_over(known, job, loading)
    elif stages := known.stages:
        if stages.decode.samples_per_s >= (ceiling := stages.ceiling.samples_per_s):
            # It is contention only if no stage on the GPU's side is too slow alone, either.
            yield from _gpu_decoder(known, slower_than=ceiling)
            if (known.feed.rate("copy") or math.inf) < ceiling:
                yield _transfer(known)
            yield _CONTENTION
        if is_cpu_bound(stages.decode, known.machine):
            yield _cpu(known)
    yield _too_few_workers(known)


def _in_the_step(known: Measurements) -> Iterator[Cause]:
    """Time that is lost without being spent in waiting for a batch."""
    feed, job, is_full = known.feed, known.job, known.cores_are_full
    if job and holds_the_gil(job, job.worst_rank) and not is_full:
        yield Cause(
            "contention",
            "The GIL: the pipeline calls Python, so its calls and the step take turns.",
            "replace tf.py_function and tf.numpy_function with TensorFlow's own operations.",
        )
    if not ((ceiling := feed.ceiling_samples_per_s) and (rate := feed.delivered_samples_per_s)):
        return
    copy_s = 1 / (feed.rate("copy") or math.inf) - (1 / ceiling if known.overlaps_the_copy else 0)
    if copy_s > 0 and copy_s >= (1 / rate - 1 / ceiling) / 2:
        yield _transfer(known)
    waits_little = known.training and (known.training.wait_fraction or 0) < (1 - rate / ceiling) / 3
    if waits_little and (not is_full or _shares_cores_with_a_fast_loader(known)):
        message = "Contention: the loop hardly waits, and yet the step is slower beside the loader."
        yield Cause("contention", message, _OWN_CORE)


def _transfer(known: Measurements) -> Cause:
    message = "The host-to-device copy: each step waits for its batch to cross the link to the GPU."
    if known.overlaps_the_copy:  # ImageLoader already follows all of the usual advice
        return Cause("transfer", message, "check the GPU's link with `iopath check-links`.")
    pin = "pin the batches, " if known.loader and not known.loader.is_pinned else ""
    advice = f"{pin}send uint8 and normalise on the GPU, or copy on a second stream."
    return Cause("transfer", message, advice)


def _shares_cores_with_a_fast_loader(known: Measurements) -> bool:
    decode, ceiling = known.feed.rate("decode"), known.feed.ceiling_samples_per_s
    return known.feed.consumer == "cpu" and bool(decode and ceiling and decode >= ceiling)


def _at_epoch_boundaries(training: Training, loading: Loading) -> Iterator[Cause]:
    count = max(1, training.epoch_boundaries)
    wait, epoch = (units.duration(s / count) for s in (training.boundary_wait_s, training.judged_s))
    cost = f"{wait} of each {epoch} epoch"
    if loading.restart_fraction > (training.wait_fraction or 0) / 2:
        yield Cause(
            "workers",
            f"The workers restart for each epoch, which takes {cost}.",
            "pass persistent_workers=True to the DataLoader.",
            ("persistent-workers",),
        )
    if training.steady_wait_s < training.wait_s / 4 and _has_long_epochs(training):
        yield Cause(
            "workers",
            f"The loader starts each epoch empty, and filling it takes {cost}.",
            "let it run on across epochs: a sampler that repeats, or tf.data's repeat().",
        )


def _has_long_epochs(training: Training) -> bool:
    """In an epoch no longer than the queue, a slow loader's every wait falls at a boundary."""
    epoch_batches = training.batches / max(1, training.epoch_boundaries)
    return epoch_batches > 2 * training.loader.queue_batches + 2


def _storage(known: Measurements) -> Cause:
    kind, proof = storage.kind_of_limit(known)
    if known.loading:
        share = units.percent(known.loading.blocked_fraction)
        symptom = f"the loader waits for files for {share} of its time"
    elif kind == "unknown":  # a slow stage alone proves less than threads that wait
        return _UNDECIDED
    else:
        symptom = f"the loader's reads get {reads_in_words(known)}"
    label, advice = _STORAGE[kind]
    message = f"{label}: {symptom}, {proof}."
    if kind != "storage-latency":
        return Cause(kind, message, advice, ("faster-storage",))
    advice = _MORE_SHARDS if known.lacks_shards else advice
    return Cause(kind, message, advice, ("faster-storage", "more-workers"))


def reads_in_words(known: Measurements) -> str:
    rate = known.feed.rate("storage") or 0
    return (
        f"{units.number(rate)} samples/s ({units.bandwidth(rate * (known.feed.sample_bytes or 0))})"
    )


def _gpu_decoder(known: Measurements, *, slower_than: float) -> Iterator[Cause]:
    if (own := known.own) and own.decodes_on_gpu and own.gpu_decoding:
        rate = own.gpu_decoding.samples_per_s
        if rate * own.rank_count <= slower_than:
            yield Cause(
                "contention",
                f"The GPU's decoder: beside the training step, it makes {units.number(rate)} "
                "samples/s at most.",
                "decode on the CPU (--loader fast), or store smaller images.",
            )


def _short_of_cores(known: Measurements) -> Iterator[Cause]:
    loading, job_cores = known.loading, known.counters.job_cores or 0
    if known.workers == 0 and known.cores_each >= 2:
        yield _too_few_workers(known)  # cores may look busy, with the framework's threads spinning
    if known.cores_are_full:
        # Where other programs fill the cores, idle workers would hold it back without them too.
        if known.idle_workers and job_cores < known.machine.usable_cores / 2:
            yield _too_few_workers(known)
        if _shares_cores_with_a_fast_loader(known):
            yield _CONTENTION._replace(remedies=("more-cores",))
        yield _cpu(known)
    if loading and not loading.is_mostly_asleep and loading.queued > loading.running / 2:
        if known.job and "cgroup" in known.job.blind_spots:  # a quota would look the same
            yield _UNDECIDED
        yield Cause(
            "cpu",
            "CPU: the workers queue for the cores that they may use, while others are free.",
            "widen their affinity, or that of their rank.",
        )
    if known.counters.free_cores is None:
        yield _UNDECIDED


def _cpu(known: Measurements) -> Cause:
    return Cause(
        "cpu",
        f"CPU: no core is free, and this job gets {_cores_used(known)}.",
        "give the job more cores, or make each sample cheaper to load.",
        ("more-cores",),
    )


def _cores_used(known: Measurements) -> str:
    used = units.number(round(known.counters.job_cores or 0, 2))
    return f"{used} of the {units.count(known.machine.usable_cores, 'usable core')}"


def _in_the_hand_over(known: Measurements, job: JobFeed, loading: Loading) -> Iterator[Cause]:
    """The workers are enough, and their batches do not reach the step in time."""
    training, lost = known.training, job.starved_fraction or 0
    can_pin = job.consumer == "gpu" and training and training.loader.is_pinned is False
    pin = ", or pass pin_memory=True" if can_pin else ""
    if training and training.steady_wait_cpu_s > _UNPACKING_FRACTION * training.steady_wait_s:
        if loading.asleep_fraction is None:
            yield _no_workers(known)
        yield Cause(
            "contention",
            "The training thread: it spends its wait unpacking what the workers send.",
            f"send fewer and larger tensors: bigger batches, and no small objects{pin}.",
        )
    if (worst := job.worst_rank.starved_fraction or 0) < lost / 2:
        yield Cause(
            "workers",
            f"Late batches: no rank waits for more than {units.percent(worst)} of its time, but "
            "they are late in turn, and each step waits for the last.",
            "queue more batches ahead (prefetch_factor), or even out the samples' cost.",
        )
    if training and (loading.asleep_fraction or 0) >= RESTLESS_BELOW and _has_long_epochs(training):
        waited_s = training.steady_wait_s - training.steady_wait_cpu_s
        if waited_s < lost * training.judged_s / 2:
            yield Cause(
                "contention",
                "Overheads: the workers keep up, and the time goes in taking their batches, "
                "starting epochs and waiting for a core.",
                f"send smaller batches (uint8, not float32){pin}.",
            )


def _too_few_workers(known: Measurements) -> Cause:
    loader, loading, workers = known.loader, known.loading, known.workers
    if workers == 0:
        return _no_workers(known)
    if known.idle_workers:
        advice = "split the dataset into more shards of like size, at least one for each worker."
        return Cause("workers", f"Too few shards: {_yielding(known)}.", advice, ("more-shards",))
    if known.lacks_shards:
        message = "Too few shards: a further worker would have none to read, and the job uses"
        return Cause("workers", f"{message} {_cores_used(known)}.", _MORE_SHARDS, ("more-shards",))
    if loader and loader.is_opaque:
        return Cause(
            "workers",
            "Cores are free, and the loader does not use them.",
            "make more batches at once, and ahead of the step. If it wraps a DataLoader, hand "
            "iopath that, so that it can see the workers and their shards.",
        )
    if loading and loading.is_mostly_asleep:
        is_dataloader = loader is None or loader.is_dataloader
        return _needs_workers(
            known,
            f"The workers sleep for {units.percent(loading.asleep_fraction or 0)} of their time, "
            "and not on files: on the network, a lock, or one slow sample.",
            "; for slow samples, pass in_order=False" if is_dataloader else "",
        )
    count = f"with {workers}, " if workers else ""
    return _needs_workers(known, f"Too few workers: {count}the job uses {_cores_used(known)}.")


def _no_workers(known: Measurements) -> Cause:
    return _needs_workers(known, "No workers: the training thread loads every batch itself.")


def _needs_workers(known: Measurements, message: str, more_advice: str = "") -> Cause:
    advice = f"raise {known.workers_setting}"
    if known.loader and known.loader.lacks_prefetch:
        advice += ", and add prefetch()"
    if known.loader and known.loader.is_iterable:
        advice += ", and give each worker shards of its own"
    return Cause("workers", message, f"{advice}{more_advice}.", ("more-workers",))


def _yielding(known: Measurements) -> str:
    active = known.workers or 0
    verb = "yields" if active == 1 else "yield"
    return f"only {active} of the {active + known.idle_workers} workers {verb} samples"
