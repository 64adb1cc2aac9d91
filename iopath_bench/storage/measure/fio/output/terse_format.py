"""fio's terse output, versions 2 to 5: a line for each job, and no mark between runs."""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import NamedTuple

from iopath_bench.storage.measure.fio.output.groups import MIN_WHOLE_PERCENT
from iopath_bench.storage.measure.fio.output.messages import error_text
from iopath_bench.storage.measure.fio.output.sections import (
    ALL_CLIENTS,
    CUT_MARK,
    IDLE,
    UNKNOWN,
    WAYS,
    Group,
    Job,
    Report,
    Transfer,
    latency_from,
    moving,
    share_percent,
    split,
)

_LINE = re.compile(
    r"(?:^[ \t]{0,64}2|([345]);(fio-[^;\n]{1,60}));([^;\n]{0,200});(\d{1,6});(\d{1,6});(.*)",
    re.MULTILINE,
)
_REMARK = re.compile(r"(?!;)(?=[^=]*[A-Za-z]{2})[^=]*")
_AMOUNT = re.compile(r"\d{1,18}(?:\.\d+)?(?=%|$)")
_FIELDS, _FIELDS_IN_VERSION_5 = 41, 47  # of one direction
_PERCENTILES, _MEAN_LATENCY, _SHARE = slice(12, 32), 34, 38  # places within those
_FIELDS_AFTER, _DEPTHS = 34, slice(5, 12)  # those that follow the directions
_FULL_PERCENT = 95
_OLD_SHARES = re.compile(r"fio-(?:[12]\.|3\.(?:\d|1[0-2])(?!\d))")  # a group's is one job's there


class _Line(NamedTuple):
    job: Job
    group: int
    version: str | None
    disks: str
    is_cut: bool
    follows_remark: bool
    position: int


def reports_in(text: str) -> Iterator[Report]:
    matches = list(_LINE.finditer(text))
    ends = [0, *(match.end() for match in matches)]
    lines = (_line(one, text[end : one.start()]) for one, end in zip(matches, ends, strict=False))
    for run in split(lines, _begins_a_run):
        yield Report(
            groups=[_group(list(same)) for _, same in groupby(run, key=lambda line: line.group)],
            position=run[0].position,
            version=run[0].version,
            follows_gap=run[0].follows_remark,
        )


def _begins_a_run(line: _Line, run: list[_Line]) -> bool:
    """A new run's lines look like more jobs, which would be added up.

    But one run's lines all end with the same disk counters, and a group's shares add up to 100%.
    Where neither tells, lines stay apart: too low a rate does less harm than too high a one.
    """
    last = run[-1]

    def taken_percent(way: str) -> float:
        jobs = (one.job for one in run if one.group == last.group)
        return sum(part.share_percent for part in moving(jobs, way))

    if (
        line.group < last.group
        or line.follows_remark
        or ALL_CLIENTS in (line.job.name, last.job.name)
    ):
        return True
    if line.is_cut:
        has_room = any(0 < taken_percent(way) < _FULL_PERCENT for way in last.job.active)
        return line.group == last.group and not has_room
    if line.disks or last.disks or line.group != last.group:
        return line.disks != last.disks
    own, before = ({w: t.share_percent for w, t in one.job.active.items()} for one in (line, last))
    is_a_clone = own.keys() == before.keys() and any(own.values()) and any(before.values())
    if line.job.name == last.job.name and not is_a_clone:
        return True
    return any(taken_percent(way) + share / 2 > 100 for way, share in own.items())


def _group(lines: list[_Line]) -> Group:
    """Lines can have been left out, which only the others' shares of the bandwidth show."""
    jobs, version = [line.job for line in lines], lines[0].version
    share = share_percent(jobs)
    is_whole: bool | None = True
    if version and not _OLD_SHARES.match(version) and (share or 100) < MIN_WHOLE_PERCENT:
        is_whole = False
    elif lines[-1].is_cut and (share or 0) < _FULL_PERCENT:
        is_whole = False if len(jobs) > 1 else None
    return Group(number=lines[0].group, jobs=jobs, is_whole=is_whole)


def _line(match: re.Match[str], before: str) -> _Line:
    form, version, name, group, error_code, figures = match.groups()
    fields = CUT_MARK.split(figures.strip())[0].split(";")  # the rest has lost its place
    if not fields[-1].endswith("%"):
        fields.pop()  # it may have lost its last digits; a whole line has no figure there
    width = _FIELDS_IN_VERSION_5 if form == "5" else _FIELDS
    # CPU use, in percent, follows the last direction.
    starts = takewhile(lambda at: "%" not in fields[at], range(0, len(fields), width))
    directions = [_transfer(fields[at : at + width]) for at in starts]
    rest = fields[len(directions) * width :]
    found = re.search(r";[A-Za-z][^;]*;\d.*", figures.split(";", len(directions) * width)[-1])
    disks = found[0].strip() if found else ""
    return _Line(
        job=Job(name=name, transfers=_named(directions, rest), error=error_text(int(error_code))),
        group=int(group),
        version=version,
        disks=disks,
        is_cut=len(rest) < _FIELDS_AFTER or disks[-1:] not in ("", "%"),
        follows_remark=bool(_REMARK.fullmatch(before.strip())),
        position=match.start(),
    )


def _named(directions: list[Transfer], rest: list[str]) -> dict[str, Transfer]:
    ways = ["mixed"] if len(directions) == 1 and rest else [*WAYS, "trim"]
    found = {way: one for way, one in zip(ways, directions, strict=False) if one != UNKNOWN}
    if not all(one.is_idle for way, one in found.items() if way != "trim"):
        found.pop("trim", None)  # under unified_rw_reporting=both, their sum can stand there
    elif not Job(transfers=found).active and UNKNOWN not in directions[:2]:
        if any(map(_amount, rest[_DEPTHS])):  # the only sign of trims in version 3
            return found | {"trim": UNKNOWN}
        return found if rest or "trim" in found else {}  # its trims may be what was cut
    return found


def _transfer(block: list[str]) -> Transfer:
    """Up to a field that fio cannot have printed, such as a spreadsheet's 3,083 or 3.083."""
    counts = list(takewhile(str.isdecimal, block[:4]))
    fields = list(takewhile(_AMOUNT.match, block)) if len(counts) == 4 else []
    kib, kib_per_s, iops, runtime_ms = [*map(_amount, counts), None, None, None, None][:4]
    if kib == 0:
        return IDLE
    runtime_s = None if runtime_ms is None else max(runtime_ms, 1) / 1000
    if kib and runtime_s:
        kib_per_s = kib / runtime_s
    pairs = (field.partition("%=") for field in fields[_PERCENTILES])
    table_s = {_amount(percent): _amount(value) / 1e6 for percent, _, value in pairs}
    fields += [""] * _FIELDS
    return Transfer(
        bytes_per_s=kib_per_s * 1024 if kib_per_s else None,
        iops=iops,
        runtime_s=runtime_s,
        latency=latency_from(_amount(fields[_MEAN_LATENCY]) / 1e6, table_s),
        share_percent=_amount(fields[_SHARE]),
    )


def _amount(field: str) -> float:
    match = _AMOUNT.match(field)
    return float(match[0]) if match else 0
