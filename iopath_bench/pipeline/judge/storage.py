"""Whether storage limits a starved job, and if so by its bandwidth, its IOPS or its latency."""

import math

from iopath_bench.pipeline.judge.cores import is_cpu_bound
from iopath_bench.pipeline.judge.loading import Loading
from iopath_bench.pipeline.judge.measurements import Measurements, Stages
from iopath_bench.pipeline.record.feed import Bottleneck, FeedVerdict
from iopath_bench.system.record.machine import Machine

_MIN_BLOCKED_FRACTION = 0.25
_ROOM_TO_SPARE = 3  # reads this many times as fast as the rest take under a quarter of the time
_FEW_WORKERS_FOR_EACH_CORE = 0.75
_GAIN_FROM_TWICE_THE_READERS = 1.225  # and so 1.5 from four times
_NEAR_THE_CAP_FRACTION, _AT_THE_CAP_FRACTION, _AT_A_CGROUP_CAP_FRACTION = 0.7, 0.9, 0.8
_MAX_PROBE_GAIN, _MIN_GAIN_OF_A_PAGE = 3, 1.2
_PAGE_BYTES, _PAGES_IN_A_JPEG = 4096, 27
_MAX_REQUEST_BYTES = 512 * 1024  # the block layer splits larger reads
_UNPROVEN: tuple[Bottleneck, str] = "unknown", "and nothing tells a cap from latency"


def storage_limits(known: Measurements) -> bool:
    """By the loader's threads if they were sampled, and otherwise by the stages alone."""
    if known.loading:
        return _threads_wait_for_files(known, known.loading)
    stages = known.stages
    return (
        stages is not None and stage_is_slow(stages, known.machine) and _holds_back(known, stages)
    )


def _threads_wait_for_files(known: Measurements, loading: Loading) -> bool:
    lacks_workers = _has_few_workers(known) and loading.blocked < loading.running
    is_the_limit = bool(_cgroup_cap(known)) or not (known.cores_are_full or lacks_workers)
    return loading.blocked_fraction >= _MIN_BLOCKED_FRACTION and is_the_limit


def stage_is_slow(stages: Stages, machine: Machine) -> bool:
    """A worker reads and decodes in turn, so slow reads cost samples before they are slowest."""
    ceiling, _, storage, decode = (trial.samples_per_s for trial in stages)
    has_room = storage >= _ROOM_TO_SPARE * min(decode, ceiling)
    is_short_in_turn = 1 / (1 / storage + 1 / decode) < ceiling <= decode
    return (not has_room or is_short_in_turn) and not is_cpu_bound(stages.storage, machine)


def _holds_back(known: Measurements, stages: Stages) -> bool:
    ceiling, delivered, storage, decode = (trial.samples_per_s for trial in stages)
    # By far the slowest stage, and most of the time: then it matters little what fills the cores.
    dominates = storage <= min(decode, ceiling) / 2 and delivered >= storage / 2
    is_busy = known.cores_are_full and not dominates
    if _reader_doublings(known.feed) < 1:
        return not is_busy
    if is_capped(known.feed, known.machine):
        near = _AT_THE_CAP_FRACTION if is_busy else _NEAR_THE_CAP_FRACTION
        return dominates or delivered >= near * storage
    return not is_busy and not (_has_few_workers(known) and storage > decode)


def _has_few_workers(known: Measurements) -> bool:
    workers = known.workers
    return workers is not None and max(1, workers) < _FEW_WORKERS_FOR_EACH_CORE * known.cores_each


def kind_of_limit(known: Measurements) -> tuple[Bottleneck, str]:
    """With its proof. Waiting looks the same under a cap as under latency, so that is none."""
    feed, loading = known.feed, known.loading
    if cap := _cgroup_cap(known):
        return cap
    if loading and loading.opening >= loading.blocked / 2:
        return "storage-latency", "mostly to open them"
    file_bytes = _probed_file_bytes(known)
    if _reader_doublings(feed) < 1 or file_bytes is None:
        return _UNPROVEN
    if is_capped(feed, known.machine):
        return _kind_of_cap(feed, known.machine, file_bytes)
    gain = (feed.rate("storage-more-readers") or 0) / (feed.rate("storage") or 1)
    return "storage-latency", f"and more readers get {gain:.1f} times as much"


def _cgroup_cap(known: Measurements) -> tuple[Bottleneck, str] | None:
    """One of the job's own that it reaches."""
    if (job := known.job) is None:
        return None
    disks = {disk.name: disk for disk in job.disks}
    for limit in job.io_limits:
        disk, near = disks[limit.device], _AT_A_CGROUP_CAP_FRACTION
        if disk.reads_per_s >= near * (limit.read_iops or math.inf):
            return "storage-iops", "and its cgroup caps the requests"
        if disk.read_bytes_per_s >= near * (limit.read_bytes_per_s or math.inf):
            return "storage-bandwidth", "and its cgroup caps the bytes read"
    return None


def _probed_file_bytes(known: Measurements) -> float | None:
    """`None` where a probe far outran the job, and so did not meet what the job met."""
    if known.own:
        return known.own.dataset.mean_file_bytes
    if not (job := known.job) or not job.probed_file_bytes:
        return None
    read_bytes = max(job.use.requested_bytes or 0, job.use.storage_bytes or 0)
    probed_bytes = (job.rate("storage") or 0) * job.probed_file_bytes * job.judged_s
    return job.probed_file_bytes if probed_bytes <= _MAX_PROBE_GAIN * read_bytes else None


def _reader_doublings(feed: FeedVerdict) -> float:
    """In the probe. Each reader needs a file of its own, so a small set allows few."""
    few, more = feed.trial("storage"), feed.trial("storage-more-readers")
    return (
        math.log2(more.readers / few.readers)
        if few and more and few.readers and more.readers
        else 0
    )


def is_capped(feed: FeedVerdict, machine: Machine) -> bool:
    """More readers got no more, and not for want of cores."""
    few, more = feed.trial("storage"), feed.trial("storage-more-readers")
    if few is None or more is None or is_cpu_bound(more, machine):
        return False
    gain = math.pow(_GAIN_FROM_TWICE_THE_READERS, max(1, _reader_doublings(feed)))
    return more.samples_per_s < gain * few.samples_per_s


def _kind_of_cap(feed: FeedVerdict, machine: Machine, file_bytes: float) -> tuple[Bottleneck, str]:
    # A probe of a user's files has no pattern of its own, and reads whole files from the start.
    whole = feed.rate("storage-whole-files") or feed.rate("storage-more-readers")
    small = feed.trial("storage-small-requests")
    if whole is None or small is None:
        return _UNPROVEN
    # Reading one page of each file gains `pages` times under a cap on bytes, and only `requests`
    # times under a cap on requests. The line is drawn between the two.
    pages = max(1.0, file_bytes / _PAGE_BYTES)
    requests = math.ceil(file_bytes / _MAX_REQUEST_BYTES)
    line = max(requests * min(pages / requests, _PAGES_IN_A_JPEG) ** 0.25, _MIN_GAIN_OF_A_PAGE)
    # The cores may run out before any cap on requests does.
    if small.samples_per_s / whole > line or is_cpu_bound(small, machine):
        return "storage-bandwidth", "and more readers get no more"
    return "storage-iops", "and smaller reads are no faster"
