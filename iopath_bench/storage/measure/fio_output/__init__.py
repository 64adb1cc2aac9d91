"""Reads what fio printed, in any of its formats, whole or in part. Nothing in it is ever run."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

from msgspec import structs

from iopath_bench.core.errors import InputError
from iopath_bench.core.paste import HostText, split_by_host
from iopath_bench.storage.measure.fio_output import json_format, normal_format, terse_format
from iopath_bench.storage.measure.fio_output.banner import split_at_banners
from iopath_bench.storage.measure.fio_output.entries import (
    OTHER_JOBS,
    SUM_OF_CLIENTS,
    UNNAMED,
    Entry,
    FioRun,
    Transfer,
)
from iopath_bench.storage.measure.fio_output.groups import results_of
from iopath_bench.storage.measure.fio_output.messages import (
    complaint_in,
    refusal_in,
    with_complaints,
)
from iopath_bench.storage.record import StorageResult

LIMIT_BYTES = 100_000_000
CAPTURE_HINT = "save fio's output with `fio --output-format=json --output=FILE …`."
_ROUNDING_FRACTION = 0.01


def parse_fio_output(text: str, name: str) -> list[StorageResult]:
    """One result for each group of each run, on each host."""
    found = [(part, _results_in(part.text, name)) for part in split_by_host(text)]
    if not any(results for _, results in found):
        reason = _why_not("\n".join(part.text for part, _ in found))
        raise InputError(f"{name} holds no fio results{reason}.", CAPTURE_HINT)
    return [
        structs.replace(result, host=part.host)
        for part, results in found
        for result in (*results, *_no_result(part, has_results=bool(results)))
    ]


def _why_not(text: str) -> str:
    if complaint := complaint_in(text):
        return f'; it says "{complaint}"'
    if SUM_OF_CLIENTS in text:
        return (
            f": it lacks the servers' own reports, and \"{SUM_OF_CLIENTS}\" is no one group's rate"
        )
    if re.search(r'"(?:iops|bw|bw_bytes|io_bytes)" ?:', text):
        return ': its JSON has no rate under a "read" or "write" line'
    if re.search(r"(?i)\b(?:IOPS|BW)= ?\d", text):
        return ": its rates lack the `read:` or `write:` that fio prints before them"
    if re.search(r"\dth=\[|lat \(\wsec\)|\biops +: min|\bbw \(|\[eta ", text):
        return ": it lacks the `read: IOPS=` and `write: IOPS=` lines, and the totals"
    return ""


def _no_result(part: HostText, *, has_results: bool) -> Iterator[StorageResult]:
    if refusal := refusal_in(part.text):
        yield StorageResult(
            name="a later run" if has_results else "fio", complete=False, error=refusal
        )
    elif part.host and not has_results:
        yield StorageResult(name="fio", complete=False, missing=("any result from this host",))


def _results_in(text: str, name: str) -> list[StorageResult]:
    runs = (run for part in split_at_banners(text) for run in _runs_in(part, name))
    return [result for run in runs for result in results_of(run)]


def _runs_in(text: str, name: str) -> list[FioRun]:
    """A run can print several formats at once. JSON tells the most, and terse lines the least."""
    runs = json_format.runs_in(text, name)
    normal, terse = normal_format.runs_in(text), terse_format.runs_in(text)
    has_figures = any(entry.active for run in normal for entry in run.entries)
    for others in (normal, terse) if has_figures else (terse, normal):
        known = [entry for run in runs for entry in run.entries]
        runs += [_without_repeats(run, known) for run in others]
    return with_complaints(sorted(runs, key=lambda run: run.position), text)


def _without_repeats(run: FioRun, known: list[Entry]) -> FioRun:
    """Where another format shows only some of a group's jobs, the rest are not all of it either."""
    repeats = [_repeats(one, known) for one in run.entries]
    split = {one.group for one in compress(run.entries, repeats) if one.active}
    entries = [
        replace(one, missing=(*one.missing, OTHER_JOBS)) if one.group in split else one
        for one, is_repeat in zip(run.entries, repeats, strict=True)
        if not is_repeat
    ]
    return replace(run, entries=entries)


def _repeats(entry: Entry, known: list[Entry]) -> bool:
    is_named = entry.name != UNNAMED and not entry.name.startswith("group ")
    namesakes = [one for one in known if one.name == entry.name or not is_named]
    return bool(namesakes) and all(
        any(_is_the_same(transfer, other) for one in namesakes for other in one.active.values())
        for transfer in entry.active.values()
    )


def _is_the_same(one: Transfer, other: Transfer) -> bool:
    """A figure with no IOPS is a group's total, which only its runtime ties to a job."""
    speeds = one.bytes_per_s or 0, other.bytes_per_s or 0
    is_as_fast = math.isclose(*speeds, rel_tol=_ROUNDING_FRACTION, abs_tol=1024)
    is_as_long = one.runtime_s == other.runtime_s or not (one.runtime_s and other.runtime_s)
    return is_as_long and (is_as_fast or None in (one.iops, other.iops))
