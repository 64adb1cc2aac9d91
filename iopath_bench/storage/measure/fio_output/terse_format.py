"""fio's terse lines, versions 2 to 5."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from iopath_bench.storage.measure.fio_output.entries import (
    CUT_MARK,
    IDLE,
    OTHER_JOBS,
    SUM_OF_CLIENTS,
    Entry,
    FioRun,
    Transfer,
    are_part_of_a_group,
    latency_from,
    share_of_group_percent,
    without_figures,
)
from iopath_bench.storage.measure.fio_output.messages import error_text

_LINE = re.compile(
    r"(?:^[ \t]{0,64}2|([345]);(fio-[^;\n]{1,60}));([^;\n]{0,200});(\d{1,6});(\d{1,6});(.*)",
    re.MULTILINE,
)
_TALK = re.compile(r"(?!;)(?=[^=]*[A-Za-z]{2})[^=]*")
_AMOUNT = re.compile(r"\d{1,18}(?:\.\d+)?")
# Places within one direction's fields.
_KIB, _MEAN_LATENCY, _SHARE_OF_GROUP = 0, 34, 38
_PERCENTILES = slice(12, 32)
_FIELDS, _FIELDS_IN_VERSION_5 = 41, 47
_DEPTHS = slice(5, 12)  # within the fields that follow the directions
_FIELDS_AFTER = 34
_TAKEN_UP_PERCENT = 95
_OLD_SHARES = re.compile(r"fio-(?:[12]\.|3\.(?:\d|1[0-2])(?!\d))")  # a group's is one job's there


@dataclass(frozen=True)
class _Line:
    entry: Entry
    version: str | None
    disks: str
    is_cut: bool
    follows_talk: bool
    position: int

    @property
    def shares_percent(self) -> dict[str, float]:
        return {way: one.share_percent for way, one in self.entry.active.items()}


def runs_in(text: str) -> list[FioRun]:
    runs: list[list[_Line]] = []
    pending: list[_Line] = []
    previous_end = 0
    for match in _LINE.finditer(text):
        line, previous_end = _parse(match, text[previous_end : match.start()]), match.end()
        if line.entry.name != SUM_OF_CLIENTS:
            pending.append(line)
        elif pending:
            runs, pending = [*runs, pending], []
        elif line.entry.group == 0:
            runs.append([line])
    return [_run(lines) for lines in (*runs, *_split(pending))]


def _run(lines: list[_Line]) -> FioRun:
    groups = groupby(lines, key=lambda line: line.entry.group)
    entries = [entry for _, same in groups for entry in _group(list(same))]
    return FioRun(entries=entries, version=lines[0].version, position=lines[0].position)


def _group(lines: list[_Line]) -> list[Entry]:
    """Lines can have been left out, which only the others' shares of the bandwidth show."""
    entries, version = [line.entry for line in lines], lines[0].version
    if version and not _OLD_SHARES.match(version) and are_part_of_a_group(entries):
        return [without_figures(entries)]
    if not lines[-1].is_cut or (share_of_group_percent(entries) or 0) >= _TAKEN_UP_PERCENT:
        return entries
    if len(entries) > 1:
        return [without_figures(entries)]
    return [replace(entries[0], missing=(OTHER_JOBS,))]


def _split(lines: list[_Line]) -> list[list[_Line]]:
    runs: list[list[_Line]] = []
    taken_percent: dict[str, float] = defaultdict(float)
    for line in lines:
        if not runs or _begins_a_run(line, runs[-1][-1], taken_percent):
            runs.append([])
        if not runs[-1] or runs[-1][-1].entry.group != line.entry.group:
            taken_percent.clear()
        for way, share in line.shares_percent.items():
            taken_percent[way] += share
        runs[-1].append(line)
    return runs


