"""Finds each device's lines in a paste or a log, among whatever else it holds.

lspci prints a few landmark lines once for each device, and always in the same order. So wherever
a landmark is out of that order, grep or a cut has joined two devices, and a new block begins.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from iopath_bench.system.record.pci import ADDRESS, bus_order, normal_address

REGISTER = re.compile(r"Lnk(?:Cap|Sta):\s+(?:Port|Speed)")
_MAX_BLOCK_LENGTH = 65_536  # `-vvvxxxx` prints about 25 kB
_FUNCTION = r"[01][0-9a-fA-F]\.[0-7]"
# Pastes lose indentation and gain blank lines, so neither alone ends a block.
_OWN_LINE = (
    r"(?:Lnk|Dev|Slt|Root|ACS|UE|CE|AER)\w+:|Capabilities:|Kernel\ |Bus:|NUMA\ node:|Subsystem:"
    r"|Control:|Status:|Physical\ Slot:|!!!\ "
)
# It begins with a literal newline, which is ten times faster to find than `^`.
_LANDMARK = re.compile(
    rf"""\n(?: [ \t]*+ (?:
          (?P<header>(?P<path>{ADDRESS}(?:/(?:[0-9a-fA-F]{{2}}:)?{_FUNCTION}){{0,32}})  # with -P
            [ \t]+(?!(?:Lnk|Dev|Slt)(?:Cap|Ctl|Sta))(?P<title>[^\W_][^:\n]{{2,80}}:[ \t].*))
        | (?P<status>Status:\ Cap)
        | (?P<bus>Bus:\s+primary=\w+,\s+secondary=(?P<secondary>[0-9a-fA-F]{{2}}))
        | (?P<express>Capabilities:\ \[\w+\]\ Express.*)
        | (?P<capability>LnkCap:)
        | (?P<link>LnkSta:)
        | (?P<driver>Kernel\ driver\ in\ use:.*)
      )
    | (?!\t)(?P<command>\$\ .* | .{{0,200}}?\blspci(?:\ .*)?$)
    # As a loop echoes it: `0000:17:00.0`, or `== GPU 2 (17:00.0) ==`.
    | (?!\t)(?P<caption>[^\n:]{{0,20}}?:?\ ?\b(?P<at>{ADDRESS})[^\w\n]{{0,20}}$(?=\s*Lnk))
    | (?P<talk>(?<=\n\n)(?!{_OWN_LINE})\S)
    )""",
    re.VERBOSE | re.MULTILINE,
)
_ORDER = ("", "status", "bus", "express", "capability", "link", "driver")
_SELECTED = re.compile(
    r"lspci\b[^|]* -[a-z]*s ?['\"]?((?:[0-9a-f]{4,8}:)?)([0-9a-f]{1,2}):([0-9a-f]{0,2})(\.[0-7])?",
    re.IGNORECASE,
)
# First lines, and the landmarks that cannot be under them.
_FOREIGN = (
    (re.compile(r"PCI bridge|(?:Class )?0604"), re.compile(r"Endpoint")),
    (
        re.compile(r"3D|VGA|Display|Non-Volatile|Ethernet|Infiniband|(?:Class )?0[123]"),
        re.compile(r"Bus:|(?:Root|Upstream|Downstream) Port"),
    ),
)


@dataclass
class Block:
    """Every line of the text is in one."""

    start: int
    opener: str = "talk"
    """`header`, `command`, `caption` or `talk`; or `splice`, after another device's lines."""
    address: str = ""
    title: str = ""
    """The rest of the device's first line: class, vendor and model."""
    body: str = ""
    bus: str | None = None
    """That right below a bridge, as `0000:3b`."""
    reached: str = ""
    """The last landmark in it."""


def tidied(text: str) -> str:
    """Blank lines are empty, and each register begins a line: scripts print it after a name."""

    def on_its_own_line(register: re.Match[str]) -> str:
        before = register.string[max(0, register.start() - 200) : register.start()]
        return f"\n\t{register[0]}" if before.rpartition("\n")[2].strip() else register[0]

    return REGISTER.sub(on_its_own_line, re.sub(r"\n[ \t]+(?=\n)", "\n", text))


def split_blocks(text: str) -> list[Block]:
    """`text` is tidied, and begins with a newline."""
    blocks, paths = [Block(0)], dict[str, Block]()
    for mark in _LANDMARK.finditer(text):
        kind, block = mark.lastgroup or "", blocks[-1]
        if kind == "header":
            block = Block(mark.start(), kind, _address(mark["path"], paths), mark["title"].strip())
            paths[mark["path"]] = block
            blocks.append(block)
        elif kind == "talk" and not (block.title or block.reached):
            continue  # a command's output may begin further down
        elif kind not in _ORDER:
            address = normal_address(mark["at"] or "") or _selected(mark[0][:1000])
            blocks.append(Block(mark.start(), kind, address or ""))
        elif _ORDER.index(kind) <= _ORDER.index(block.reached) or _is_foreign(mark[0], block):
            blocks.append(Block(mark.start(), "splice", reached=kind))
        else:
            block.reached = kind
            if kind == "bus" and block.title and mark["secondary"] != "00":  # 00: never set up
                block.bus = f"{block.address.partition(':')[0]}:{mark['secondary'].lower()}"
    for block, following in pairwise([*blocks, Block(len(text))]):
        lines = text[block.start : min(following.start + 1, block.start + _MAX_BLOCK_LENGTH)]
        block.body = "".join(lines[1:].partition("\n")[1:]) if block.title else lines
    return _without_doubtful_owners(blocks)


def listings_of(blocks: list[Block]) -> list[list[Block]]:
    """One for each run of lspci, which prints devices in the order of their addresses."""
    listings: list[list[Block]] = []
    for block in (block for block in blocks if block.title):
        if not listings or bus_order(block.address) <= bus_order(listings[-1][-1].address):
            listings.append([])
        listings[-1].append(block)
    return listings


def _address(path: str, paths: dict[str, Block]) -> str:
    top, *below = path.split("/")
    address = normal_address(top) or ""
    if not below:
        return address
    if ":" in below[-1]:  # -PP gives the buses, and -P leaves them out
        return f"{address.partition(':')[0]}:{below[-1].lower()}"
    bridge = paths.get(path.rpartition("/")[0])
    return f"{(bridge and bridge.bus) or f'{address[:-8]}:ff'}:{below[-1].lower()}"


def _selected(command: str) -> str | None:
    if option := _SELECTED.search(command):
        domain, bus, slot, function = option.groups()
        return normal_address(f"{domain}{bus:0>2}:{slot:0>2}{function or '.0'}")
    return None


def _is_foreign(line: str, block: Block) -> bool:
    return any(title.match(block.title) and other.search(line) for title, other in _FOREIGN)


def _without_doubtful_owners(blocks: list[Block]) -> list[Block]:
    """Under a list of devices or of commands, several links are not the last one's."""
    checked: list[Block] = []
    is_waiting = dict[str, bool]()  # whether the one before of that kind has nothing under it
    for block, following in pairwise([*blocks, Block(0)]):
        checked.append(block)
        has_several = following.opener == "splice" and REGISTER.search(following.body)
        if block.address and has_several and is_waiting.get(block.opener):
            checked.append(Block(block.start, "splice", body=block.body))
            block.body = ""
        if block.address:
            is_waiting[block.opener] = not (block.body.strip() if block.title else block.reached)
    return checked
