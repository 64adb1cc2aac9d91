"""The jobs of one JSON document. Fields are told apart by key, as version strings take any form."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from msgspec import Struct, field

from iopath_bench.storage.measure.fio_output.entries import (
    ERROR_CODES,
    IDLE,
    IN_TURN,
    ONE_WAY,
    OTHER_JOBS,
    SUM_OF_CLIENTS,
    UNNAMED,
    Entry,
    Transfer,
    are_part_of_a_group,
    lacks_jobs,
    latency_from,
    without_figures,
)
from iopath_bench.storage.measure.fio_output.json_jobs import Amount, Direction, Job, unspliced
from iopath_bench.storage.measure.fio_output.messages import error_text
from iopath_bench.storage.record import Latency

_DEFAULTS = {"direct": "0", "iodepth": "1", "ioengine": "psync", "numjobs": "1"}
_WELL_OVER = 1.2


class Document(Struct):
    version: str | None = field(default=None, name="fio version")
    timestamp: Amount = 0
    timestamp_ms: Amount = 0
    options: dict[str, Any] | list[Any] = field(default_factory=dict, name="global options")
    jobs: list[Job] = []
    client_stats: list[Job] = []

    @property
    def own_jobs(self) -> list[Job]:
        jobs = self.jobs or self.client_stats
        own = [job for job in jobs if job.jobname != SUM_OF_CLIENTS]
        return own or [job for job in jobs if not job.groupid]

    def options_of(self, job: Job) -> dict[str, str]:
        shared = self.options if isinstance(self.options, dict) else {}
        return {key: str(value) for key, value in (shared | job.options).items()}


def shows_a_cut(document: Document) -> bool:
    """Of a document that parses."""
    jobs = _unspliced_jobs(document)
    nameless = (job for job in jobs if job.jobname is None)  # those with stats=0 show only zeros
    if any(job.is_cut for job in jobs) or any(
        job.groupid is None or _entry(job, document).active for job in nameless
    ):
        return True
    entries = [_entry(job, document, is_whole=True) for job in jobs if job.jobname is not None]
    groups = {entry.group for entry in entries}
    return any(lacks_jobs([one for one in entries if one.group == group]) for group in groups)


def _unspliced_jobs(document: Document) -> list[Job]:
    return [unspliced(job, document.options_of(job).get("rw", "")) for job in document.own_jobs]


def whole_entries(document: Document) -> list[Entry]:
    jobs = [job for job in document.own_jobs if job.jobname is not None]
    clones = Counter((job.hostname, job.groupid, job.jobname) for job in jobs)
    entries = []
    for job in jobs:
        entry = _entry(job, document, is_whole=True)
        if clones[job.hostname, job.groupid, job.jobname] > 1:
            entry = replace(entry, job_count=1)
        entries.append(replace(entry, missing=(IN_TURN,)) if _hides_turns(job, entry) else entry)
    return entries


def _hides_turns(job: Job, entry: Entry) -> bool:
    """`group_reporting` folds later jobs into the first, and their `wait_for` with them."""
    busy_s = max(1, entry.runtime_s)
    in_turn_s = job.job_runtime / 1000 / (entry.job_count or 1)
    holds_others = job.hostname is None and in_turn_s > _WELL_OVER * busy_s
    return holds_others and job.elapsed >= in_turn_s


def trimmed_entries(document: Document) -> list[Entry]:
    jobs = _unspliced_jobs(document)
    entries = [_trusted(job, _entry(job, document)) for job in jobs]
    numbered = zip(_group_numbers(jobs, entries, document), entries, strict=True)
    return [
        replace(entry, group=number)
        for number, same in groupby(numbered, key=lambda pair: pair[0])
        for entry in _checked([entry for _, entry in same])
        if entry.name != UNNAMED or entry.active or entry.sync_latency or entry.error
    ]


def _trusted(job: Job, entry: Entry) -> Entry:
    """What follows a cut may be a later job's. Zeros show a failure only if none can be missing."""
    only = ONE_WAY.get(entry.options.get("rw", ""))
    transfers = dict(entry.transfers)
    if job.is_cut:
        transfers = entry.active
        if only == "read" and "write" in transfers:
            del transfers["write"]
            entry = replace(entry, sync_latency=None, missing=("whose writes follow the cut",))
        if only and transfers:
            transfers.setdefault("write" if only == "read" else "read", IDLE)
    has_zeros_only = not entry.active and "trim" not in transfers
    return replace(entry, transfers={} if has_zeros_only else transfers)


