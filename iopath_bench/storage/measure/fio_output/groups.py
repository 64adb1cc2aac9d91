"""From a run's entries to one result for each group, added up as fio itself does."""

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.storage.measure.fio_output.entries import (
    ERROR_CODES,
    IDLE,
    IN_TURN,
    ONE_WAY,
    OTHER_JOBS,
    UNNAMED,
    Entry,
    FioRun,
    Transfer,
    added_up,
    seconds,
    worst,
)
from iopath_bench.storage.measure.fio_output.messages import public_name
from iopath_bench.storage.record import Pattern, StorageResult

SYNC_OPTIONS = ("fsync", "fdatasync", "end_fsync", "fsync_on_close", "sync")
_PATTERNS: dict[str, Pattern] = {
    "read": "sequential-read",
    "randread": "random-read",
    "write": "sequential-write",
}
_MAY_END_EARLY = ("ss", "steadystate", "number_ios", "io_size", "io_limit")
_LONG_ENOUGH_FRACTION = 0.9
_PAST_THE_PAGE_CACHE = re.compile(r"spdk|rbd|rados|http|io_uring_cmd|xnvme|sg|nbd|libiscsi|dfs")


def results_of(run: FioRun) -> Iterator[StorageResult]:
    """Groups are never added to each other: most run in turn."""
    may_end_early = any("exitall" in entry.options for entry in run.entries)
    for entries in _groups(run.entries):
        errors = [*(entry.error for entry in entries), run.trouble]
        errors += [_shortcoming(entry, may_end_early=may_end_early) for entry in entries]
        name = public_name(entries[0].name) or UNNAMED
        blank = StorageResult(name=name, complete=False, fio_version=run.version)
        error = next(filter(None, errors), None)
        yield replace(blank, error=error) if error else _summed(blank, entries)


def _groups(entries: list[Entry]) -> list[list[Entry]]:
    """Jobs chained with `wait_for` share a group, but ran in turn, so each stands alone."""
    awaited = {entry.options.get("wait_for") for entry in entries}
    groups: dict[tuple[int, str | None], list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.group):
        is_chained = "wait_for" in entry.options or entry.name in awaited
        if entry.options.get("ioengine") != "cpuio":  # it only burns CPU beside the others
            groups.setdefault((entry.group, entry.name if is_chained else None), []).append(entry)
    return list(groups.values())


def _shortcoming(entry: Entry, *, may_end_early: bool) -> str | None:
    known = entry.transfers.keys()
    if not entry.active and ("mixed" in known or {"read", "write"} <= known):
        return "a job moved no data"
    options = entry.options
    asked_s = seconds(options.get("runtime"))
    may_end_early |= bool(options.keys() & _MAY_END_EARLY)
    is_timed = options.get("time_based", "0") != "0" and not may_end_early
    if is_timed and asked_s and 0 < entry.runtime_s < _LONG_ENOUGH_FRACTION * asked_s:
        return f"it stopped after {units.duration(entry.runtime_s)} of {units.duration(asked_s)}"
    return None


def _summed(blank: StorageResult, entries: list[Entry]) -> StorageResult:
    read, write, mixed = (_total(entries, way) for way in ("read", "write", "mixed"))
    if read != Transfer() or write != Transfer():
        mixed = Transfer()  # unified_rw_reporting=both
    elif mixed != Transfer() and (only := ONE_WAY.get(_mode(entries))):
        read, write = (mixed, IDLE) if only == "read" else (IDLE, mixed)
        mixed = Transfer()
    syncing = {entry.name for entry in entries if entry.sync_latency}
    sync_latency = worst([entry.sync_latency for entry in entries if entry.name in syncing])
    missing = tuple(dict.fromkeys(what for entry in entries for what in entry.missing))
    has_rates = any(one.bytes_per_s or one.iops for one in (read, write, mixed))
    if not (has_rates or sync_latency or all("trim" in entry.active for entry in entries)):
        lacks = [what for what in missing if what not in (ERROR_CODES, OTHER_JOBS, IN_TURN)]
        return replace(blank, missing=tuple(lacks) or ("its figures",))
    needed = {"total": mixed} if mixed != Transfer() else {"read": read, "write": write}
    result = replace(
        blank,
        complete=True,
        missing=(*_lacking(needed), *missing),
        runtime_s=max(entry.runtime_s for entry in entries) or None,
        read_bytes_per_s=read.bytes_per_s,
        read_iops=read.iops,
        write_bytes_per_s=write.bytes_per_s,
        write_iops=write.iops,
        mixed_bytes_per_s=mixed.bytes_per_s,
        mixed_iops=mixed.iops,
        read_latency=read.latency,
        write_latency=write.latency,
        sync_latency=sync_latency,
    )
    return _described(result, entries, [one for one in needed.values() if not one.is_idle])


def _total(entries: list[Entry], way: str) -> Transfer:
    if not all(way in entry.transfers for entry in entries):
        return Transfer()
    parts = [entry.transfers[way] for entry in entries]
    return parts[0] if all(part.is_idle for part in parts) else added_up(parts)


def _lacking(transfers: Mapping[str, Transfer]) -> Iterator[str]:
    for way, one in transfers.items():
        if one.bytes_per_s is None:
            yield f"any {way}s" if one.iops is None else f"the {way} speed"
        elif one.iops is None:
            yield f"the {way} IOPS" if one.bytes_per_s else f"a {way} total (so {way}s count as 0)"


def _described(result: StorageResult, entries: list[Entry], used: list[Transfer]) -> StorageResult:
    used = [one for one in used if one != Transfer()]
    speed, requests = sum(one.bytes_per_s or 0 for one in used), sum(one.iops or 0 for one in used)
    has_both = used and all(one.bytes_per_s and one.iops for one in used)
    depth = _shared(entries, "iodepth") or ""
    engine = re.fullmatch(r"[\w-]{1,40}", _shared(entries, "ioengine") or "")  # not a path or URL
    directness = {_is_direct(entry.options) for entry in entries}
    counts = [entry.job_count or 0 for entry in entries]
    return replace(
        result,
        pattern=_PATTERNS.get(_mode(entries)),
        request_bytes=round(speed / requests) if has_both else None,
        depth=int(depth) if depth.isdecimal() and len(depth) < 10 else None,
        threads=sum(counts) if all(counts) else None,
        engine=engine[0] if engine else None,
        direct=directness.pop() if len(directness) == 1 else None,
        synced=all(_is_synced(entry) for entry in entries),
    )


def _mode(entries: list[Entry]) -> str:
    return _shared(entries, "rw", "readwrite") or ""


def _shared(entries: list[Entry], *aliases: str) -> str | None:
    """The option's value, where all the group's jobs agree on it."""
    values = {next(filter(None, map(entry.options.get, aliases)), None) for entry in entries}
    return values.pop() if len(values) == 1 else None


def _is_direct(options: Mapping[str, str]) -> bool | None:
    if _PAST_THE_PAGE_CACHE.match(options.get("ioengine", "")):
        return True
    if "buffered" in options:
        return options["buffered"] == "0"
    return options["direct"] != "0" if "direct" in options else None


def _is_synced(entry: Entry) -> bool:
    is_asked = any(entry.options.get(name, "0") not in ("0", "none") for name in SYNC_OPTIONS)
    return is_asked or entry.sync_latency is not None
