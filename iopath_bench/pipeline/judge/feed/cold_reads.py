"""Whether the reads that were meant to be cold did come from storage."""

from collections.abc import Iterator
from dataclasses import dataclass

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.pipeline.record.feed import ColdReads, Feed, Trial
from iopath_bench.system.record.volume import Volume

# Pipes and sockets count as requested bytes too, so a wholly cold run reads a little under 1.
_COLD_ENOUGH_FRACTION = 0.9
_COMPRESSED_FILESYSTEMS = ("squashfs", "erofs")
_STATUSES: dict[ColdReads, Status] = {
    "from-storage": "pass",
    "from-cache": "warn",
    "from-memory": "warn",
    "unknown": "unknown",
}


@dataclass(frozen=True)
class Coldness:
    source: ColdReads
    message: str
    fix: str | None = None
    storage_fraction: float = 0
    """The share of the bytes that is known to have come from storage."""


def coldness(feed: Feed, volume: Volume | None) -> Coldness | None:
    """`None` where no read was meant to be cold."""
    if not (trials := _cold_trials(feed)):
        return None
    if volume and volume.medium == "memory":
        return Coldness(
            "from-memory",
            f"the files lie in memory ({volume.mount_point}), so no disk was tested.",
            "point --scratch or --data at the disk that training will read.",
        )
    if volume and (cache := _hidden_cache(volume)):
        # A process is charged for these reads whatever serves them, so only the drives can tell.
        share = min(trial.evidence.drive_read_fraction or 0 for trial in trials)
        is_cold = share >= _COLD_ENOUGH_FRACTION
        return _from_storage(share) if is_cold else Coldness("from-cache", *cache)
    return _by_the_counters(feed, trials, volume)


def _hidden_cache(volume: Volume) -> tuple[str, str] | None:
    """One that evicting a file does not reach, and what to do about it."""
    if volume.filesystem == "zfs" or any(layer.name.startswith("zd") for layer in volume.walk()):
        return (
            "ZFS kept the files in its own cache (the ARC), from which they cannot be evicted.",
            "use a ZFS dataset with primarycache=metadata; or, if yours will fit in the ARC, pass "
            "--cache warm.",
        )
    if loop := next((layer for layer in volume.walk() if layer.is_cached), None):
        return (
            f"{loop.name} read its backing file from the page cache.",
            "attach it with `losetup --direct-io=on`.",
        )
    return None


def _from_storage(share: float) -> Coldness:
    message = f"{units.percent(share)} of the bytes read came from storage."
    return Coldness("from-storage", message, storage_fraction=share)


def _cold_trials(feed: Feed) -> list[Trial]:
    """The one that reads the most comes first."""
    if first_epoch := feed.trial("first-epoch"):
        return [first_epoch]
    is_cold = feed.cache == "cold" or feed.cold_reads is not None
    trials = filter(None, (feed.trial("storage"), feed.trial("delivered")))
    return list(trials) if is_cold and feed.trial("delivered") else []


def _by_the_counters(feed: Feed, trials: list[Trial], volume: Volume | None) -> Coldness:
    # The kernel charges a read to the thread that submits it, which may be one of its own. The
    # drives count everyone's, so they are asked only of the trial that would outread the others.
    shares = [trial.evidence.storage_read_fraction for trial in trials]
    shares.append(trials[0].evidence.drive_read_fraction)
    share = max((share for share in shares if share is not None), default=None)
    if share is not None and share >= _COLD_ENOUGH_FRACTION:
        return _from_storage(share)
    # A token loader can live on one read-ahead for longer than a trial lasts.
    reads_steadily = trials[0].name == "storage" or feed.dataset.fixed_sample_bytes is None
    if share is None or not (volume and _counts_every_byte(volume) and reads_steadily):
        return Coldness(
            "unknown",
            "each file was evicted before its read, but the kernel's counters cannot show that it "
            "then came from storage. A cache of the file system's own may flatter it.",
        )
    return Coldness(
        "from-cache",
        f"only {units.percent(share)} of the bytes read came from storage, the rest from a cache.",
        "use more files, and make sure that no other process has them mapped or is writing them.",
        share,
    )


def _counts_every_byte(volume: Volume) -> bool:
    compresses = volume.filesystem in _COMPRESSED_FILESYSTEMS or any(
        option.startswith("compress") for option in volume.options
    )
    return volume.medium == "local" and not compresses


def cold_read_findings(feed: Feed, volume: Volume | None) -> Iterator[Finding]:
    if found := coldness(feed, volume):
        status = _STATUSES[found.source]
        yield Finding(
            id="feed.cold-reads",
            status=status,
            subject="cold reads" if status == "pass" else "reads",
            message=found.message,
            fix=found.fix,
            advisory=status != "warn" or feed.trial("first-epoch") is not None,
        )