def _begins_a_run(line: _Line, previous: _Line, taken_percent: dict[str, float]) -> bool:
    """Nothing marks a new run, and its lines look like more jobs, which would be added up.

    But one run's lines all end with the same disk counters, and a group's shares add up to 100%.
    Where neither tells, lines stay apart: too low a rate does less harm than too high a one.
    """
    if line.entry.group < previous.entry.group or line.follows_talk:
        return True
    if line.is_cut:
        is_wanted = any(0 < taken < _TAKEN_UP_PERCENT for taken in taken_percent.values())
        return line.entry.group == previous.entry.group and not is_wanted
    if line.disks != previous.disks:
        return True
    if line.disks or line.entry.group != previous.entry.group:
        return False
    shares, earlier = line.shares_percent, previous.shares_percent
    is_a_clone = shares.keys() == earlier.keys() and any(shares.values()) and any(earlier.values())
    if line.entry.name == previous.entry.name and not is_a_clone:
        return True
    return any(taken_percent[way] + share / 2 > 100 for way, share in shares.items())


def _parse(match: re.Match[str], before: str) -> _Line:
    fields = CUT_MARK.split(match[6].strip())[0].split(";")  # the rest has lost its place
    if not fields[-1].endswith("%"):
        fields.pop()  # it may have lost its last digits; a whole line has no figure there
    width = _FIELDS_IN_VERSION_5 if match[1] == "5" else _FIELDS
    starts = range(0, len(fields), width)
    # CPU use, in percent, follows the last direction.
    blocks = [fields[at : at + width] for at in takewhile(lambda at: "%" not in fields[at], starts)]
    rest = fields[len(blocks) * width :]
    ways = ["mixed"] if len(blocks) == 1 and rest else ["read", "write", "trim"]
    found = {way: _transfer(block) for way, block in zip(ways, blocks, strict=False)}
    transfers = {way: one for way, one in found.items() if one != Transfer()}
    if not all(found[way].is_idle for way in ways[:2] if way in found):
        transfers.pop("trim", None)  # under unified_rw_reporting=both, their sum can stand there
    # Version 3 has no fields for trims, which then show only in the depths of the queue.
    if all(one.is_idle for one in found.values()) and any(map(_amount, rest[_DEPTHS])):
        transfers["trim"] = Transfer()
    entry = Entry(name=match[3], group=int(match[4]), error=error_text(int(match[5])))
    if not rest and len(transfers) < len(ways) and all(one.is_idle for one in transfers.values()):
        transfers = {}  # its trims may be what was cut
    disks = re.search(r";[A-Za-z][^;]*;\d.*", match[6])
    return _Line(
        entry=replace(entry, transfers=transfers),
        version=match[2],
        disks=disks[0].strip() if disks else "",
        is_cut=len(rest) < _FIELDS_AFTER or bool(disks and not disks[0].strip().endswith("%")),
        follows_talk=bool(_TALK.fullmatch(before.strip())),
        position=match.start(),
    )


def _transfer(block: list[str]) -> Transfer:
    fields = list(takewhile(_AMOUNT.match, block))
    if fields and not _amount(fields[_KIB]):
        return IDLE
    kib, kib_per_s, iops, runtime_ms = [*map(_amount, fields[:4]), None, None, None, None][:4]
    runtime_s = None if runtime_ms is None else max(runtime_ms, 1) / 1000
    if kib and runtime_s:
        kib_per_s = kib / runtime_s
    pairs = (field.partition("%=") for field in fields[_PERCENTILES])
    percentiles_s = {_amount(share): _amount(value) / 1e6 for share, _, value in pairs}
    fields += [""] * _FIELDS
    return Transfer(
        bytes_per_s=kib_per_s * 1024 if kib_per_s else None,
        iops=iops,
        runtime_s=runtime_s,
        latency=latency_from(_amount(fields[_MEAN_LATENCY]) / 1e6, percentiles_s),
        share_percent=_amount(fields[_SHARE_OF_GROUP]),
    )


def _amount(field: str) -> float:
    match = _AMOUNT.match(field)
    return float(match[0]) if match else 0
