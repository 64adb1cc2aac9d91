"""Why a job is starved, in more detail than a bottleneck's name gives."""

from typing import Literal

from iopath_bench.pipeline.judge.feed import bottleneck as stages
from iopath_bench.pipeline.judge.job.loading import (
    MOSTLY_ASLEEP,
    RESTLESS_BELOW,
    Loading,
    loading_of,
)
from iopath_bench.pipeline.judge.job.lost_time import holds_the_interpreter
from iopath_bench.pipeline.record.feed import Bottleneck
from iopath_bench.pipeline.record.job import JobFeed, Training
from iopath_bench.system.record.machine import Machine

Reason = Literal[
    "restarts",
    "refills",
    "storage",
    "full-cores",
    "pinned-workers",
    "no-workers",
    "few-workers",
    "few-shards",
    "late-batches",
    "sleeping-workers",
    "unknown-loader",
    "receiving",
    "overheads",
    "python-ops",
    "slowed-step",
    "copy",
    "unseen",
]
_BOTTLENECKS: dict[Reason, Bottleneck] = {
    "restarts": "workers",
    "refills": "workers",
    "full-cores": "cpu",
    "pinned-workers": "cpu",
    "no-workers": "workers",
    "few-workers": "workers",
    "few-shards": "workers",
    "late-batches": "workers",
    "sleeping-workers": "workers",
    "unknown-loader": "workers",
    "receiving": "contention",
    "overheads": "contention",
    "python-ops": "contention",
    "slowed-step": "contention",
    "copy": "transfer",
    "unseen": "unknown",
}
_MOSTLY = 0.5
_BLOCKED_FRACTION = 0.25
_AT_THE_CAP_FRACTION = 0.8
_MAX_PROBE_GAIN = 3
_FEW_WORKERS_FOR_EACH_CORE = 0.75
_UNPACKING_FRACTION = 1 / 3  # the rest of a hand-over is spent on the worker's side


def bottleneck_for(reason: Reason, feed: JobFeed, machine: Machine) -> Bottleneck:
    return _storage_limit(feed, machine) if reason == "storage" else _BOTTLENECKS[reason]


def find_reason(feed: JobFeed, machine: Machine) -> Reason:
    """For a job that is starved. The first that applies."""
    if not feed.ranks or not feed.judged_s:
        return "unseen"
    rank = feed.worst_rank
    loading, is_full = loading_of(feed, rank), stages.cores_are_full(feed.evidence, machine)
    if holds_the_interpreter(feed, rank) and not is_full:
        return "python-ops"
    return (
        _outside_the_loader(feed, is_full=is_full)
        or (rank.training and _at_epoch_boundaries(rank.training, loading))
        or _lacking(feed, loading, machine, is_full=is_full)
        or _inside_the_loader(feed, rank.training, loading)
    )


def cap_reached(feed: JobFeed) -> Bottleneck | None:
    """Of the job's own cgroups."""
    disks = {disk.name: disk for disk in feed.disks}
    for limit in feed.io_limits:
        disk = disks[limit.device]
        if limit.read_iops and disk.reads_per_s >= _AT_THE_CAP_FRACTION * limit.read_iops:
            return "storage-iops"
        most = limit.read_bytes_per_s
        if most and disk.read_bytes_per_s >= _AT_THE_CAP_FRACTION * most:
            return "storage-bandwidth"
    return None


def lacks_shards(feed: JobFeed, loading: Loading) -> bool:
    """A further worker would have nothing to read."""
    shards = shards_for_each_rank(feed)
    return bool(loading.idle_workers or (shards and shards <= (loading.workers or 0)))


