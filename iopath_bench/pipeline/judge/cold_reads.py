"""Whether the reads that were meant to be cold did come from storage."""

from collections.abc import Iterator
from typing import NamedTuple

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.record.feed import ColdReads, Trial
from iopath_bench.system.record.volume import Volume

# Pipes and sockets count as requested bytes too, so a wholly cold run reads a little under 1.
_COLD_ENOUGH_FRACTION = 0.9
_COMPRESSED_FILESYSTEMS = ("squashfs", "erofs")
_STATUSES: dict[ColdReads, Status] = {"from-storage": "pass", "unknown": "unknown"}


class Coldness(NamedTuple):
    source: ColdReads
    message: str
    fix: str | None = None
    storage_fraction: float = 0
    """The share of the bytes that is known to have come from storage."""


def coldness(known: Measurements) -> Coldness | None:
    """`None` where no read was meant to be cold."""
    found = _by_the_counters(known)
    if found and found.source == "from-storage" and known.job and known.job.may_read_unseen:
        return Coldness(
            "unknown",
            "the files that the loader was seen to open came from storage. It may get its samples "
            "from others, through a memory map or C code, and those may have been cached.",
        )
    return found


def _by_the_counters(known: Measurements) -> Coldness | None:
    if not (trials := _cold_trials(known)):
        return None
    volume = known.volume
    if volume and volume.medium == "memory":
        return Coldness(
            "from-memory",
            f"the files lie in memory ({volume.mount_point}), so no disk was tested.",
            "point --scratch or --data at the disk that training will read.",
        )
    if hidden := volume and _cache_beyond_eviction(volume):
        # A process is charged for these reads whatever serves them, so only the drives can tell.
        share = min(trial.evidence.drive_read_fraction or 0 for trial in trials)
        return _from_storage(share) or hidden
    readings = [one.evidence.storage_read_fraction for one in trials]
    if known.own:
        # The kernel charges a read to the thread that submits it, which may be one of its own. The
        # drives count everyone's, so they are asked only of the trial that would outread others.
        readings.append(trials[0].evidence.drive_read_fraction)
    shares = [one for one in readings if one is not None]
    if cold := _from_storage(share := max(shares, default=0)):
        return cold
    # A token loader can live on one read-ahead for longer than a trial lasts.
    reads_ahead = known.own and known.own.dataset.fixed_sample_bytes and trials[0].name != "storage"
    if not (shares and volume and _counts_every_byte(volume)) or reads_ahead:
        return Coldness(
            "unknown",
            "the kernel's counters cannot show that the bytes came from storage. A cache in the "
            "file system or on its server may make it look faster than it is.",
        )
    message = (
        f"only {units.percent(share)} of the bytes read came from storage, the rest from a cache."
    )
    fix = "use more files, and make sure that no other process has them mapped or is writing them."
    if known.job:
        fix = (
            "see whether the loader opens its files outside Python, or reads the same bytes again."
        )
    return Coldness("from-cache", message, fix, share)


def _cold_trials(known: Measurements) -> list[Trial]:
    """The one that reads the most comes first."""
    feed = known.feed
    if first_epoch := feed.trial("first-epoch"):
        return [first_epoch]
    if not (delivered := feed.trial("delivered")) or not (feed.cache == "cold" or feed.cold_reads):
        return []
    # Only iopath's own loaders evict as the storage trial does, so that it can vouch for them.
    storage = feed.trial("storage") if known.own else None
    return [storage, delivered] if storage else [delivered]


def _from_storage(share: float) -> Coldness | None:
    message = f"{units.percent(share)} of the bytes read came from storage."
    return (
        Coldness("from-storage", message, None, share) if share >= _COLD_ENOUGH_FRACTION else None
    )


def _cache_beyond_eviction(volume: Volume) -> Coldness | None:
    if volume.filesystem == "zfs" or any(layer.name.startswith("zd") for layer in volume.walk()):
        return Coldness(
            "from-cache",
            "ZFS kept the files in its own cache (the ARC), from which they cannot be evicted.",
            "use a ZFS dataset with primarycache=metadata; or, if yours will fit in the ARC, pass "
            "--cache warm.",
        )
    if loop := next((layer for layer in volume.walk() if layer.is_cached), None):
        message = f"{loop.name} read its backing file from the page cache."
        return Coldness("from-cache", message, "attach it with `losetup --direct-io=on`.")
    return None


def _counts_every_byte(volume: Volume) -> bool:
    compresses = volume.filesystem in _COMPRESSED_FILESYSTEMS or any(
        option.startswith("compress") for option in volume.options
    )
    return volume.medium == "local" and not compresses


def cold_read_findings(known: Measurements) -> Iterator[Finding]:
    if found := coldness(known):
        status = _STATUSES.get(found.source, "warn")
        subject = "cold reads" if status == "pass" else "reads"
        is_advisory = status != "warn" or known.feed.trial("first-epoch") is not None
        yield Finding("feed.cold-reads", status, subject, found.message, found.fix, is_advisory)
