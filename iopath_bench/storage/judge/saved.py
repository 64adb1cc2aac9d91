"""The usual ways in which someone else's fio job measures the wrong thing."""

from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.storage.record import StorageResult

_BLOCKING_ENGINES = ("psync", "sync", "vsync", "pvsync", "pvsync2", "mmap")
_AGAIN = "run it again with direct=1, or run `iopath storage DIR` there."


def with_buffered_marked(results: list[StorageResult]) -> list[StorageResult]:
    return [
        replace(result, from_memory=result.direct is False and not _only_synced_writes(result))
        for result in results
    ]


def saved_run_findings(results: list[StorageResult]) -> Iterator[Finding]:
    for result in results:
        if result.from_memory:
            yield Finding(
                id="storage.buffered",
                status="warn",
                subject=result.label,
                message="it ran through the page cache, so this may be the speed of memory. "
                "No estimate rests on it.",
                fix=_AGAIN,
            )
        elif _is_estimated_on_trust(result):
            message = "the output does not show whether it had direct=1, which estimates assume."
            yield _note("storage.maybe-buffered", result, message, f"if not, {_AGAIN}")
        if result.engine in _BLOCKING_ENGINES and (result.depth or 1) > 1:
            yield _note(
                "storage.depth-ignored",
                result,
                f"{result.engine} ignores iodepth={result.depth}, so the storage may do more.",
                "run it again with ioengine=libaio and direct=1.",
            )
        if result.complete and result.missing:
            yield _note(
                "storage.partial",
                result,
                f"the output does not show {units.series(list(result.missing))}.",
                "for all of it, save the whole output of `fio --output-format=json`.",
            )


def _only_synced_writes(result: StorageResult) -> bool:
    return result.synced and not (result.read_bytes_per_s or result.mixed_bytes_per_s)


def _is_estimated_on_trust(result: StorageResult) -> bool:
    is_a_basis = result.pattern in ("sequential-read", "sequential-write")
    return is_a_basis and result.direct is None and not _only_synced_writes(result)


def _note(finding_id: str, result: StorageResult, message: str, fix: str) -> Finding:
    return Finding(
        id=finding_id, status="pass", subject=result.label, message=message, fix=fix, advisory=True
    )
