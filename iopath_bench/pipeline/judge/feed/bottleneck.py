"""Names what limits a starved job, from each stage alone and from the evidence."""

import math

from iopath_bench.pipeline.record.feed import Bottleneck, Feed, FeedVerdict, Trial
from iopath_bench.system.record.evidence import Evidence
from iopath_bench.system.record.machine import Machine

# Workers hand batches over through pipes and locks, so even a saturated job leaves a little idle.
_FREE_SHARE_WHEN_SATURATED = 0.15
_GAIN_FROM_TWICE_THE_READERS = 1.225  # and so 1.5 from four times
_RUNNABLE_SHARE = 0.6
_ROOM_TO_SPARE = 3  # reads this many times as fast as the rest take under a quarter of the time
_NEAR_THE_CAP_FRACTION, _AT_THE_CAP_FRACTION = 0.7, 0.9
_PAGE_BYTES, _PAGES_IN_A_JPEG = 4096, 27
_LARGEST_REQUEST_BYTES = 512 * 1024  # the block layer splits larger reads


def find_bottleneck(feed: Feed, machine: Machine) -> Bottleneck:
    delivered, decode = feed.trial("delivered"), feed.trial("decode")
    ceiling, storage = feed.rate("ceiling"), feed.rate("storage")
    if delivered is None or decode is None or ceiling is None or storage is None:
        return "unknown"
    if copy_explains_most_of_the_loss(feed, ceiling, delivered.samples_per_s):
        return "transfer"
    if storage_may_limit(feed, machine) and (limit := _storage_limit(feed, delivered, machine)):
        return limit
    if gpu_decoder_limits(feed):
        return "contention"
    if feed.workers == 0 and feed.consumer != "cpu" and machine.usable_cores >= 2:
        return "workers"  # the cores may look busy, but with the framework's threads spinning
    if is_saturated(delivered, machine):
        is_short_alone = decode.samples_per_s < ceiling
        return "cpu" if is_short_alone or feed.consumer != "cpu" else "contention"
    if delivered.evidence.free_cores is None:
        return "unknown"
    if decode.samples_per_s >= ceiling and feed.workers > 0:
        return "contention"
    return "cpu" if is_saturated(decode, machine) else "workers"


def gpu_decoder_limits(feed: Feed) -> bool:
    if not feed.decodes_on_gpu or feed.gpu_decoding is None:
        return False
    most = feed.gpu_decoding.samples_per_s * feed.rank_count
    return (feed.rate("delivered") or 0) >= _AT_THE_CAP_FRACTION * most


def is_saturated(trial: Trial, machine: Machine) -> bool:
    return cores_are_full(trial.evidence, machine, trial.readers or 1)


def cores_are_full(seen: Evidence, machine: Machine, threads: int = 1) -> bool:
    """No core is free, and the job wanted one: other load does not slow a job that only waits."""
    usable = machine.usable_cores
    if seen.free_cores is None or seen.free_cores >= _FREE_SHARE_WHEN_SATURATED * usable:
        return False
    if seen.job_cores is None or seen.run_queue_cores is None:
        return True
    return seen.job_cores + seen.run_queue_cores >= _RUNNABLE_SHARE * min(threads, usable)


def storage_may_limit(feed: Feed, machine: Machine) -> bool:
    """A worker reads and decodes in turn, so slow reads cost samples before they are slowest."""
    storage, decode, ceiling = feed.trial("storage"), feed.rate("decode"), feed.rate("ceiling")
    if storage is None or decode is None or ceiling is None or is_saturated(storage, machine):
        return False
    in_turn = 1 / (1 / storage.samples_per_s + 1 / decode)
    has_room = storage.samples_per_s >= _ROOM_TO_SPARE * min(decode, ceiling)
    return not has_room or in_turn < ceiling <= decode


def storage_is_capped(feed: FeedVerdict, machine: Machine) -> bool:
    """More readers got no more, and not for want of cores."""
    storage, more = feed.trial("storage"), feed.trial("storage-more-readers")
    if storage is None or more is None or is_saturated(more, machine):
        return False
    gain = math.pow(_GAIN_FROM_TWICE_THE_READERS, max(1, doublings(feed)))
    return more.samples_per_s < gain * storage.samples_per_s


def doublings(feed: FeedVerdict) -> float:
    """Of the readers, in the probe. Each needs a file of its own, so a small set allows few."""
    storage, more = feed.trial("storage"), feed.trial("storage-more-readers")
    return (
        math.log2(more.readers / storage.readers)
        if storage and more and storage.readers and more.readers
        else 0
    )


def copy_explains_most_of_the_loss(feed: FeedVerdict, ceiling: float, delivered: float) -> bool:
    """The usual loop copies a batch and then trains on it, so the two times add up."""
    copy = feed.rate("copy")
    return copy is not None and 1 / copy >= (1 / delivered - 1 / ceiling) / 2


def _storage_limit(feed: Feed, delivered: Trial, machine: Machine) -> Bottleneck | None:
    """`None` where storage is slow enough to look into, and yet is not the limit."""
    storage, decode = feed.rate("storage") or 0, feed.rate("decode") or 0
    dominates = _reads_dominate(feed, delivered)
    is_busy = is_saturated(delivered, machine) and not dominates
    if doublings(feed) < 1:
        return None if is_busy else "unknown"
    if storage_is_capped(feed, machine):
        enough = _AT_THE_CAP_FRACTION if is_busy else _NEAR_THE_CAP_FRACTION
        if delivered.samples_per_s < enough * storage and not dominates:
            return None
        return kind_of_cap(feed, machine, feed.dataset.mean_file_bytes)
    local_workers = max(1, feed.workers) * feed.rank_count / feed.node_count
    lacks_workers = local_workers < 0.75 * machine.usable_cores and storage > decode
    return None if is_busy or lacks_workers else "storage-latency"


def _reads_dominate(feed: Feed, delivered: Trial) -> bool:
    """They are by far the slowest stage and take most of the time, whatever fills the cores."""
    storage = feed.rate("storage") or 0
    next_slowest = min(feed.rate("decode") or 0, feed.rate("ceiling") or 0)
    return storage <= next_slowest / 2 and delivered.samples_per_s >= storage / 2


def kind_of_cap(feed: FeedVerdict, machine: Machine, file_bytes: float) -> Bottleneck:
    # A watched job's probe has no pattern of its own, and reads whole files from the start.
    whole = feed.rate("storage-whole-files") or feed.rate("storage-more-readers")
    small = feed.trial("storage-small-requests")
    if whole is None or small is None:
        return "unknown"
    if is_saturated(small, machine):  # the cores ran out before any cap on requests did
        return "storage-bandwidth"
    # Reading one page of each file gains `pages` times under a cap on bytes, and only `requests`
    # times under a cap on requests. The line is drawn between the two.
    pages = max(1.0, file_bytes / _PAGE_BYTES)
    requests = math.ceil(file_bytes / _LARGEST_REQUEST_BYTES)
    line = requests * min(pages / requests, _PAGES_IN_A_JPEG) ** 0.25
    return "storage-bandwidth" if small.samples_per_s / whole > max(line, 1.2) else "storage-iops"