def _group_numbers(jobs: list[Job], entries: list[Entry], document: Document) -> Iterator[int]:
    """Jobs are added up only where they are sure to be of one group, in one run."""
    number, seen = 0, Counter[tuple[str | None, str | None]]()
    for job, before, entry in zip(jobs, [None, *jobs], entries, strict=False):
        clones = seen[job.hostname, job.jobname]
        has_room = clones < (1 if "group_reporting" in entry.options else entry.job_count or 1)
        is_in_one_run = has_room and (clones or document.version)
        if not (before and job.groupid == before.groupid is not None and is_in_one_run):
            number, seen = number + 1, Counter()
        seen[job.hostname, job.jobname] += 1
        yield number


def _checked(entries: list[Entry]) -> list[Entry]:
    if "group_reporting" in entries[0].options:
        return entries
    shown = Counter(entry.name for entry in entries)
    lacks_clones = any(shown[entry.name] < (entry.job_count or 1) for entry in entries)
    if lacks_clones or are_part_of_a_group(entries) or lacks_jobs(entries):
        return [without_figures(entries)]
    return [replace(entry, job_count=1, missing=(*entry.missing, OTHER_JOBS)) for entry in entries]


def _entry(job: Job, document: Document, *, is_whole: bool = False) -> Entry:
    options = document.options_of(job)
    if is_whole and "rw" in options and job.hostname is None:  # all but the defaults are here
        options = _DEFAULTS | options
    asked = options.get("numjobs", "")
    directions = {"read": job.read, "write": job.write, "trim": job.trim, "mixed": job.mixed}
    transfers = {way: _transfer(one) for way, one in directions.items() if one}
    if job.hostname or job.jobname == SUM_OF_CLIENTS:  # each server has a group of its own
        transfers = {way: replace(one, group_bytes_per_s=None) for way, one in transfers.items()}
    return Entry(
        name=job.jobname or UNNAMED,
        group=job.groupid or 0,
        error=error_text(job.error or 0),
        options=options,
        job_count=int(asked) if re.fullmatch(r"\d{1,6}", asked) else None,
        transfers={way: one for way, one in transfers.items() if one != Transfer()},
        sync_latency=_latency(job.sync) if job.sync else None,
        missing=(ERROR_CODES,) if job.error is None else (),
    )


def _transfer(one: Direction) -> Transfer:
    shown = [
        figure for figure in (one.io_bytes, one.bw_bytes, one.bw, one.iops) if figure is not None
    ]
    if one.io_bytes == 0 or not any(shown):
        return IDLE if shown else Transfer()
    runtime_s = None if one.runtime is None else max(one.runtime, 1) / 1000
    bytes_per_s = one.bw_bytes or (one.bw or 0) * 1024
    # `bw` is too coarse for slow devices. `io_bytes` was in KiB before any of these was added.
    is_in_bytes = one.io_kbytes or one.bw_bytes or one.lat_ns or one.clat_ns
    if one.io_bytes and runtime_s and (is_in_bytes or one.lat):
        bytes_per_s = one.io_bytes * (1 if is_in_bytes else 1024) / runtime_s
    return Transfer(
        bytes_per_s=bytes_per_s or None,
        iops=one.iops or None,
        runtime_s=runtime_s,
        latency=_latency(one),
        share_percent=one.bw_agg or 0,
        group_bytes_per_s=one.group_bytes_per_s,
    )


def _latency(one: Direction) -> Latency | None:
    table = one.total.table or one.completion.table
    percentiles_s = {share: value * one.unit_s for share, value in table.items()}
    return latency_from((one.total.mean or 0) * one.unit_s, percentiles_s)
