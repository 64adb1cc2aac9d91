"""Cuts fio's normal output into blocks: jobs, and groups' totals.

Any line may have been left out. But fio prints a block's parts in a fixed order, so a part that is
out of order begins another block.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from iopath_bench.storage.measure.fio.output import normal_figures, sections
from iopath_bench.storage.measure.fio.output.banner import COMMAND, NAME
from iopath_bench.storage.measure.fio.output.messages import error_text
from iopath_bench.storage.measure.fio.output.sections import DIRECTIONS, Job, Transfer

_PARTS = {  # in fio's order
    "job": r"\(groupid=\d{1,6}, jobs=",
    **{way: rf"\b{way} ?: +(?=IOPS=|BW=|io=)" for way in DIRECTIONS},
    "sync_title": r"fsync/fdatasync",
    "sync_times": r"\bsync \(\wsec\)",
    "sync_table": r"\bsync percentiles \(\wsec\)",
    "cpu": r"\bcpu +: usr=",
    "issued": r"issued.{0,8}: total=",
    "totals": r"Run status group \d{1,6} ",
    **{way.upper(): rf"\b{way.upper()}: +(?=bw=|io=)" for way in DIRECTIONS},
}
_PART = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PARTS.items()))
_MAY_BE_A_PART = re.compile(r"[=(/]|Run")  # far quicker, where most lines are JSON
_RANKS = _PART.groupindex
_ENDING = ("cpu", "issued")
_LINE_START = re.compile(
    rf"(?<!\S)(?:{sections.ALL_CLIENTS}|\S{{1,200}}): \(groupid=|Run status group |"
    + "|".join(pattern for name, pattern in _PARTS.items() if name.lower() in DIRECTIONS)
)
_HEADING = re.compile(
    rf"{NAME}: \(groupid=(\d{{1,6}}), jobs=(\d{{1,6}})\)(?:: err= ?(-?\d{{1,6}}))?"
    r"(?:.*: pid=(\d{1,12}): \w{3} (.{20})?)?"
)
_DETAIL = re.compile(r"\w=|percentiles|^\s*(?:\||fio|Disk stats|Description|[2-5];)")
_TIME_LEFT = re.compile(r"Jobs: \d{1,6} \(f=\d{1,6}\)(?:, \S{1,20}/s-\S{1,20}?/s)?(?=[^:,\n])")
_WRAPPED = re.compile(r"msec\)|B/s\)|zone resets|resets$|\d\d:\d\d:\d\d|^\W*\d*\W*$")
_GROUP = re.compile(r"(?:\(g=|\(groupid=|Run status group )(\d{1,6})")
_ISSUED = re.compile(r"total=(?:r=)?(\d{1,15})[,/](?:w=)?(\d{1,15})[,/](?:\d+,(\d))?")
_SHARE = re.compile(r"\bbw \(.*per=(\d{1,15}(?:\.\d{1,9})?)%")
_WRONG_CARRY_FRACTION = 0.1

Gap = Literal["", "blank", "talk"]
"""Talk is what fio did not print: a remark, or the mark of a cut."""


@dataclass(kw_only=True, eq=False)
class Block:
    position: int
    is_totals: bool = False
    gap: Gap = ""
    """What stands before it."""
    parts: dict[str, list[str]] = field(default_factory=dict)
    """The lines of each, by its name in `_PARTS`."""
    transfers: dict[str, Transfer] = field(default_factory=dict)
    """From the first line of each direction."""
    is_cut: bool = False
    is_closed: bool = False
    # From its heading, if that is there:
    group: int | None = None
    name: str = sections.UNNAMED
    count: int | None = None
    error_code: int | None = None
    pid: str | None = None
    time_s: float | None = None

    def covers(self, way: str, job: Transfer) -> bool:
        return normal_figures.is_within(self.parts[way.upper()][0], job)

    def as_job(self, planned: Sequence[Job], typed_options: Mapping[str, str]) -> Job:
        own = [job for job in planned if job.name == self.name and self.count == 1] or planned
        found = _ISSUED.search(self.parts.get("issued", [""])[0])
        counts = [int(count or 0) for count in found.groups()] if found else []
        issued = dict(zip(("read", "write", "sync"), counts, strict=False))
        shown = [way for way, one in self.transfers.items() if one != sections.UNKNOWN]
        transfers = {way: self._in_detail(way, issued) for way in shown}
        # A line that is absent may have been left out, so something else must show it unused.
        if issued and "mixed" not in self.transfers and (self.transfers or not any(counts)):
            unused = (way for way in sections.WAYS if not (issued[way] or way in self.transfers))
            transfers |= dict.fromkeys(unused, sections.IDLE)
        syncs = [line for name, lines in self.parts.items() if "sync" in name for line in lines]
        return Job(
            name=self.name,
            count=self.count,
            transfers=transfers,
            sync_latency=normal_figures.latency_in(syncs),
            error=error_text(self.error_code or 0),
            options=sections.shared_options(own) or typed_options,
            missing=(sections.ERROR_CODES,) if self.error_code is None else (),
        )

    def _in_detail(self, way: str, issued: Mapping[str, int]) -> Transfer:
        """The exact count of requests beats the printed IOPS, which has three digits."""
        one, lines = self.transfers[way], self.parts[way]
        if issued.get(way) and one.runtime_s:
            exact, printed = issued[way] / one.runtime_s, one.iops
            if printed is None or abs(exact - printed) <= max(_WRONG_CARRY_FRACTION * printed, 1):
                one = replace(one, iops=exact)
        # Where the next part's first line was cut out, these times may be that part's.
        has_next = any(_RANKS[way] < _RANKS[name] < _RANKS["cpu"] for name in self.parts)
        if has_next or not (issued.get("sync") or (way == "read" and issued.get("write"))):
            request_count = (one.iops or 0) * (one.runtime_s or 0)
            one = replace(one, latency=normal_figures.latency_in(lines, request_count))
        share = self.count == 1 and _SHARE.search("".join(lines))
        return replace(one, share_percent=float(share[1])) if share else one


def blocks_in(text: str) -> list[Block]:
    blocks = [Block(position=0, parts={"job": []}, is_closed=True)]  # takes nothing, and is dropped
    details: list[str] = []
    gap: Gap = ""
    numbers = set(map(int, _GROUP.findall(text)))
    for position, line in _lines(text):
        last, found = blocks[-1], _MAY_BE_A_PART.search(line) and _PART.search(line)
        if found and (part := found.lastgroup):
            details = [line[found.end() :] if part.lower() in DIRECTIONS else line]
            new = _block(part, details, position, gap)
            _add(blocks, part, new, numbers)
            gap = gap if part in _ENDING else ""
        elif not line.strip():
            gap = gap if gap and blocks[1:] else "blank"  # before the first, talk is the banner
        elif _DETAIL.search(line) and not COMMAND.match(line):
            details.append(line)
        else:
            is_a_mark = sections.CUT_MARK.search(line) is not None
            last.is_cut |= not last.is_totals or (is_a_mark and not gap)
            last.is_closed |= last.is_totals or not (is_a_mark or _WRAPPED.search(line))
            gap, details = "talk", []
    return blocks[1:]


def _lines(text: str) -> Iterator[tuple[int, str]]:
    position = 0
    for line in text.splitlines(keepends=True):
        starts = [match.start() for match in _LINE_START.finditer(line)] if "=" in line else []
        # Some web pages run all the lines together.
        for start, end in pairwise([0, *starts, len(line)] if len(starts) > 1 else [0, len(line)]):
            yield position + start, _TIME_LEFT.sub("", line[start:end])
        position += len(line)


def _block(part: str, lines: list[str], position: int, gap: Gap) -> Block:
    """Of this one part."""
    block = Block(position=position, gap=gap, parts={part: lines})
    block.is_totals = part == "totals" or part.isupper()
    if part.lower() in DIRECTIONS:
        block.transfers[part.lower()] = normal_figures.transfer_in(lines[0])
    elif part == "totals":
        block.group = int(_GROUP.findall(lines[0])[-1])
    elif part == "job" and (heading := _HEADING.match(lines[0])):
        block.name, group, count, error_code, block.pid, time = heading.groups()
        block.group, block.count = int(group), int(count)
        block.error_code = int(error_code) if error_code else None
        with suppress(ValueError):
            moment = datetime.strptime(time or "", "%b %d %H:%M:%S %Y")
            block.time_s = moment.replace(tzinfo=UTC).timestamp()
    return block


def _add(blocks: list[Block], part: str, new: Block, numbers: set[int]) -> None:
    """`numbers` are those of all the groups that the text names."""
    last = blocks[-1]
    is_alike = last.is_totals == new.is_totals
    if is_alike and part.lower() == "mixed" and last.transfers.keys() - {"mixed"}:
        return  # unified_rw_reporting=both adds the sum of the lines above
    is_next = is_alike and all(_RANKS[part] > _RANKS[earlier] for earlier in last.parts)
    # With no heading: a mixed job's reads and writes follow each other, and have one runtime.
    read, write = last.transfers.get("read"), new.transfers.get("write")
    is_adjacent = len(last.parts) == 1 and not new.gap and len(numbers) < 2
    is_a_pair = is_adjacent and read and write and read.runtime_s == write.runtime_s
    last.is_closed |= part in _ENDING and last.is_cut  # those may be another job's
    if (
        is_next
        and not last.is_closed
        and (last.group is not None or is_a_pair or not new.transfers)
    ):
        last.parts |= new.parts
        last.transfers |= new.transfers
    elif part not in _ENDING:
        if new.is_totals and new.group is None:  # it has lost its `Run status` heading
            last.is_cut |= is_next and bool(last.transfers)  # this line may be its own
            headed = (one for one in reversed(blocks) if one.group is not None or one.is_totals)
            owner = next(headed, None) if len(numbers) == 1 else None
            if owner and not (owner.is_totals and owner.transfers):
                new.group, new.is_cut = owner.group, last.is_totals and blocks.pop().is_cut
        blocks.append(new)
