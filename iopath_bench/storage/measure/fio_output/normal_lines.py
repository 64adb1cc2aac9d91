"""Sorts the lines of fio's text into jobs and totals. Any of them may have been left out."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import TypeVar

from iopath_bench.storage.measure.fio_output.banner import COMMAND, NAME
from iopath_bench.storage.measure.fio_output.entries import (
    CUT_MARK,
    SUM_OF_CLIENTS,
    UNNAMED,
    Transfer,
)
from iopath_bench.storage.measure.fio_output.normal_figures import Total, total_in, transfer_in

_HEADING = re.compile(
    rf"{NAME}: \(groupid=(\d{{1,6}}), jobs=(\d{{1,6}})\)(?:: err= ?(-?\d{{1,6}}))?"
    r"(?:.*: pid=(\d{1,12}): \w{3} (.{20})?)?"
)
_DIRECTION = re.compile(r"\b(read|write|trim|mixed) ?: +(?=IOPS=|BW=|io=)")
_SYNC = re.compile(r"fsync/fdatasync|\bsync (percentiles )?\(\wsec\)")
_CPU = re.compile(r"\bcpu +: usr=")
_ISSUED = re.compile(r"issued.{0,8}: total=(?:r=)?(\d{1,15})[,/](?:w=)?(\d{1,15})[,/]")
_SYNCS_ISSUED = re.compile(r"issued rwts: total=(?:\d{1,15},){3}[1-9]")
_TOTALS_HEADING = re.compile(r"Run status group (\d{1,6}) ")
_TOTAL = re.compile(r"\b(READ|WRITE|TRIM|MIXED): +(?=bw=|io=)")
_OTHER_OUTPUT = re.compile(r"\w=|percentiles|^\s*(?:\||fio|Disk stats|Description|[2-5];)")
_TIME_LEFT = re.compile(r"Jobs: \d{1,6} \(f=\d{1,6}\)(?:, \S{1,20}/s-\S{1,20}?/s)?(?=[^:,\n])")
_LINE_START = re.compile(
    rf"(?<!\S)(?:{SUM_OF_CLIENTS}|\S{{1,200}}): \(groupid=|Run status group "
    rf"|{_DIRECTION.pattern}|{_TOTAL.pattern}"
)
_WRAPPED = re.compile(r"msec\)|B/s\)|zone resets|resets$|\d\d:\d\d:\d\d|^\W*\d*\W*$")
_ORDER = ("read", "write", "trim", "mixed", "sync")


@dataclass(kw_only=True, eq=False)
class Block:
    position: int
    group: int | None = None
    follows_blank: bool = False
    follows_talk: bool = False
    """Something that fio did not print stands before it: a remark, or the mark of a cut."""


@dataclass(kw_only=True, eq=False)
class Job(Block):
    name: str = UNNAMED
    count: int | None = None
    error_code: int | None = None
    pid: str | None = None
    printed_at_s: float | None = None
    transfers: dict[str, Transfer] = field(default_factory=dict)
    details: dict[str, list[str]] = field(default_factory=dict)
    """The lines under each direction, and under `sync`."""
    issued: dict[str, int] = field(default_factory=dict)
    has_synced: bool = False
    has_ended: bool = False
    is_cut: bool = False

    def may_go_on_with(self, way: str) -> bool:
        """Without a heading, only its syncs are sure to belong with a direction."""
        is_next = all(_ORDER.index(seen) < _ORDER.index(way) for seen in self.details)
        return is_next and not self.has_ended and (self.group is not None or way == "sync")


@dataclass(kw_only=True, eq=False)
class Totals(Block):
    lines: dict[str, Total] = field(default_factory=dict)
    is_cut: bool = False
    """A direction that has no line here may have had one."""


_B = TypeVar("_B", bound=Block)


def blocks_in(text: str) -> list[Block]:
    reader, position = _Reader(), 0
    for line in text.splitlines(keepends=True):
        starts = [match.start() for match in _LINE_START.finditer(line)]
        # Some web pages run all the lines together.
        cuts = [0, *starts, len(line)] if len(starts) > 1 else [0, len(line)]
        for start, end in pairwise(cuts):
            reader.read(_TIME_LEFT.sub("", line[start:end]), position + start)
        position += len(line)
    return reader.blocks


class _Reader:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._details: list[str] = []
        self._after_blank = self._after_talk = False
        self._position = 0

    def read(self, line: str, position: int) -> None:
        self._position = position
        last = self.blocks[-1] if self.blocks else None
        job = last if isinstance(last, Job) else None
        if not line.strip():
            self._after_blank = True
        elif "(groupid=" in line and (heading := _HEADING.match(line)):
            self._begin(_job_from(heading, position))
        elif direction := _DIRECTION.search(line):
            self._direction(job, direction[1], transfer_in(line[direction.end() :]))
        elif sync := _SYNC.search(line):
            self._sync(job, line, is_table=bool(sync[1]))
        elif heading := _TOTALS_HEADING.search(line):
            self._begin(Totals(position=position, group=int(heading[1])))
        elif total := _TOTAL.search(line):
            self._total(last, total[1].lower(), total_in(line[total.end() :]))
        elif _OTHER_OUTPUT.search(line) and not COMMAND.match(line):
            self._detail(job, line)
        else:
            self._after_talk, self._details = True, []
            if isinstance(last, Totals) and not self._after_blank and CUT_MARK.search(line):
                last.is_cut = True
            if job and not job.has_ended:
                is_a_remark = not CUT_MARK.search(line) and not _WRAPPED.search(line)
                job.is_cut, job.has_ended = True, is_a_remark

    def _begin(self, block: _B) -> _B:
        block.follows_blank, block.follows_talk = self._after_blank, self._after_talk
        self.blocks.append(block)
        self._details, self._after_blank, self._after_talk = [], False, False
        return block

    def _section(self, job: Job | None, way: str) -> Job:
        if job is None or not job.may_go_on_with(way):
            job = self._begin(Job(position=self._position))
        self._details = job.details[way] = []
        self._after_blank = self._after_talk = False
        return job

    def _direction(self, job: Job | None, way: str, transfer: Transfer) -> None:
        if way == "mixed" and job and job.transfers.keys() - {way}:
            self._details = []  # unified_rw_reporting=both adds the sum of the lines above
        else:
            self._section(job, way).transfers[way] = transfer

    def _sync(self, job: Job | None, line: str, *, is_table: bool) -> None:
        """Its lines are a title, a mean and a table, and any of them can be the first to show."""
        seen = "".join(job.details.get("sync", ["percentiles"])) if job else "percentiles"
        if job and "percentiles" not in seen and (is_table or "sync (" not in seen):
            self._details = job.details["sync"]
        else:
            self._section(job, "sync")
        self._details.append(line)

    def _total(self, last: Block | None, way: str, total: Total) -> None:
        seen = last.lines.keys() if isinstance(last, Totals) else set[str]()
        if way == "mixed" and seen - {way}:
            return
        is_next = all(_ORDER.index(one) < _ORDER.index(way) for one in seen)
        if isinstance(last, Totals) and is_next and self._after_talk:
            last.is_cut, is_next = last.is_cut or bool(seen), False  # this line may be its own
        if not (isinstance(last, Totals) and is_next and last.group is not None):
            last = self._begin(Totals(position=self._position))
        last.lines[way] = total
        self._after_blank = False

    def _detail(self, job: Job | None, line: str) -> None:
        issued = _ISSUED.search(line)
        if job and issued and not job.issued and not job.is_cut:
            job.issued = {"read": int(issued[1]), "write": int(issued[2])}
            job.has_synced = _SYNCS_ISSUED.search(line) is not None
        if job and (issued or _CPU.search(line)):
            job.has_ended, self._details = True, []
        self._details.append(line)


def _job_from(heading: re.Match[str], position: int) -> Job:
    name, group, count, error_code, pid, time = heading.groups()
    job = Job(position=position, name=name, group=int(group), count=int(count), pid=pid)
    job.error_code = int(error_code) if error_code else None
    with suppress(ValueError):
        printed_at = datetime.strptime(time or "", "%b %d %H:%M:%S %Y").replace(tzinfo=UTC)
        job.printed_at_s = printed_at.timestamp()
    return job