def shards_for_each_rank(feed: JobFeed) -> int | None:
    training = feed.worst_rank.training
    shards = training.loader.shards if training else None
    return shards and max(1, shards // len(feed.ranks))


def _outside_the_loader(feed: JobFeed, *, is_full: bool) -> Reason | None:
    """Only a true ceiling can show a loss that is not spent waiting."""
    ceiling, delivered = feed.ceiling_samples_per_s, feed.delivered_samples_per_s
    training = feed.worst_rank.training
    if not (ceiling and delivered and training):
        return None
    if stages.copy_explains_most_of_the_loss(feed, ceiling, delivered):
        return "copy"
    waits_little = (training.wait_fraction or 0) < (1 - delivered / ceiling) / 3
    is_fast_alone = (feed.rate("decode") or 0) >= ceiling
    shares_cores = feed.consumer == "cpu" and is_fast_alone
    return "slowed-step" if waits_little and (not is_full or shares_cores) else None


def _at_epoch_boundaries(training: Training, loading: Loading) -> Reason | None:
    if loading.restart_fraction > _MOSTLY * (training.wait_fraction or 0):
        return "restarts"
    keeps_up = training.steady_wait_s < training.wait_s / 4
    return "refills" if keeps_up and _has_long_epochs(training) else None


def _has_long_epochs(training: Training) -> bool:
    """In an epoch no longer than the queue, a slow loader's every wait falls at a boundary."""
    epoch_batches = training.batches / max(1, training.epoch_boundaries)
    return epoch_batches > 2 * training.loader.queue_batches + 2


def _lacking(feed: JobFeed, loading: Loading, machine: Machine, *, is_full: bool) -> Reason | None:
    """Storage or cores, which no setting of the loader's can give."""
    if loading.blocked_fraction >= _BLOCKED_FRACTION:
        cores_each = machine.usable_cores / len(feed.ranks)
        has_few = (
            loading.workers is not None
            and loading.workers < _FEW_WORKERS_FOR_EACH_CORE * cores_each
            and loading.blocked < loading.running
        )
        if cap_reached(feed) or not (is_full or has_few):
            return "storage"
    if loading.workers == 0 and machine.usable_cores >= 2 * len(feed.ranks):
        return "no-workers"  # the cores may look busy, but with the framework's threads spinning
    if is_full:
        # Where other programs fill the cores, idle workers would hold it back without them too.
        uses_few = (feed.evidence.job_cores or 0) < _MOSTLY * machine.usable_cores
        return "few-shards" if loading.idle_workers and uses_few else "full-cores"
    is_working = (loading.asleep_fraction or 0) < MOSTLY_ASLEEP
    if not (is_working and loading.queued > _MOSTLY * loading.running):
        return None
    return "unseen" if "cgroup" in feed.blind_spots else "pinned-workers"  # a quota looks the same


def _inside_the_loader(feed: JobFeed, training: Training | None, loading: Loading) -> Reason:
    if feed.evidence.free_cores is None:
        return "unseen"
    if loading.workers == 0:
        return "no-workers"
    if loading.idle_workers:
        return "few-shards"
    if training and training.steady_wait_cpu_s > _UNPACKING_FRACTION * training.steady_wait_s:
        return "receiving" if loading.asleep_fraction is not None else "no-workers"
    if (feed.worst_rank.starved_fraction or 0) < _MOSTLY * (feed.starved_fraction or 0):
        return "late-batches"
    if training and _workers_keep_up(feed, training, loading):
        return "overheads"
    if lacks_shards(feed, loading):
        return "few-shards"
    if (loading.asleep_fraction or 0) >= MOSTLY_ASLEEP:
        return "sleeping-workers"
    # A loader of an unknown kind may have no workers to add.
    return "unknown-loader" if training and not training.loader.framework else "few-workers"


def _workers_keep_up(feed: JobFeed, training: Training, loading: Loading) -> bool:
    """They have time to rest, and waiting for them is the lesser part of the loss."""
    waited_s = training.steady_wait_s - training.steady_wait_cpu_s
    lost_s = (feed.starved_fraction or 0) * training.judged_s
    rests = (loading.asleep_fraction or 0) >= RESTLESS_BELOW
    return rests and _has_long_epochs(training) and waited_s < _MOSTLY * lost_s


def _storage_limit(feed: JobFeed, machine: Machine) -> Bottleneck:
    """Waiting looks the same under a cap as under latency, so only more evidence decides."""
    if cap := cap_reached(feed):
        return cap
    loading = loading_of(feed, feed.worst_rank)
    if loading.opening >= _MOSTLY * loading.blocked:
        return "storage-latency"
    if stages.doublings(feed) < 1 or feed.probed_file_bytes is None:
        return "unknown"
    read_bytes = max(feed.use.requested_bytes or 0, feed.use.storage_bytes or 0)
    probed_bytes = (feed.rate("storage") or 0) * feed.probed_file_bytes * feed.judged_s
    if probed_bytes > _MAX_PROBE_GAIN * read_bytes:  # the probe did not meet what the job met
        return "unknown"
    if stages.storage_is_capped(feed, machine):
        return stages.kind_of_cap(feed, machine, feed.probed_file_bytes)
    return "storage-latency"
