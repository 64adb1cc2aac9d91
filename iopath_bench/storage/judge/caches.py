"""Says where a figure is memory's, and not the storage's."""

from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.storage.judge.limits import is_beyond_link
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.record.volume import Layer, Volume

_FETCHED_ENOUGH_FRACTION = 0.9


def with_memory_marked(results: list[StorageResult], volume: Volume | None) -> list[StorageResult]:
    if volume is None:
        return results
    if volume.medium == "memory" or _cached_loop(volume):
        return [replace(result, from_memory=result.complete) for result in results]
    # A cache that holds the test file serves every job on it, though small reads can hide that:
    # each miss fetches a whole record, and they are too slow to outrun a link.
    holds_the_file = any(_is_cached(one, volume) for one in results if _reads_the_test_file(one))
    return [
        replace(
            one,
            from_memory=holds_the_file if _reads_the_test_file(one) else _is_cached(one, volume),
        )
        for one in results
    ]


def cache_findings(results: list[StorageResult], volume: Volume | None) -> Iterator[Finding]:
    finished = [result for result in results if result.complete]
    if volume is None or not finished:
        return
    if volume.medium == "memory":
        yield _warning(
            "storage.in-memory",
            volume.mount_point,
            "this is memory, not a disk: the figures say nothing of any drive.",
            "give a folder on the storage that training will read.",
        )
    elif loop := _cached_loop(volume):
        yield _warning(
            "storage.cached",
            loop.name,
            "it reads its backing file through the page cache, so these figures may be memory's.",
            "test the file system that holds that file, or use `losetup --direct-io=on`.",
        )
    else:
        for result in finished:
            yield from _cache_finding(result, volume)


def _cache_finding(result: StorageResult, volume: Volume) -> Iterator[Finding]:
    if _missed_the_drives(result, volume):
        share = units.percent(result.storage_read_fraction or 0)
        yield _warning(
            "storage.cached",
            result.name,
            f"only {share} of its bytes came from a drive, and the rest from memory.",
            "ZFS's ARC keeps the data: test a dataset that has primarycache=metadata."
            if volume.filesystem == "zfs"
            else "take this figure as an upper bound.",
        )
    elif _is_buffered_unchecked(result):
        yield _warning(
            "storage.cached",
            result.name,
            "direct I/O is refused here, so this may be the speed of the page cache.",
            "mount it with direct I/O allowed, or measure real data: `iopath saturate --data DIR`.",
        )


def _is_cached(result: StorageResult, volume: Volume) -> bool:
    return (
        _missed_the_drives(result, volume)
        or _is_buffered_unchecked(result)
        or is_beyond_link(result.read_bytes_per_s or 0, volume)
    )


def _missed_the_drives(result: StorageResult, volume: Volume) -> bool:
    """Reads over a network or through FUSE touch no block device here, even when they are real."""
    share, has_drives = result.storage_read_fraction, volume.medium == "local"
    is_counted = has_drives or volume.filesystem == "zfs"
    return is_counted and share is not None and share < _FETCHED_ENOUGH_FRACTION


def _is_buffered_unchecked(result: StorageResult) -> bool:
    was_fetched = (result.storage_read_fraction or 0) >= _FETCHED_ENOUGH_FRACTION
    return _reads_the_test_file(result) and result.direct is False and not was_fetched


def _reads_the_test_file(result: StorageResult) -> bool:
    return result.complete and result.pattern in ("sequential-read", "random-read")


def _cached_loop(volume: Volume) -> Layer | None:
    return next((layer for layer in volume.walk() if layer.is_cached), None)


def _warning(finding_id: str, subject: str, message: str, fix: str) -> Finding:
    message += " No estimate rests on it."
    return Finding(id=finding_id, status="warn", subject=subject, message=message, fix=fix)
