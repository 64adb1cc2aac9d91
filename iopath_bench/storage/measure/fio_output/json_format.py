"""fio's JSON and json+: finds the documents, and tells snapshots of a run from further runs."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from iopath_bench.core.errors import InputError
from iopath_bench.storage.measure.fio_output.entries import UNNAMED, Entry, FioRun, seconds
from iopath_bench.storage.measure.fio_output.json_entries import (
    Document,
    shows_a_cut,
    trimmed_entries,
    whole_entries,
)
from iopath_bench.storage.measure.fio_output.json_pieces import SINGLE_KEYS, pieces_in

_START = re.compile(r'\{\s*"(?:fio version|client_stats|disk_util|global options|jobs)"\s*:')
_NOT_A_NUMBER = re.compile(r'(?<=" : )-?(?:nan|inf)\b')
_SHARE = re.compile(r"\d+\.\d{6}")
_DEPTHS = {"iodepth_level": 7, "iodepth_submit": 7, "iodepth_complete": 7}
_HISTOGRAM_SIZES = _DEPTHS | {"latency_ns": 10, "latency_us": 10, "latency_ms": 12}
_OLDEST = {"iodepth_level", "latency_us", "latency_ms"}
_LAST_KEYS = ("bw_samples", "iops_min", "iops_max", "iops_mean", "iops_stddev", "iops_samples")
_SINGLE = {
    *SINGLE_KEYS,
    *_HISTOGRAM_SIZES,
    *_LAST_KEYS,
    "sys_cpu",
    "ctx",
    "majf",
    "minf",
    "latency_percentile",
}
_HISTOGRAMS_BY_AGE = (set[str](), _OLDEST, {*_OLDEST, "latency_ns"}, set(_HISTOGRAM_SIZES))
_START_TOLERANCE_S = 1.5  # `elapsed` is in whole seconds
_MIN_TIME_LEFT_S, _NO_GUESS_S = 1, 2**31 - 1
_ENDING_S = 0.1  # between a job's last request and the final report


@dataclass(frozen=True)
class Report:
    """One document: a whole run, or under `--status-interval` the run so far."""

    run: FioRun
    time_s: float
    elapsed_s: float
    left_s: float = 0
    """fio's guess. Huge where it has none, also in the last report of a short run."""

    @property
    def byte_count(self) -> float:
        return sum(entry.byte_count for entry in self.run.entries)

    @property
    def runtime_s(self) -> float:
        return sum(entry.runtime_s for entry in self.run.entries)


def runs_in(text: str, name: str) -> list[FioRun]:
    runs: list[FioRun] = []
    previous = None
    for report in reports_in(text, name):
        run = report.run
        if previous and _continues(previous, report):
            runs.pop()
            if _MIN_TIME_LEFT_S < report.left_s < _NO_GUESS_S:
                run = replace(run, trouble="it was still running at its last report")
        runs.append(run)
        previous = report
    return runs


def reports_in(text: str, name: str) -> Iterator[Report]:
    for position, fields, parses in _documents(_NOT_A_NUMBER.sub("null", text)):
        try:
            document = msgspec.convert(fields, Document)
        except msgspec.ValidationError as error:
            raise InputError(f"{name} is not JSON as fio writes it: {error}.") from error
        is_whole = parses and not shows_a_cut(document)
        entries = whole_entries(document) if is_whole else trimmed_entries(document)
        if not (is_whole or entries or document.version is None):
            entries = [Entry(name=UNNAMED, group=0)]
        yield Report(
            FioRun(entries=entries, version=document.version, is_whole=is_whole, position=position),
            document.timestamp_ms / 1000 or document.timestamp,
            max((job.elapsed for job in document.own_jobs), default=0),
            max((job.eta for job in document.own_jobs), default=0),
        )


def _documents(text: str) -> Iterator[tuple[int, Any, bool]]:
    """Each one's position and fields, and whether it parses."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_fields)  # names can hold raw tabs
    done = 0
    for start in _START.finditer(text):
        if start.start() < done:
            continue
        try:
            fields, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if "fio version" in fields:
            yield from _pieces(text, done, start.start())
            yield start.start(), fields, True
            done = end
    yield from _pieces(text, done, len(text))


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """What parses only by luck after a cut is refused here, and so read as pieces."""
    fields = dict(pairs)
    shown = {key for key in fields.keys() & _HISTOGRAM_SIZES if isinstance(fields[key], dict)}
    if shown not in _HISTOGRAMS_BY_AGE or any(len(fields[k]) != _HISTOGRAM_SIZES[k] for k in shown):
        raise ValueError("a job's histograms are not whole")
    if len(fields) < len(pairs):
        keys = [key for key, value in pairs if key in _SINGLE and not isinstance(value, str)]
        keys += [
            key for key, value in pairs if key.isdecimal() or (value and _SHARE.fullmatch(key))
        ]
        if len(set(keys)) < len(keys):
            raise ValueError("a later key would replace the first")
    return fields


def _pieces(text: str, begin: int, end: int) -> Iterator[tuple[int, Any, bool]]:
    return ((begin + one.position, one.fields, False) for one in pieces_in(text[begin:end]))


def _continues(earlier: Report, later: Report) -> bool:
    """Snapshots of one run share a start; a run appended later begins after the first one ends."""
    passed_s, grown_s = later.time_s - earlier.time_s, later.runtime_s - earlier.runtime_s
    names = [[entry.name for entry in report.run.entries] for report in (earlier, later)]
    shift_s = passed_s - (later.elapsed_s - earlier.elapsed_s)
    if names[0] != names[1] or passed_s <= 0 or abs(shift_s) > _START_TOLERANCE_S:
        return False
    has_ramp = any(seconds(entry.options.get("ramp_time")) for entry in later.run.entries)
    if not earlier.byte_count or (has_ramp and later.elapsed_s > earlier.elapsed_s):
        return True  # the end of a ramp resets the counters
    overlaps = later.runtime_s > passed_s or later.elapsed_s > passed_s + 1
    # Runs on two hosts overlap too, but neither goes on where the other left off.
    was_going = earlier.left_s > 0 or grown_s > _ENDING_S or passed_s < 2 * _ENDING_S
    return overlaps and was_going and grown_s >= 0 and later.byte_count >= earlier.byte_count
