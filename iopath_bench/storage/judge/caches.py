"""Says where a figure is a cache's and not the storage's, and where that cannot be known."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.storage.judge.limits import is_beyond_link
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.record.volume import Volume

_MIN_FETCHED_FRACTION = 0.9
_DRIVE_CACHE_BYTES = 2**28
_BURST_S = 1800  # what a cloud volume's full credit is commonly sized for
# Cloud volumes and virtual disks that present themselves as NVMe or SATA drives.
_VIRTUAL_MODEL = re.compile(r"Elastic Block Store|nvme_card|MSFT|QEMU|VMware|VBOX|Virtual", re.I)
_UNUSED = "No estimate rests on it."


def with_memory_marked(results: list[StorageResult], volume: Volume | None) -> list[StorageResult]:
    if volume is None:
        return results
    if _of_the_volume(volume):
        return [replace(result, from_memory=result.complete) for result in results]

    def is_cached(one: StorageResult) -> bool:
        return bool(_of_a_job(one, volume)) or is_beyond_link(one.read_bytes_per_s or 0, volume)

    # A cache that holds the test file serves every job on it, though small reads can hide that:
    # each miss fetches a whole record, and they are too slow to outrun a link.
    holds_the_file = any(map(is_cached, filter(_reads_the_test_file, results)))
    return [
        replace(one, from_memory=holds_the_file if _reads_the_test_file(one) else is_cached(one))
        for one in results
    ]


def cache_findings(results: list[StorageResult], volume: Volume | None) -> Iterator[Finding]:
    if volume and any(result.complete for result in results):
        whole = _of_the_volume(volume)
        yield from [whole] if whole else filter(None, (_of_a_job(one, volume) for one in results))


def _of_the_volume(volume: Volume) -> Finding | None:
    if volume.medium == "memory":
        message = f"this is memory, not a disk: the figures say nothing of any drive. {_UNUSED}"
        fix = "give a folder on the storage that training will read."
        return Finding("storage.in-memory", "warn", volume.mount_point, message, fix)
    if loop := next((layer for layer in volume.walk() if layer.is_cached), None):
        message = "it reads its backing file through the page cache, so this may be memory's speed."
        fix = "test the file system that holds that file, or use `losetup --direct-io=on`."
        return Finding("storage.cached", "warn", loop.name, f"{message} {_UNUSED}", fix)
    return None


def _of_a_job(result: StorageResult, volume: Volume) -> Finding | None:
    """Reads over a network or through FUSE touch no block device here, even when they are real."""
    share, is_zfs = result.storage_read_fraction, volume.filesystem == "zfs"
    if (share or 0) >= _MIN_FETCHED_FRACTION:
        return None
    if share is not None and (volume.medium == "local" or is_zfs):
        message = (
            f"only {units.percent(share)} of its bytes came from a drive, and the rest from memory."
        )
        fix = "take this figure as an upper bound."
        if is_zfs:
            fix = "ZFS's ARC keeps the data: test a dataset that has primarycache=metadata."
    elif _reads_the_test_file(result) and result.direct is False:
        message = "direct I/O is refused here, so this may be the speed of the page cache."
        fix = (
            "mount it with direct I/O allowed, or measure real data: `iopath saturate --data DIR`."
        )
    else:
        return None
    return Finding("storage.cached", "warn", result.name, f"{message} {_UNUSED}", fix)


def _reads_the_test_file(result: StorageResult) -> bool:
    return result.complete and result.pattern in ("sequential-read", "random-read")


def blind_spot_findings(results: list[StorageResult], volume: Volume | None) -> Iterator[Finding]:
    """What a run of seconds, from inside this machine, cannot know."""
    real = [result for result in results if result.complete and not result.from_memory]
    if not real:
        return
    file_bytes = max(result.file_bytes or 0 for result in real)
    fix = "raise storage.file_bytes above that cache's size, and layout_s, in a profile."
    if volume and _is_on_its_own_drives(volume):
        if file_bytes < _DRIVE_CACHE_BYTES:
            message = f"a drive's own cache may hold all {units.size(file_bytes)} of it."
            yield note("storage.small-test-file", "test file", message, fix)
        return
    subject = volume.mount_point if volume else "storage"
    message = (
        "a cache in a server, controller or hypervisor cannot be seen from here. If one holds the "
        f"{units.size(file_bytes)} test file, a larger dataset will be slower than these figures."
    )
    yield note("storage.unseen-cache", subject, message, fix)
    if (run_s := max(result.runtime_s or 0 for result in real)) < _BURST_S:
        message = (
            f"if it is a cloud volume with burst credit, {units.duration(run_s)} may not have used "
            "that up, and its sustained rate is lower."
        )
        fix = f"look up its baseline rate, or set storage.job_s above {_BURST_S} in a profile."
        yield note("storage.unseen-burst", subject, message, fix)


def _is_on_its_own_drives(volume: Volume) -> bool:
    return volume.link_bytes_per_s is not None and all(
        drive.transport in ("nvme", "sata") and not _VIRTUAL_MODEL.search(drive.detail or "")
        for drive in volume.drives
    )


def with_buffered_marked(saved: list[StorageResult]) -> list[StorageResult]:
    """Of someone else's job, only its options tell."""
    return [replace(one, from_memory=one.direct is False and _may_be_cached(one)) for one in saved]


def buffered_findings(saved: list[StorageResult]) -> Iterator[Finding]:
    fix = "run it again with direct=1, or run `iopath storage DIR` there."
    for one in saved:
        is_a_basis = one.pattern in ("sequential-read", "sequential-write")
        if one.from_memory:
            message = (
                f"it ran through the page cache, so this may be the speed of memory. {_UNUSED}"
            )
            yield Finding("storage.buffered", "warn", one.label, message, fix)
        elif is_a_basis and one.direct is None and _may_be_cached(one):
            message = "the output does not show whether it had direct=1, which estimates assume."
            yield note("storage.maybe-buffered", one.label, message, f"if not, {fix}")


def _may_be_cached(result: StorageResult) -> bool:
    return not result.synced or bool(result.read_bytes_per_s or result.mixed_bytes_per_s)
